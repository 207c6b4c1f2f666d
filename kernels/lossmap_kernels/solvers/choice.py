"""Choosing among fits: none whose loss is an artefact of rounding, and of equals the plain one."""

import numpy as np

from lossmap_kernels.arrays import Array, or_worst
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.refit import Fit, rounding_noise
from lossmap_kernels.solvers.stalls import centred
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


def plain_first(objective: Objective, prior: Prior, found: Fit) -> Fit:
    """Each fit in its plainest form, with the plainest of the best first."""
    ties = equal_best(objective, prior, found.points)
    plain: list[Array] = []
    for number, point in enumerate(found.points.T):
        twin = next((plain[other] for other in range(number) if is_same(point, found.points[:, other])), None)
        plain.append(plainest(prior, point) if twin is None else twin)
    best = min(ties, key=lambda number: prior.oddness(plain[number]), default=0)
    if not prior.guess and is_flat(objective, plain[best][:, None], prior.free)[0]:
        # Any point of the floor will do, so take the least extreme.
        best = min(ties, key=lambda number: np.abs(np.log(np.abs(plain[number]) + 1e-30)).sum(), default=0)
    plain[best] = centred(objective, prior, plain[best])
    order = [best, *(number for number in range(len(plain)) if number != best)]
    return found._replace(points=np.column_stack(plain)).of(order)
