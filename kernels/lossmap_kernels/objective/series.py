"""A loss within a small box of all its parameters, as a polynomial in place of the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.polynomial.chebyshev import chebder

from lossmap_kernels.arrays import Array
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.objective.bounds import Bounds, Free, without
from lossmap_kernels.objective.certificate import polynomials
from lossmap_kernels.objective.protocol import Frame, Objective, triangles_of
from lossmap_kernels.objective.systems import upward
from lossmap_kernels.tiles import spans_of

_BLOCK = 1 << 16


class Polynomial:
    """A Chebyshev series in a box, of which few terms are not zero."""

    def __init__(self, box: Bounds, series: Array) -> None:
        self.box, self.middle, self.half = box, box.low / 2 + box.high / 2, box.high / 2 - box.low / 2
        derivatives: dict[Free, Array] = {(): series}
        for order in (1, 2):
            for by in combinations_with_replacement(range(series.ndim), order):
                derivatives[by] = self._derivative(derivatives[by[:-1]], by[-1])
        self._degrees = np.nonzero(np.any(list(derivatives.values()), axis=0))
        self._coefficients = {by: terms[self._degrees] for by, terms in derivatives.items()}

    def _derivative(self, series: Array, k: int) -> Array:
        return np.insert(chebder(series, scl=1 / self.half[k], axis=k), series.shape[k] - 1, 0, axis=k)

    def __call__(self, points: Array, wanted: list[Free]) -> Array:
        """A line for each derivative, which the parameters that it is taken by name."""
        coefficients = np.array([self._coefficients[tuple(sorted(by))] for by in wanted])
        places, values = (points.T - self.middle) / self.half, np.empty((len(wanted), points.shape[1]))
        with one_blas_thread():
            for span in spans_of(0, len(places), max(1, _BLOCK // coefficients.shape[1])):
                values[:, span] = coefficients @ self._terms(places[span].T)
        return values

    def _terms(self, places: Array) -> Array:
        terms = np.ones((len(self._degrees[0]), places.shape[1]))
        for along, degrees in zip(places, self._degrees, strict=True):
            terms *= polynomials(along, degrees.max() + 1)[degrees]
        return terms


@dataclass(eq=False, kw_only=True)
class Series(Objective):
    """It gives NaN for whatever it cannot answer, and `Condensed` then asks the real rows."""

    polynomial: Polynomial
    linear: Free
    """In these it is exactly quadratic, so they can be solved for from outside the box."""
    frame: Free
    """The polynomial's coordinates are those that are recentred for these."""
    inward: Callable[[Array], Array] | None
    """To those, unless the points come in them. Derivatives are not carried back."""
    restless: Objective | None = None
    """The loss of any rows that cross a kink in the box, which the polynomial leaves out."""

    is_pointwise = False
    shortcut = "interpolated"

    def _held(self, points: Array, free: Free) -> Array:
        """In the polynomial's coordinates, and NaN where it cannot answer."""
        if self.inward and free:
            return _nowhere(points)
        points = self.inward(points) if self.inward else points
        held = list(without(self.everything, free if self._solves(free) else ()))
        low, high = self.polynomial.box
        return np.where(Bounds(low[held], high[held]).hold(points[held]), points, np.nan)

    def _solves(self, free: Free) -> bool:
        return not without(free, self.linear)

    def losses(self, points: Array) -> Array:
        points = self._held(points, ())
        return self.polynomial(points, [()])[0] + (self.restless.losses(points) if self.restless else 0)

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        size, points = len(free), self._held(points, free)
        found = self.polynomial(points, [(), *((k,) for k in free), *((j, k) for j in free for k in free)])
        loss, gradient, hessians = found[0], found[1 : 1 + size], found[1 + size :].T.reshape(-1, size, size)
        if self.restless:
            of_rows = self.restless.normal(points, free, exact)
            loss, gradient, hessians = loss + of_rows[0], gradient + of_rows[1], hessians + of_rows[2]
        if not (exact or self._solves(free)):
            hessians = upward(hessians, gradient, points[list(free)])
        return loss, gradient, hessians

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        """Only in linear parameters is the Hessian Gauss-Newton's matrix."""
        if not self._solves(free):
            return np.full((points.shape[1], len(free) + 1, len(free) + 1), np.nan)
        loss, gradient, hessians = self.normal(points, free, exact=True)
        triangles = triangles_of(gradient, hessians)
        explained = (triangles[:, :-1, -1] ** 2).sum(axis=1)
        triangles[:, -1, -1] = np.sqrt(np.maximum(loss - explained, 0))
        return triangles

    def recentred(self, free: Free) -> Frame:
        """For the points of the real rows' frame, which is the polynomial's own or an unknown one."""
        inward = None if free == self.frame else _nowhere
        return Frame(replace(self, inward=inward), np.copy, np.asarray)

    def softened(self, width: float) -> Objective:
        return replace(self, restless=self.restless and self.restless.softened(width))

    def on(self, backend: str) -> Objective:
        return replace(self, backend=backend, restless=self.restless and self.restless.on(backend))

    def step_seconds(self, free: Free, points: int) -> float:
        return 1e-4 + 2e-6 * points + (self.restless.step_seconds(free, points) if self.restless else 0)

    def normal_seconds(self, free: Free, points: int) -> float:
        return 2 * self.step_seconds(free, points)


def _nowhere(points: Array) -> Array:
    return np.full(points.shape, np.nan)
