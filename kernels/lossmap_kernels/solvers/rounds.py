"""The rounds of a search. Each draws plausible points, afresh or from a good fit, and refits the best."""

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.misfit import PLAIN_STRUCTURE, misfit
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import judged
from lossmap_kernels.solvers.refit import Fit, join, refit, solve_linear
from lossmap_kernels.solvers.stalls import settle

_DRAWS = 768
"""In a round, for each parameter that cannot be solved for, up to four of them."""
_FURTHER_REDRAWS = 0.6
"""From a good fit, one parameter is drawn anew, and on average so many more."""
_SHORTLIST = 64
_REMEMBERED = 224
_SIGHTINGS = 3
"""How often the best fit must have been reached for the search to trust it."""
_PATIENCE = 5
"""Rounds without a gain after which it stops even so."""
_MOST_ROUNDS = 24


def usual_points(free: int) -> int:
    """About at how many points the rounds take a step."""
    return 3 * (_DRAWS * min(free, 4) + 20 * _SHORTLIST)


def plausible_points(sample: Objective, prior: Prior, drawn: Array) -> tuple[Array, Array]:
    """Drawn points with their linear parameters solved for, unless that does no good, and their losses."""
    squares, unbounded = sample.as_squares(), prior.bounds.unbounded(prior.free)
    frame = squares.recentred(unbounded)
    solved, linear = frame.inward(drawn), squares.linear_subset(unbounded)
    # Those with one bound, such as heights, are solved for too, and the others again if that stops them.
    lone = [k for k in prior.free if np.isfinite(prior.bounds.low[k]) != np.isfinite(prior.bounds.high[k])]
    if lone := list(squares.linear_subset(lone, linear)):
        solve_linear(frame.objective, solved, (*linear, *lone))
        solved[lone] = np.clip(solved[lone].T, prior.bounds.low[lone], prior.bounds.high[lone]).T
    solve_linear(frame.objective, solved, linear)
    solved = frame.outward(solved)
    if squares is not sample:  # A parameter that only the loss reads has been set to zero.
        solved = np.where(solved == 0, drawn, solved)
    losses = _scores(sample, prior, solved)
    if squares is sample:
        return solved, losses
    as_drawn = _scores(sample, prior, drawn)
    return np.where(as_drawn < losses, drawn, solved), np.fmin(as_drawn, losses)


def _scores(sample: Objective, prior: Prior, points: Array) -> Array:
    losses = sample.losses(points)
    return or_worst(losses + prior.handicap(points, losses))


def explore(
    whole: Objective, sample: Objective, prior: Prior, starts: Array, random: np.random.Generator
) -> Fit:
    """Every fit that the rounds reached, best first."""
    free, bounds = prior.free, prior.bounds
    drawn = len(free) - len(sample.as_squares().linear_subset(bounds.unbounded(free)))
    count, listed = int(prior.effort * _DRAWS * np.clip(drawn, 1, 4)), int(prior.effort * _SHORTLIST)
    targets = whole.rows.take(whole.rows.targets)
    found, scores = ranked(sample, prior, refit(sample, starts, free, bounds))
    residuals, stale, settled = targets - np.median(targets), 0, np.inf
    for number in range(_MOST_ROUNDS):
        parents = np.nan_to_num(found.points[:, distinct(scores)[:4]])
        points = parents[:, (parents.shape[1] * random.random(count) ** 3).astype(int)]
        fresh = np.arange(count) < (count // 3 if number else count)
        redrawn = fresh | (random.random(points.shape) < _FURTHER_REDRAWS / len(free))
        redrawn[random.choice(free, count), np.arange(count)] = True
        points, losses = plausible_points(sample, prior, prior.draw(points, redrawn, random, residuals))
        lists = [_shortlist(losses, among, listed, random) for among in (fresh, ~fresh) if among.any()]
        found = join(found.of(slice(_REMEMBERED)), _race(sample, prior, points, lists))
        found, scores = ranked(sample, prior, found)
        if scores[0] < nudged(settled, -1e-6) and not _is_exact(sample, settled):
            best = refit(sample, found.points[:, :1], free, bounds, iterations=300)
            found, scores = ranked(sample, prior, join(settle(sample, prior, best, random), found))
            stale, settled, residuals = 0, scores[0], whole.residuals(found.points[:, 0])
            patterned = misfit(sample, found.points[:, 0]) > PLAIN_STRUCTURE
        else:
            stale += 1
        is_confirmed = len(tied(scores)) > _SIGHTINGS or _is_exact(sample, settled)
        trusted = settled < np.inf and not patterned and is_confirmed
        if stale >= (1 + (drawn > 3) if trusted else _PATIENCE):
            break
    return found


def _is_exact(sample: Objective, loss: float) -> bool:
    """Whether only rounding is left to gain, so that no two fits tie."""
    return sample.kind.likelihood == "normal" and abs(loss) <= 1e8 * sample.rounding


def _shortlist(losses: Array, among: Array, size: int, random: np.random.Generator) -> Array:
    """The very best, and others from the best third, since the best often crowd into one basin."""
    numbers, losses = np.flatnonzero(among), losses[among]
    order = numbers[np.argsort(losses, kind="stable")[: max(1, np.isfinite(losses).sum())]]
    others = random.integers(max(1, len(order) // 3), size=size // 2)
    return order[np.union1d(np.arange(min(len(order), size // 2)), others)]


def _race(sample: Objective, prior: Prior, points: Array, lists: list[Array]) -> Fit:
    """A few steps from all the listed points, and many more from those that then lead in each list."""
    listed = points[:, np.concatenate(lists)]
    early = refit(sample, listed, prior.free, prior.bounds, iterations=8, tolerance=1e-8)
    numbers = np.split(np.arange(len(early.loss)), np.cumsum([len(each) for each in lists])[:-1])
    leading = max(2, int(prior.effort * _SHORTLIST / 4))
    scores = early.loss + prior.handicap(early.points, early.loss)
    leaders = np.concatenate([each[np.argsort(scores[each])[:leading]] for each in numbers])
    return refit(sample, early.points[:, leaders], prior.free, prior.bounds, iterations=50, tolerance=1e-9)


def ranked(objective: Objective, prior: Prior, fit: Fit) -> tuple[Fit, Array]:
    fit = fit._replace(points=prior.wrapped(fit.points))
    scores = judged(objective, prior, fit.points)[1]
    order = np.argsort(scores, kind="stable")
    return fit.of(order), scores[order]


def tied(scores: Array) -> Array:
    """The numbers of the ascending scores that equal the first."""
    return np.flatnonzero(scores <= nudged(scores[0], 1e-5))


def distinct(scores: Array) -> Array:
    """The numbers of the first of each run of equal ascending scores."""
    return np.flatnonzero(np.append(True, scores[1:] > nudged(scores[:-1], 1e-5)))
