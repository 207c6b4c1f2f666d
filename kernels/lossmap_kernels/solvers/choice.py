"""Choosing among fits: none whose loss is an artefact of rounding, and of equals the plain one."""

import numpy as np

from lossmap_kernels.arrays import Array, or_worst
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.refit import rounding_noise
from lossmap_kernels.triangles import eliminate


def rounding_at(objective: Objective, points: Array, free: Free) -> tuple[Array, Array]:
    """The loss, and how much of it may be rounding."""
    loss, _, system = objective.system(points, free)
    floor = np.nan_to_num(system.rounding_floor(points[list(free)]), posinf=0)
    # The matrices of a loss with kinks are those of a parabola that touches it, and have no bound.
    return loss, rounding_noise(loss, floor * objective.kind.smooth) + objective.negligible


def judged(objective: Objective, prior: Prior, points: Array) -> tuple[Array, Array]:
    """The least and the most that each point's loss may really be. Infinite where there is none."""
    loss, noise = rounding_at(objective, points, prior.free)
    noise += 1e-9 * np.abs(loss)
    loss = loss + prior.handicap(points, loss)
    return or_worst(loss - noise), or_worst(loss + noise)


def equal_best(objective: Objective, prior: Prior, points: Array) -> Array:
    """The numbers of the points that tie for the lowest loss."""
    least, most = judged(objective, prior, points)
    best = most.argmin()
    sound = most - least <= 100 * (most[best] - least[best])
    return np.flatnonzero((least <= most[best]) & sound) if np.isfinite(most[best]) else np.empty(0, int)


def plainest(prior: Prior, point: Array) -> Array:
    """Of all the points that the model's symmetries lead to from this one."""
    point = prior.wrapped(point[:, None])[:, 0]
    oddness = prior.oddness(point)
    for _ in range(4 * len(prior.free)):
        twins = prior.twins(point).T
        oddnesses = [prior.oddness(twin) for twin in twins]
        if not oddnesses or not min(oddnesses) < oddness:
            break
        oddness = min(oddnesses)
        point = twins[oddnesses.index(oddness)]
    return point


def is_flat(objective: Objective, points: Array, free: Free) -> Array:
    """Whether some change of the free parameters leaves the model as it is."""
    return eliminate(objective.triangles(points, free), len(free))[2].max(axis=1, initial=False)


def is_same(first: Array | float, second: Array | float, errors: Array | float = 0) -> bool:
    return bool(np.all(np.abs(first - second) <= 1e-5 * np.abs(first) + errors))
