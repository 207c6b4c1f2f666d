"""Telling that a run has arrived. Small steps never count: a thin valley makes them far from its end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, dots, with_values
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.fusion import MOST_FUSED, among, curves_more_than, fused, on_host
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.systems import System

_MANY_POINTS = 256
"""Fewer are not worth a kernel."""


class _Outlook(NamedTuple):
    gain: Array
    floor: Array
    is_flat: Array
    """Or too thin for the Hessian to show."""


class _Surveyor(NamedTuple):
    bounds: Bounds
    free: Free

    def look(self, points: Array, gradient: Array, matrices: Array) -> _Outlook:
        gradient, hessians = self.bounds.unblocked(gradient, points, self.free), matrices.T
        scales = np.abs(hessians.diagonal(0, 1, 2)) ** -0.5
        scaled = hessians * scales[:, :, None] * scales[:, None, :]
        is_finite = np.isfinite(scaled.sum(axis=2).sum(axis=1))
        is_bowl, is_no_saddle = curves_more_than(np.where(is_finite[:, None, None], scaled, 0), 1e-10, -0.05)
        is_flat = ~is_bowl & (is_no_saddle | ~self.bounds.inside(points, self.free))
        gain = np.where(is_bowl, among(is_bowl, _gain, gradient, matrices), np.inf)
        return _Outlook(gain, System(hessians).rounding_floor(points[list(self.free)]), is_flat)


def _gain(gradient: Array, matrices: Array) -> Array:
    return -0.5 * dots(gradient, System(matrices.T).step(gradient))


def newton_gain(objective: Objective, points: Array, free: Free) -> tuple[Array, Array]:
    """What a Newton step from each point would gain, and the gain below which rounding rules."""
    if objective.has_closed_form and free == objective.everything and objective.limits is None:
        squares = objective.closed_form
        if (gain := squares.gains(points)) is not None:
            return gain, System(2 * squares.basis.T.dot(squares.basis)[None]).rounding_floor(points)
    is_worth_fusing = points.shape[1] >= _MANY_POINTS and objective.moving <= MOST_FUSED
    backend = get_backend(objective.workplace(free, wants_matrices=True) if is_worth_fusing else "numpy")
    with backend.session():
        _, gradient, hessians = objective.normal(sent := backend.xp.asarray(points), free, exact=True)
        surveyor = fused(_Surveyor(objective.bounds, free), backend)
        gain, floor, is_flat = on_host(surveyor.look(sent, gradient, hessians.T))
    if is_flat.any():  # Ask Gauss-Newton.
        gain[is_flat] = objective.newton(points[:, is_flat], free)[1]
    return gain, floor


def has_converged(
    objective: Objective, points: Array, loss: Array, tolerance: float, free: Free = ()
) -> Array:
    """Whether a Newton step would gain less than `tolerance` × loss. A loss with kinks has no such step."""
    if not objective.kind.smooth:
        return np.zeros(points.shape[1], bool)
    gain, floor = newton_gain(objective, points, free or objective.everything)
    return np.isfinite(loss) & (gain <= tolerance * np.abs(loss) + floor + objective.rounding)


def is_at_a_wall(objective: Objective, point: Array, k: int) -> bool:
    """Whether the slightest change of a parameter leaves the model's domain."""
    either_side = with_values(point, k, point[k] * np.array([1 - 1e-9, 1 + 1e-9]))
    return not np.isfinite(objective.losses(either_side)).all()


Test = Callable[[Array, Array, Array], Array]
"""From points, their losses and the runs that they belong to, which have converged."""


def bisect(path: Array, losses: Array, runs: Array, test: Test) -> Array:
    """For runs that end a stretch converged, the place in it by which each had."""
    found = np.full(len(runs), len(path) - 1)
    for stride in 2 ** np.arange((len(path) - 1).bit_length())[::-1]:
        if len(early := (found >= stride).nonzero()[0]):
            places = found[early] - stride
            found[early] -= stride * test(path[places, :, early].T, losses[places, early], runs[early])
    return found
