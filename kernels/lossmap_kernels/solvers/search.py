"""A seeded global search, for parameters whose range nobody has given.

It explores a sample of the rows, and then looks among all of them for what a sample can miss.
"""

import numpy as np

from lossmap_kernels.arrays import Array, nudged
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.misfit import PLAIN_STRUCTURE, attention, misfit
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import equal_best, plain_first
from lossmap_kernels.solvers.nearby import condensed_around
from lossmap_kernels.solvers.refit import Fit, join, refit
from lossmap_kernels.solvers.rounds import distinct, explore, ranked, tied, usual_points
from lossmap_kernels.solvers.stalls import settle
from lossmap_kernels.solvers.tuning import retuned

_ROWS = 2000
_FINALISTS = 8

PASSES = 200
"""About at how many points a fit takes the loss over all the rows, to finish and to find its ranges."""


def search_seconds(objective: Objective, free: Free) -> float:
    if objective.is_quadratic(free):
        return 3 * objective.factor_seconds(free, 1)
    finish = 30 * objective.normal_seconds(free, 1)
    if objective.is_convex(free):
        return finish
    points = usual_points(len(free))
    return 0.05 + finish + objective.normal_seconds(free, points) * min(1, _ROWS / len(objective.rows))


def search(objective: Objective, prior: Prior) -> Fit | None:
    """The best fits that can be found, the optimum first; None where the loss is nowhere finite."""
    free, bounds, random = prior.free, prior.bounds, np.random.default_rng(0)
    start = np.clip(objective.reference, *bounds)
    if not objective.is_convex(free):
        start[[k for k in free if not np.isfinite(bounds.high[k] - bounds.low[k])]] = 1
        start = np.clip(start, *bounds)
    start[list(prior.guess)] = list(prior.guess.values())
    if objective.is_convex(free):
        fit = refit(objective, start[:, None], free, bounds)
        if np.isfinite(fit.loss[0]):
            return settle(objective, prior, fit, random) if objective.kind.smooth else fit

    sample = objective.sketch(_ROWS)
    found = explore(objective, sample, prior, start[:, None], random)
    if sample is not objective:
        objective = condensed_around(objective, _leaders(found), PASSES)
        found = _on_every_row(objective, prior, found)
        if np.isfinite(found.loss[0]) and misfit(objective, found.points[:, 0]) > PLAIN_STRUCTURE:
            # The sample may have missed a narrow feature, so look where the residuals are.
            focused = _focused(objective, found.points[:, 0], random)
            closer = explore(objective, focused, prior, found.points, random)
            found = join(found, _on_every_row(objective, prior, closer))
    for k in prior.frequencies:
        found = ranked(objective, prior, join(found, retuned(objective, prior, found.points[:, 0], k)))[0]
    if prior.guess:
        found = join(found, refit(objective, start[:, None], free, bounds))
    return _finish(objective, prior, found, random)


def _on_every_row(objective: Objective, prior: Prior, found: Fit) -> Fit:
    fit = refit(objective, _leaders(found), prior.free, prior.bounds, iterations=40)
    return ranked(objective, prior, fit)[0]


def _leaders(found: Fit) -> Array:
    return found.points[:, distinct(found.loss)[:4]]


def _focused(objective: Objective, point: Array, random: np.random.Generator) -> Objective:
    rows = objective.rows
    order = rows.order(1)
    chances = attention(objective.residuals(point)[order]) + 1 / len(rows)
    return objective.over(np.unique(random.choice(order, 2 * _ROWS, p=chances / chances.sum())))


def _finish(objective: Objective, prior: Prior, found: Fit, random: np.random.Generator) -> Fit | None:
    """The leaders brought to rest, each in its plainest form."""
    found, scores = ranked(objective, prior, found)
    if not np.isfinite(scores[0]):
        return None
    ties = tied(scores)
    firsts = np.unique(np.char.mod("%.3e", found.points[:, ties]), axis=1, return_index=True)[1]
    leaders = np.union1d(ties[np.sort(firsts)][:_FINALISTS], distinct(scores)[:_FINALISTS])
    leaders = leaders[scores[leaders] <= nudged(scores[0], 100 / len(objective.rows))]
    if prior.guess:
        ties = equal_best(objective, prior, found.points)
        leaders = np.union1d(
            leaders, [min(ties, key=lambda k: prior.distance(found.points[:, k]), default=0)]
        )
    found, _ = ranked(objective, prior, refit(objective, found.points[:, leaders], prior.free, prior.bounds))
    found = join(settle(objective, prior, found.of([0]), random), found.of(slice(1, None)))
    return plain_first(objective, prior, found)
