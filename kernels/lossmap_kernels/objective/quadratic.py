"""A squared loss that is linear in all that moves. After one factorisation nothing touches the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.objective.bounds import Free
from lossmap_kernels.objective.protocol import Objective
from lossmap_kernels.threads import once
from lossmap_kernels.triangles import eliminate, upper_factor


@dataclass(eq=False, kw_only=True)
class Quadratic(Objective):
    source: Objective
    """The same loss, summed row by row."""

    reads_rows = False

    @property
    def unpenalised(self) -> Objective | None:
        return self.source.unpenalised

    @property
    def constraints(self) -> int:
        return self.source.constraints

    def is_convex(self, free: Free) -> bool:
        return True

    def linear_subset(self, candidates: Sequence[int], given: Free = ()) -> Free:
        return tuple(candidates)

    def by_rows(self) -> Objective:
        return self.source.by_rows()

    @property
    def unreduced(self) -> Objective:
        return self.source.unreduced

    def residuals(self, point: Array) -> Array:
        return self.source.residuals(point)

    def over(self, which: Array | slice) -> Any:
        return self.source.over(which)

    def thinned(self, rows: int) -> Any:
        return self

    def normal_seconds(self, free: Free, points: int) -> float:
        return 2e-4 + points * (2e-7 + 2e-8 * len(free) ** 2)

    def factor_seconds(self, free: Free, points: int) -> float:
        return self.source.factor_seconds(free, points)

    @once
    def _factor(self) -> tuple[Array, Array, Array]:
        reference = self.reference[:, None]
        triangle = self.source.triangles(reference, self.everything)[0]
        return np.ascontiguousarray(triangle[:, :-1]), triangle[:, -1:], reference

    def prepare(self) -> None:
        _ = self._factor

    def _residuals(self, points: Array) -> Array:
        basis, offset, reference = self._factor
        return basis.dot(points - reference) + offset

    @once
    def _bases(self) -> Callable[[Free], Array]:
        basis = self._factor[0]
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
        residuals = self._residuals(points)
        return dots(residuals, residuals)

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        residuals = self._residuals(points)
        return dots(residuals, residuals), 2 * self._bases(free).T.dot(residuals)

    def gradient_alone(self, free: Free) -> Callable[[Array], Array]:
        at_zero = self.slopes(np.zeros((self.moving, 1)), free)[1]
        hessian = 2 * self._bases(free).T @ self._factor[0]
        return lambda points: hessian.dot(points) + at_zero

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        hessian = 2 * self._bases(free).T @ self._bases(free)
        return *self.slopes(points, free), np.tile(hessian, (points.shape[1], 1, 1))

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        table, is_whole = np.empty((points.shape[1], self.moving + 1, len(free) + 1)), free == self.everything
        table[:, :, :-1] = self._factor[0] if is_whole else self._bases(free)
        table[:, :, -1] = self._residuals(points).T
        return table if is_whole else upper_factor(table)

    def newton(self, points: Array, free: Free) -> tuple[Array, Array]:
        step = -self._solvers(free).dot(self._residuals(points))
        explained = self._bases(free).dot(step)
        return step, dots(explained, explained)


def reduced(source: Objective) -> Objective:
    """The objective as a `Quadratic`, if it is one."""
    if not source.is_quadratic(source.everything):
        return source
    fields = source.rows, source.kind, source.reference, source.backend, source.scale
    return Quadratic(*fields, limits=source.limits, source=source)
