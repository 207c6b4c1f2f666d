"""The terms of a penalty, and adding them to what the rows gave."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.objective.bounds import Free
from lossmap_kernels.objective.protocol import Objective
from lossmap_kernels.threads import once


@dataclass(frozen=True)
class Penalty:
    """‖matrix·p + offsets‖² + Σ l1·|p| + rest(p). Ridge stays quadratic so, and lasso has exact zeros."""

    matrix: Array
    offsets: Array
    l1: Array
    rest: Objective | None = None
    reads: Free = ()
    """The parameters that the rest depends on."""
    squares: int = 0
    """How many of its terms are squares, those within the rest included."""

    @once
    def is_separable(self) -> bool:
        """Whether no term ties two parameters together."""
        return self.rest is None and bool((np.count_nonzero(self.matrix, axis=1) <= 1).all())

    def residuals(self, points: Array) -> Array:
        return self.matrix @ points + self.offsets[:, None]

    def losses(self, points: Array) -> Array:
        residuals = self.residuals(points)
        rest = self.rest.losses(points) if self.rest else 0
        return dots(residuals, residuals) + self.l1 @ np.abs(points) + rest

    def gradient(self, points: Array, free: Free) -> Array:
        """Of all but the kinks."""
        gradient = 2 * self.matrix[:, list(free)].T @ self.residuals(points)
        return gradient + self.rest.slopes(points, free)[1] if self.rest else gradient

    def whole_gradient(self, of_data: Array, points: Array, free: Free) -> Array:
        smooth = of_data + self.gradient(points, free)
        at, l1 = points[list(free)], self.l1[list(free), None]
        return smooth + np.where(at == 0, -np.clip(smooth, -l1, l1), l1 * np.sign(at))


class _Whole(NamedTuple):
    loss: Array
    gradient: Array
    matrices: Any
    """Transposed, and without the rest's. None unless the rows gave some."""


class Addition(NamedTuple):
    """Of a penalty to what the rows gave, in the form that `fused` takes."""

    penalty: Penalty
    free: Free

    def to(self, points: Array, loss: Array, gradient: Array, matrices: Array | None = None) -> _Whole:
        penalty, free = self
        if matrices is not None:
            slopes = penalty.matrix[:, list(free)]
            matrices = (matrices.T + 2 * slopes.T @ slopes).T
        return _Whole(loss + penalty.losses(points), penalty.whole_gradient(gradient, points, free), matrices)
