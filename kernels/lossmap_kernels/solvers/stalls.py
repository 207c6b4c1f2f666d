"""Going on where steps by derivatives stall: at a step or a kink, or at the edge of the model's domain."""

import numpy as np

from lossmap_kernels.arrays import Array, nudged, with_values
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.refit import Fit, join, refit

_TRIED = 64
"""Gaps between the rows that a threshold is tried in at once, over the whole data and around its place."""
_NEARBY = np.array([-16, -8, -5, -3, -2, -1, 0, 1, 2, 4, 7, 15])
_MOST_HELD = 12


def settle(objective: Objective, prior: Prior, fit: Fit, random: np.random.Generator) -> Fit:
    """One fit, improved for as long as that helps."""
    for _ in range(12):
        trials = [_across_rows(objective, prior, fit.points[:, 0], random)] if prior.thresholds else []
        if not fit.converged[0] and len(prior.free) <= _MOST_HELD:
            trials.append(_holding_each(objective, prior, fit.points))
        if not trials or not (best := join(*trials).lowest).loss[0] < nudged(fit.loss[0], -1e-12):
            break
        is_slight = best.loss[0] > nudged(fit.loss[0], -1e-9)
        fit = refit(objective, best.points, prior.free, prior.bounds)
        if is_slight:
            break
    return fit


def _holding_each(objective: Objective, prior: Prior, point: Array) -> Fit:
    """The others can go on without the one that blocks them. The edge of a domain is most often at zero."""
    fits = []
    for k in prior.free:
        points, others = np.repeat(point, 2, axis=1), without(prior.free, [k])
        points[k, 1] = np.clip(1e-30 * abs(point[k, 0]), prior.bounds.low[k], prior.bounds.high[k])
        fits.append(refit(objective, points, others, prior.bounds, iterations=60))
    return join(*fits)


def _across_rows(objective: Objective, prior: Prior, point: Array, random: np.random.Generator) -> Fit:
    """Each threshold alone in many gaps between the rows, and all of them together in gaps nearby."""
    together, batches = np.repeat(point[:, None], 4 * _TRIED, axis=1), []
    for k in prior.thresholds:
        if len(gaps := gaps_between_rows(prior, point, k)):
            here = int(np.searchsorted(gaps, point[k]))
            batches.append(with_values(point, k, gaps[_near_and_far(here, len(gaps))]))
            shifts = random.normal(size=4 * _TRIED) * random.choice([0.5, 1.5, 5], 4 * _TRIED)
            together[k] = np.interp(here - 0.5 + shifts, range(len(gaps)), gaps)
    points = np.hstack([*batches, together if len(batches) > 1 else point[:, None]])
    others = without(prior.free, prior.thresholds)
    held = refit(objective, points, others, prior.bounds, iterations=10, tolerance=1e-8)
    leaders = held.points[:, np.argsort(held.loss)[:8]]
    return refit(objective, leaders, prior.free, prior.bounds, iterations=40)


def _near_and_far(here: int, count: int) -> Array:
    """Places spread evenly over all, and ever more closely around one."""
    strides = 8 ** np.arange(max(1, 2 + np.log(count / _TRIED) // np.log(8)))
    around = here + np.outer(strides, np.arange(-_TRIED // 2, _TRIED // 2 + 1))
    return np.unique(np.clip(np.append(around, np.linspace(0, count - 1, _TRIED)), 0, count - 1).astype(int))


def gaps_between_rows(prior: Prior, point: Array, k: int) -> Array:
    """The values of a threshold that lie midway between two rows."""
    crossings = prior.crossings(point, k)
    middles = crossings[1:] / 2 + crossings[:-1] / 2
    return middles[(prior.bounds.low[k] <= middles) & (middles <= prior.bounds.high[k])]


def gaps_nearby(prior: Prior, point: Array, k: int) -> Array:
    """A few of those on either side of its place, ascending. A profile tries them at every cell."""
    if not len(gaps := gaps_between_rows(prior, point, k)):
        return gaps
    return gaps[np.unique(np.clip(np.searchsorted(gaps, point[k]) + _NEARBY, 0, len(gaps) - 1))]


def centred(objective: Objective, prior: Prior, point: Array) -> Array:
    """With each threshold in the middle of its gap, if the loss is the same all across that."""
    for k in prior.thresholds:
        if len(gaps := gaps_between_rows(prior, point, k)):
            either_side = np.clip(np.searchsorted(gaps, point[k]) - np.arange(2), 0, len(gaps) - 1)
            trials = with_values(point, k, np.append(gaps[either_side], point[k]))
            losses = objective.losses(trials)
            point = trials[:, np.argmax(losses <= nudged(losses[-1], 1e-13))]
    return point
