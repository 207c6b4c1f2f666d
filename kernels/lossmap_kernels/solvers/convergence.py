"""Telling that a run has arrived. Small steps never count: a thin valley makes them far from its end."""

from collections.abc import Callable

import numpy as np

from lossmap_kernels.arrays import Array, dots, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.systems import System


def newton_gain(objective: Objective, points: Array, free: Free) -> tuple[Array, Array]:
    """What a Newton step from each point would gain, and the gain below which rounding rules."""
    _, gradient, hessians = objective.normal(points, free, exact=True)
    gradient = objective.bounds.unblocked(gradient, points, free)
    scales = np.abs(np.einsum("mkk->mk", hessians)) ** -0.5
    scaled = hessians * scales[:, :, None] * scales[:, None, :]
    finite, least = np.isfinite(scaled).all(axis=(1, 2)), np.zeros(len(scaled))
    least[finite] = np.linalg.eigvalsh(scaled[finite])[:, 0]
    is_bowl, is_saddle = least > 1e-10, (least < -0.05) & objective.bounds.inside(points, free)
    gain = np.full(len(least), np.inf)
    gain[is_bowl] = -0.5 * dots(gradient[:, is_bowl], System(hessians[is_bowl]).step(gradient[:, is_bowl]))
    if (is_flat := ~is_bowl & ~is_saddle).any():  # Or too thin for the Hessian to show: ask Gauss-Newton.
        gain[is_flat] = objective.newton(points[:, is_flat], free)[1]
    return gain, System(hessians).rounding_floor(points[list(free)])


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


def first_converged(path: Array, losses: Array, test: Callable[[Array, Array, Array], Array]) -> Array:
    """For each run, the step of a stretch by which it had converged, or the stretch's length.

    `test` takes points, their losses and the runs that they belong to. Only runs that end converged are
    searched, by bisection.
    """
    length, runs = len(path), np.arange(path.shape[2])
    found = np.where(test(path[-1], losses[-1], runs), length - 1, length)
    runs = runs[found < length]
    for stride in 2 ** np.arange((length - 1).bit_length())[::-1]:
        if len(early := runs[found[runs] >= stride]):
            steps = found[early] - stride
            found[early] -= stride * test(path[steps, :, early].T, losses[steps, early], early)
    return found
