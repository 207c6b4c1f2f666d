"""How closely a polynomial can follow a function on an interval: the certificate of both shortcuts.

Let f be real on [−1, 1] and analytic within the Bernstein ellipse ρ, which has its foci at ±1 and semi-axes
that add up to ρ. On that ellipse Im f = Σ aₖ·(ρᵏ − ρ⁻ᵏ)/2·sin kθ, with aₖ the Chebyshev coefficients of f.
So if |Im f| ≤ H there, |aₖ| ≤ (8/π)·H/(ρᵏ − ρ⁻ᵏ). Enclosures give H, and no feature can hide from them.
"""

from math import pi

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.symbolic.enclosures import Enclosure, exp

__all__ = ["TOLERANCES", "Ellipses", "Enclosure", "exponential", "polynomials"]

TOLERANCES = {"float64": 4e-10, "float32": 1e-6}
"""The share of a loss that each of the two shortcuts may be off by."""


class Ellipses:
    """Several to try, each covered by a row of rectangles. These are an array's first two dimensions."""

    def __init__(self, sizes: list[float], rectangles: int) -> None:
        self.sizes = rho = np.array(sizes)
        angles = np.linspace(pi, 0, rectangles + 1)
        edges = np.outer((rho + 1 / rho) / 2, np.cos(angles))
        highest = np.sin(np.clip(pi / 2, angles[1:], angles[:-1]))
        self._cover = edges[:, :-1], edges[:, 1:], np.outer((rho - 1 / rho) / 2, highest)

    def around(self, low: Array, high: Array) -> Enclosure:
        """For each of some intervals, which make the last dimension."""
        middle, half = low / 2 + high / 2, high / 2 - low / 2
        left, right, height = (part[:, :, None] * half for part in self._cover)
        return Enclosure(middle + left, middle + right, height)

    def _sums(self, heights: Array) -> tuple[Array, Array]:
        """C and ρ, such that the coefficients from the n-th on add up to at most C·ρ⁻ⁿ."""
        rho = self.sizes[:, None]
        return 8 / pi * heights.max(axis=1) / ((1 - 1 / rho) * (1 - rho**-2)), rho

    def errors(self, heights: Array, terms: Array | int) -> Array:
        """The most that a series cut to so many terms is off by."""
        sums, rho = self._sums(heights)
        return (sums * rho**-terms).min(axis=0)

    def terms(self, heights: Array, error: float) -> Array:
        """How many keep it within an error; infinity if it is analytic in none of the ellipses."""
        sums, rho = self._sums(heights)
        return np.ceil((np.log(np.maximum(sums / error, 1)) / np.log(rho)).min(axis=0))

    def slopes(self, heights: Array) -> Array:
        """The most that |f′| reaches on [−1, 1], which is at most Σ k²|aₖ|."""
        sums, rho = self._sums(heights)
        return (sums * (rho + 1) / (rho - 1) ** 2).min(axis=0)


def exponential(z: Enclosure, sign: int) -> Enclosure:
    """Where the values of a logarithmic axis lie."""
    return exp(z).scaled(sign)


def polynomials(places: Array, count: int) -> Array:
    """The first Chebyshev polynomials, a row for each. Tₘ₊ⱼ = 2·Tₘ·Tⱼ − Tₘ₋ⱼ doubles their number at once."""
    table, top = np.empty((max(count, 2), len(places))), 1
    table[0], table[1] = 1, places
    while (more := min(top, count - 1 - top)) > 0:
        new = np.multiply(table[1 : more + 1], 2 * table[top], out=table[top + 1 : top + 1 + more])
        new -= table[top - more : top][::-1]
        top += more
    return table[:count]
