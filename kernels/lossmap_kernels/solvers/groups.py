"""The global search for a model with groups, whose cost is in proportion to their number."""

import numpy as np

from lossmap_kernels.arrays import Array, nudged
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.grouped import GroupedPrior
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import judged, plainest
from lossmap_kernels.solvers.refit import Fit, refit
from lossmap_kernels.solvers.rounds import plausible_points
from lossmap_kernels.solvers.search import search
from lossmap_kernels.solvers.stalls import centred, settle

_ALONE = 2
_DRAWS = 128
_RANKS = [0, 1, 2, 4, 8, 16]
_ROWS = 1000


def search_groups(objective: Objective, prior: GroupedPrior) -> Fit | None:
    """By turns: each group's own parameters are searched with the shared ones held, and then all refitted."""
    points, random, best = _seeds(prior), np.random.default_rng(0), None
    for _ in range(4 if points.size else 0):
        fit = refit(objective, _in_each_group(prior, points, random), prior.free, prior.bounds).lowest
        has_gained = best is None or fit.loss[0] < nudged(best.loss[0], -1e-6) - objective.negligible
        if not np.isfinite(fit.loss[0]):
            break
        best, points = fit, fit.points
        if not has_gained:
            break
    return best


def _seeds(prior: GroupedPrior) -> Array:
    """Points at which every group is like all the rows together, or like one of the largest groups alone."""
    grouped, seeds = prior.grouped, []
    largest = sorted(grouped.groups, key=lambda group: -len(group.rows))[:_ALONE]
    alone = [(group.objective, group.places[None]) for group in largest]
    for objective, places in [(grouped.pooled, grouped.places), *alone]:
        if (found := search(objective, prior.of(objective, places))) is not None:
            values = np.zeros(grouped.moving + len(grouped.fixed))
            values[grouped.places] = found.points[:, 0]
            seeds.append(np.clip(values[: grouped.moving], *prior.bounds))
    return np.array(seeds).T


def _in_each_group(prior: GroupedPrior, points: Array, random: np.random.Generator) -> Array:
    grouped, values = prior.grouped, prior.grouped.values(points)
    uses = np.bincount(grouped.places.ravel(), minlength=grouped.moving)
    own = [k for k in prior.free if uses[k] == 1]
    for objective, places, _ in grouped.groups:
        if (local := prior.of(objective, places[None], own)).free:
            values[places] = _in_one_group(objective, local, values[places], random)
    return values[: grouped.moving]


def _in_one_group(objective: Objective, prior: Prior, points: Array, random: np.random.Generator) -> Array:
    """The best that can be found from each of a few points, which differ in their shared parameters."""
    if objective.is_convex(prior.free):
        return refit(objective, points, prior.free, prior.bounds).points
    sample, count = objective.thinned(_ROWS), points.shape[1]
    draws, targets = np.tile(points, _DRAWS * len(prior.free)), objective.rows.take(objective.rows.targets)
    draws = prior.draw(draws, np.ones(draws.shape, bool), random, targets - np.median(targets))
    draws, losses = plausible_points(sample, prior, draws)
    listed = np.argsort(losses.reshape(-1, count), axis=0)[_RANKS] * count + np.arange(count)
    starts = np.hstack([points, draws[:, listed.ravel()]])
    fit = refit(objective, starts, prior.free, prior.bounds, iterations=25, tolerance=1e-8)
    scores = judged(objective, prior, prior.wrapped(fit.points))[1].reshape(-1, count)
    scores[0] = nudged(scores[0], -1e-6)
    found = []
    for winner in scores.argmin(axis=0) * count + np.arange(count):
        best = settle(objective, prior, fit.of([winner]), random) if prior.thresholds else fit.of([winner])
        found.append(centred(objective, prior, plainest(prior, best.points[:, 0])))
    return np.column_stack(found)
