"""Following a recipe: plausible values for many points at once, each from a few rows of the data."""

from collections.abc import Callable

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.curve import Curve
from lossmap_kernels.models.formula.periodogram import fastest_wave, find_peaks, nyquist
from lossmap_kernels.models.formula.recipe import Step
from lossmap_kernels.objective.misfit import attention
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.graph import Node

_PEAKS = 12
_MOST_CYCLES = (1 << 17) - 2
"""Draws are many, so they leave faster waves to `FormulaPrior.resonances`."""


class Drawer:
    """One batch of draws. Rows go by their rank along the column that a step reads."""

    def __init__(self, curve: Curve, residuals: Array, random: np.random.Generator, count: int) -> None:
        self.curve, self.residuals, self.random = curve, residuals, random
        self.count, self.rows = count, len(residuals)
        self._places: dict[int, Array] = {}
        """For each parameter that is a place in the data, its row."""
        self._attention: dict[int, Array] = {}

    def values(self, step: Step, points: Array) -> Array:
        """For the step's parameter, given all the others; NaN where there is none."""
        if step.goal == "any":
            return np.full(self.count, np.nan)
        points, nodes = points.copy(), [step.node, step.reference]
        along = next((k for k in leaves(nodes, "column") if k), 0)
        placed = [k for k in leaves(nodes, "parameter") if k in self._places]
        here = self._places[placed[-1]] if placed else self._pick(along)
        row = self._neighbour(here)

        def at(node: Node, ranks: Array | int) -> Array:
            return self.curve.at([node], points, self.curve.order(along)[ranks])[0]

        def measure(values: Array) -> Array:
            points[step.parameter] = values
            return at(step.node, row) - (at(step.node, here) if step.goal == "change" else 0)

        if step.goal == "cancel" and not placed:
            row = self._places[step.parameter] = here
        if step.goal == "change":
            target = self._sign() * 10 ** self.random.normal(self._either(0.75, 0.1, -0.8), 0.5)
        elif step.goal == "frequency":
            target = self._frequencies(along)
        elif step.goal in ("cancel", "match"):
            value, first, last = (at(step.reference, ranks) for ranks in (row, 0, -1))
            target = -self._balance(value, first, last, exactly=0.75 if step.goal == "cancel" else 0.1)
        elif step.goal == "power":
            target = self._either(0.7, 1, -1) * 10 ** self.random.normal(0.1, 0.4, self.count)
        else:
            target = self.random.normal(size=self.count) * self.random.choice([1, 3, 10], self.count)
        return solve_for(measure, target)

    def _either(self, share: float, first: Array | float, second: Array | float) -> Array:
        return np.where(self.random.random(self.count) < share, first, second)

    def _sign(self) -> Array:
        return self._either(0.5, 1, -1)

    def _pick(self, along: int) -> Array:
        """Rows anywhere, or where much is left to explain."""
        shares = self.random.random((2, self.count))
        if along not in self._attention:
            self._attention[along] = np.cumsum(attention(self.residuals[self.curve.order(along)]))
        noticed = np.searchsorted(self._attention[along], shares[0])
        ranks = self._either(0.5, noticed, shares[1] * self.rows)
        return np.minimum(ranks.astype(int), self.rows - 1)

    def _neighbour(self, ranks: Array) -> Array:
        """Other rows at every distance, the longer ones more often."""
        distance = np.ceil(self.rows ** (1 - self.random.random(self.count) ** 1.5) * 0.6)
        step = self._sign() * distance
        step = np.where((ranks + step < 0) | (ranks + step >= self.rows), -step, step)
        return np.clip(ranks + step, 0, self.rows - 1).astype(int)

    def _balance(self, value: Array, first: Array, last: Array, exactly: float) -> Array:
        """The reference's value in a row; or one of its size; or one beyond an end of the data."""
        between = value + (last - first) * self.random.normal(size=self.count) * 0.3 / self.rows
        sized = self._either(0.3, 1, -1) * value * 10 ** self.random.normal(0, self._either(0.6, 0.5, 2))
        reach = (last - first) * 10 ** self.random.uniform(-3, 1, self.count)
        beyond = self._either(0.6, first - reach, last + reach)
        loose = np.where((first != last) & self._either(0.3, 1, 0), beyond, sized)
        return self._either(exactly, between, loose)

    def _frequencies(self, along: int) -> Array:
        """Mostly near a peak of the residuals' periodogram, and else anywhere that the rows can follow."""
        order, places = self.curve.order(along), self.curve.ascending(along)
        span, limit = places[-1] - places[0], nyquist(places)
        band = 0, min(limit, fastest_wave(places), 2 * np.pi * _MOST_CYCLES / span)
        found = find_peaks(places, self.residuals[order], np.ones(self.rows), band, least=0.01)[:_PEAKS]
        peaks = found[(len(found) * self.random.random(self.count) ** 2).astype(int)]
        peaks += self.random.normal(size=self.count) * self._either(0.7, 0.5, 4) / span
        fastest = min(limit * span, np.pi * self.rows)
        return self._either(0.7, np.abs(peaks), fastest ** self.random.random(self.count) / span)


def solve_for(measure: Callable[[Array], Array], target: Array) -> Array:
    """The value of a parameter at which a measure of it meets its target.

    Most measures are a power of the parameter, so Newton's method on the logarithms takes one step.
    """
    size = np.ones(len(target))
    for _ in range(3):
        single, double = measure(size), measure(2 * size)
        improved = size * np.abs(target / single) ** (1 / np.log2(double / single))
        size, before = np.where(np.isfinite(improved) & (improved > 0), improved, np.nan), size
        if not (np.abs(size - before) > 1e-3 * size).any():
            break
    plus, minus = (measure(value) * np.sign(target) > 0 for value in (size, -size))
    return np.where(minus & ~plus, -size, size)
