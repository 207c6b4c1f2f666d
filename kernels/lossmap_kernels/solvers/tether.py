"""Following the profile of a derived quantity, by pulling at it with a spring."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.solvers.tracing import Tracer

Measure = Callable[[Array], tuple[Array, Array]]
"""From points to a quantity's values, and its gradients in all the moving parameters."""


@dataclass(eq=False, kw_only=True)
class _Tethered(Objective):
    """With a spring from a quantity to one more parameter. Any best fit then lies on its profile."""

    source: Objective
    quantity: Measure
    stiffness: float

    def losses(self, points: Array) -> Array:
        stretch = self.quantity(points[:-1])[0] - points[-1]
        return self.source.losses(points[:-1]) + self.stiffness * stretch**2

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        loss, gradient, matrices = self.source.normal(points[:-1], free)
        values, slopes = self.quantity(points[:-1])
        stretch, slopes = values - points[-1], slopes[list(free)]
        matrices = matrices + 2 * self.stiffness * slopes.T[:, :, None] * slopes.T[:, None, :]
        return loss + self.stiffness * stretch**2, gradient + 2 * self.stiffness * stretch * slopes, matrices


class TetherTracer(Tracer):
    def __init__(
        self, source: Objective, best: Array, loss: float, free: Free, quantity: Measure, stiffness: float
    ) -> None:
        self.source = source
        optimum = np.append(best, quantity(best[:, None])[0])
        bounds = Bounds(np.append(source.bounds.low, -np.inf), np.append(source.bounds.high, np.inf))
        tethered = _Tethered(
            source.rows,
            source.kind,
            optimum,
            limits=bounds,
            source=source,
            quantity=quantity,
            stiffness=stiffness,
        )
        tethered.farthest = source.farthest
        super().__init__(tethered, optimum, loss, source.moving, free)

    def _losses(self, fit: Fit) -> Array:
        return self.source.losses(fit.points[:-1])
