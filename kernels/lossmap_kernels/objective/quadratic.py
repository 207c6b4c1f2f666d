"""A squared loss that is linear in all that moves. After one factorisation nothing touches the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective.bounds import Free
from lossmap_kernels.objective.protocol import Objective
from lossmap_kernels.objective.squares import Squares
from lossmap_kernels.objective.wrapper import Wrapper, handed_on
from lossmap_kernels.threads import once
from lossmap_kernels.triangles import eliminate, upper_factor


@dataclass(eq=False, kw_only=True)
class Quadratic(Wrapper):
    source: Objective
    """The same loss, summed row by row."""
    factored: Squares | None = None
    """As another back end found it."""

    reads_rows = False
    has_closed_form = True
    inner = handed_on("source")
    factor_seconds = handed_on("source.factor_seconds")

    def on(self, backend: str) -> Objective:
        if backend == self.backend:
            return self
        moved = cast(Quadratic, self.source.on(backend))
        return replace(moved, factored=vars(self).get("closed_form", self.factored))

    def is_convex(self, free: Free) -> bool:
        return True

    def linear_subset(self, candidates: Sequence[int], given: Free = ()) -> Free:
        return tuple(candidates)

    def thinned(self, rows: int) -> Any:
        return self

    # Its one basin is found at once, so it needs none of the source's help in a search.
    prior, sketch, as_squares = Objective.prior, Objective.sketch, Objective.as_squares

    def normal_seconds(self, free: Free, points: int) -> float:
        return get_backend("numpy").solving_seconds(len(free), points)

    @once
    def closed_form(self) -> Squares:
        if self.factored:
            return self.factored
        reference = self.reference[:, None]
        triangle = self.source.triangles(reference, self.everything)[0]
        return Squares(np.ascontiguousarray(triangle[:, :-1]), triangle[:, -1:], reference)

    def prepare(self) -> None:
        _ = self.closed_form

    @once
    def _bases(self) -> Callable[[Free], Array]:
        basis = self.closed_form.basis
        return lru_cache(8)(lambda free: basis[:, list(free)])

    @once
    def _solvers(self) -> Callable[[Free], Array]:
        bases = self._bases

        @lru_cache(8)
        def solver(free: Free) -> Array:
            """The matrix that takes the residuals to their least-squares coefficients."""
            size, basis = len(free), bases(free)
            triangle = np.zeros((size + len(basis),) * 2)
            triangle[: len(basis)] = upper_factor(np.hstack([basis, np.eye(len(basis))]))
            return eliminate(triangle[None], size)[0][0]

        return solver

    def step_seconds(self, free: Free, points: int) -> float:
        return 5e-6 + points * (2e-8 + 2e-10 * self.moving**2)

    def losses(self, points: Array) -> Array:
        residuals = self.closed_form.residuals(points)
        return dots(residuals, residuals)

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        residuals = self.closed_form.residuals(points)
        return dots(residuals, residuals), 2 * self._bases(free).T.dot(residuals)

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        hessian = 2 * self._bases(free).T @ self._bases(free)
        return *self.slopes(points, free), np.tile(hessian, (points.shape[1], 1, 1))

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        table, is_whole = np.empty((points.shape[1], self.moving + 1, len(free) + 1)), free == self.everything
        table[:, :, :-1] = self.closed_form.basis if is_whole else self._bases(free)
        table[:, :, -1] = self.closed_form.residuals(points).T
        return table if is_whole else upper_factor(table)

    def newton(self, points: Array, free: Free) -> tuple[Array, Array]:
        step = -self._solvers(free).dot(self.closed_form.residuals(points))
        explained = self._bases(free).dot(step)
        return step, dots(explained, explained)


def reduced(source: Objective) -> Objective:
    """The objective as a `Quadratic`, if it is one."""
    if not source.is_quadratic(source.everything):
        return source
    return Quadratic(*source.basics, limits=source.limits, source=source)
