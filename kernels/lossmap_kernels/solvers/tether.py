"""Following the profile of a derived quantity, by pulling at it with a spring."""

from collections.abc import Callable

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective

Measure = Callable[[Array], tuple[Array, Array]]
"""From points to a quantity's values, and its gradients in all the moving parameters."""


class Tethered(Objective):
    """With a spring from a quantity to one more parameter. Any best fit then lies on its profile."""

    def __init__(self, source: Objective, optimum: Array, quantity: Measure, stiffness: float) -> None:
        slack = np.append(optimum, quantity(optimum[:, None])[0])
        bounds = Bounds(np.append(source.bounds.low, -np.inf), np.append(source.bounds.high, np.inf))
        super().__init__(source.rows, source.kind, slack, limits=bounds)
        self.source, self.quantity, self.stiffness = source, quantity, stiffness
        self.farthest = source.farthest

    def losses(self, points: Array) -> Array:
        stretch = self.quantity(points[:-1])[0] - points[-1]
        return self.source.losses(points[:-1]) + self.stiffness * stretch**2

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        loss, gradient, matrices = self.source.normal(points[:-1], free)
        values, slopes = self.quantity(points[:-1])
        stretch, slopes = values - points[-1], slopes[list(free)]
        matrices = matrices + 2 * self.stiffness * slopes.T[:, :, None] * slopes.T[:, None, :]
        return loss + self.stiffness * stretch**2, gradient + 2 * self.stiffness * stretch * slopes, matrices
