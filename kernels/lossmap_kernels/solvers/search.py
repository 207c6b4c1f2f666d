"""A seeded global search, for parameters whose range nobody has given.

Each round draws plausible points, afresh or by redrawing one part of a good fit, and refits the best.
"""

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.misfit import attention, structure
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import equal_best, is_flat, is_same, judged, plainest
from lossmap_kernels.solvers.nearby import condensed_around
from lossmap_kernels.solvers.refit import Fit, join, refit, solve_linear
from lossmap_kernels.solvers.stalls import centred, settle

_ROWS = 2000
_DRAWS = 768
"""In a round, for each parameter that cannot be solved for, up to four of them."""
_SHORTLIST = 64
_FINALISTS = 8
_REMEMBERED = 224
_SIGHTINGS = 3
"""How often the best fit must have been reached for the search to trust it."""
_PATIENCE = 5
"""Rounds without a gain after which it stops even so."""
_MOST_ROUNDS = 24
_PLAIN_STRUCTURE = 3

PASSES = 200
"""About at how many points a fit takes the loss over all the rows, to finish and to find its ranges."""


def search_seconds(objective: Objective, free: Free) -> float:
    if objective.is_quadratic(free):
        return 3 * objective.factor_seconds(free, 1)
    finish = 30 * objective.normal_seconds(free, 1)
    if objective.is_convex(free):
        return finish
    points = 3 * (_DRAWS * min(len(free), 4) + 20 * _SHORTLIST)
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
    found = _explore(objective, sample, prior, start[:, None], random)
    if sample is not objective:
        objective = condensed_around(objective, _leaders(found), PASSES)
        found = _on_every_row(objective, prior, found)
        if np.isfinite(found.loss[0]) and misfit(objective, found.points[:, 0]) > _PLAIN_STRUCTURE:
            # The sample may have missed a narrow feature, so look where the residuals are.
            focused = _focused(objective, found.points[:, 0], random)
            closer = _explore(objective, focused, prior, found.points, random)
            found = join(found, _on_every_row(objective, prior, closer))
    if prior.guess:
        found = join(found, refit(objective, start[:, None], free, bounds))
    return _finish(objective, prior, found, random)


def misfit(objective: Objective, point: Array, surely: bool = False) -> float:
    """The `structure` of the residuals along the model's first columns."""
    residuals, rows = objective.residuals(point), objective.rows
    is_exact = objective.scale * (residuals @ residuals) <= 1e14 * objective.rounding
    if is_exact and objective.kind.target == "number":
        return 0
    orders = map(rows.order, range(len(rows.inputs[:3])))
    return max((structure(residuals[order], surely) for order in orders), default=0)


def plausible_points(sample: Objective, prior: Prior, drawn: Array) -> tuple[Array, Array]:
    """Drawn points with their linear parameters solved for, unless that does no good, and their losses."""
    squares, unbounded = sample.as_squares(), tuple(prior.bounds.unbounded(prior.free))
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


def _explore(
    whole: Objective, sample: Objective, prior: Prior, starts: Array, random: np.random.Generator
) -> Fit:
    """Every fit that the rounds reached, best first."""
    free, bounds = prior.free, prior.bounds
    drawn = len(free) - len(sample.as_squares().linear_subset(bounds.unbounded(free)))
    count, listed = int(prior.effort * _DRAWS * np.clip(drawn, 1, 4)), int(prior.effort * _SHORTLIST)
    targets = whole.rows.take(whole.rows.targets)
    found, scores = _ranked(sample, prior, refit(sample, starts, free, bounds))
    residuals, stale, settled = targets - np.median(targets), 0, np.inf
    for number in range(_MOST_ROUNDS):
        parents = np.nan_to_num(found.points[:, _distinct(scores)[:4]])
        points = parents[:, (parents.shape[1] * random.random(count) ** 3).astype(int)]
        fresh = np.arange(count) < (count // 3 if number else count)
        redrawn = _parts_to_redraw(prior, points.shape, random) | fresh
        points, losses = plausible_points(sample, prior, prior.draw(points, redrawn, random, residuals))
        lists = [_shortlist(losses, among, listed, random) for among in (fresh, ~fresh) if among.any()]
        found = join(found.of(slice(_REMEMBERED)), _race(sample, prior, points, lists))
        found, scores = _ranked(sample, prior, found)
        if scores[0] < nudged(settled, -1e-6):
            best = refit(sample, found.points[:, :1], free, bounds, iterations=300)
            found, scores = _ranked(sample, prior, join(settle(sample, prior, best, random), found))
            stale, settled, residuals = 0, scores[0], whole.residuals(found.points[:, 0])
            patterned = misfit(sample, found.points[:, 0]) > _PLAIN_STRUCTURE
        else:
            stale += 1
        trusted = settled < np.inf and not patterned and len(_ties(scores)) > _SIGHTINGS
        if stale >= (1 + (drawn > 3) if trusted else _PATIENCE):
            break
    return found


def _parts_to_redraw(prior: Prior, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """One bundle for each point, and now and then a second, or another parameter."""
    members = np.array([np.isin(range(shape[0]), bundle) for bundle in prior.bundles]).T
    first, second = (members[:, random.integers(len(prior.bundles), size=shape[1])] for _ in range(2))
    return first | (second & (random.random(shape[1]) < 0.3)) | (random.random(shape) < 0.3 / shape[0])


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


def _ranked(objective: Objective, prior: Prior, fit: Fit) -> tuple[Fit, Array]:
    fit = fit._replace(points=prior.wrapped(fit.points))
    scores = judged(objective, prior, fit.points)[1]
    order = np.argsort(scores, kind="stable")
    return fit.of(order), scores[order]


def _ties(scores: Array) -> Array:
    """The numbers of the ascending scores that equal the first."""
    return np.flatnonzero(scores <= nudged(scores[0], 1e-5))


def _distinct(scores: Array) -> Array:
    """The numbers of the first of each run of equal ascending scores."""
    return np.flatnonzero(np.append(True, scores[1:] > nudged(scores[:-1], 1e-5)))


def _on_every_row(objective: Objective, prior: Prior, found: Fit) -> Fit:
    fit = refit(objective, _leaders(found), prior.free, prior.bounds, iterations=40)
    return _ranked(objective, prior, fit)[0]


def _leaders(found: Fit) -> Array:
    return found.points[:, _distinct(found.loss)[:4]]


def _focused(objective: Objective, point: Array, random: np.random.Generator) -> Objective:
    rows = objective.rows
    order = rows.order(0)
    chances = attention(objective.residuals(point)[order]) + 1 / len(rows)
    return objective.over(np.unique(random.choice(order, 2 * _ROWS, p=chances / chances.sum())))


def _finish(objective: Objective, prior: Prior, found: Fit, random: np.random.Generator) -> Fit | None:
    """The leaders brought to rest, each in its plainest form."""
    found, scores = _ranked(objective, prior, found)
    if not np.isfinite(scores[0]):
        return None
    ties = _ties(scores)
    firsts = np.unique(np.char.mod("%.3e", found.points[:, ties]), axis=1, return_index=True)[1]
    leaders = np.union1d(ties[np.sort(firsts)][:_FINALISTS], _distinct(scores)[:_FINALISTS])
    leaders = leaders[scores[leaders] <= nudged(scores[0], 100 / len(objective.rows))]
    if prior.guess:
        ties = equal_best(objective, prior, found.points)
        leaders = np.union1d(
            leaders, [min(ties, key=lambda k: prior.distance(found.points[:, k]), default=0)]
        )
    found, _ = _ranked(objective, prior, refit(objective, found.points[:, leaders], prior.free, prior.bounds))
    found = join(settle(objective, prior, found.of([0]), random), found.of(slice(1, None)))
    return plain_first(objective, prior, found)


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
