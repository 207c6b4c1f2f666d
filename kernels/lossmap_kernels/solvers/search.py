"""A seeded global search, for parameters whose range nobody has given."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.solvers.polish import polish
from lossmap_kernels.solvers.refit import Fit, join, refit, rounding_floor, solve_linear

_ROWS = 2000
_DRAWS = 2048
"""For each nonlinear parameter, up to four of them."""
_SHORTLIST = 96
_FINALISTS = 16
_ROUNDS = 3


def search_seconds(objective: Objective, free: Free) -> float:
    if objective.is_quadratic(free):
        return 3 * objective.factor_seconds(free, 1)
    finish = 30 * objective.normal_seconds(free, 1)
    if objective.is_convex(free):
        return finish
    points = _ROUNDS * (_DRAWS * min(len(free), 4) + 40 * _SHORTLIST)
    return 0.05 + finish + objective.normal_seconds(free, points) * min(1, _ROWS / len(objective.rows))


def draw_values(
    objective: Objective, random: np.random.Generator, count: int, near: float | None = None
) -> Array:
    """Values that a parameter might plausibly take: a place in the data, a width, a rate or a pure number."""
    used = objective.columns_read()
    picks = random.integers(len(used), size=count)
    low, high = (np.array([end(column) for column in used])[picks] for end in (np.min, np.max))
    span = np.where(high > low, high - low, 1)
    size = np.maximum(span, np.maximum(-low, high))

    def decades(first: float, last: float) -> Array:
        return 10 ** random.uniform(first, last, count)

    sign = random.choice([1, 1, -1], count)
    kinds = [
        _between(low, high, random.random(count)),
        sign * span * decades(-2.5, 0.5),
        sign * decades(-1, 1.5) / span,
        random.uniform(0, np.pi * min(len(objective.rows), 200), count) / span,
        sign * decades(-1, 1),
        sign * decades(-3, 3),
        sign * decades(-1, 2) * size ** random.integers(-3, 3, count),
    ]
    values = np.choose(random.integers(len(kinds), size=count), kinds)
    if near is None:
        return values
    scatter = random.normal(size=count) * random.choice([0.03, 0.2, 1, 3], count)
    return np.where(random.random(count) < 0.6, near * np.exp(scatter) if near else scatter, values)


def _between(low: Array, high: Array, share: Array) -> Array:
    return (1 - share) * low + share * high  # high − low might overflow.


def search(objective: Objective, free: Free, bounds: Bounds, guess: Mapping[int, float]) -> Array | None:
    """The best point that can be found within the bounds, or None where the loss is nowhere finite."""
    start = np.clip(objective.reference, *bounds)
    if not objective.is_convex(free):
        start[bounds.unbounded(free)] = 1
    start[list(guess)] = list(guess.values())
    if objective.is_convex(free):
        fit = refit(objective, start[:, None], free, bounds)
        if np.isfinite(fit.loss[0]):
            return polish(objective, fit.points[:, 0], free, bounds)
    sample, random = objective.thinned(_ROWS), np.random.default_rng(0)
    linear = objective.linear_subset(bounds.unbounded(free))
    drawn = [k for k in free if k not in linear]
    count, distance = _DRAWS * min(len(drawn), 4), partial(_distance, start=start, linear=linear)

    def draw(k: int) -> Array:
        if np.isfinite(bounds.low[k]):
            anywhere = _between(bounds.low[k], bounds.high[k], random.random(count))
            plausible = draw_values(sample, random, count)
            return np.where((bounds.low[k] <= plausible) & (plausible <= bounds.high[k]), plausible, anywhere)
        return draw_values(sample, random, count, guess.get(k))

    best = refit(sample, start[:, None], free, bounds, iterations=500)
    for round_ in range(_ROUNDS if drawn else 0):
        # After a first round of fresh points, each round redraws or swaps a few parameters of the best.
        points = np.nan_to_num(best.points[:, random.integers(best.points.shape[1], size=count)])
        for k in drawn:
            points[k] = np.where(
                random.random(count) < (1.5 / len(drawn) if round_ else 1), draw(k), points[k]
            )
        if round_:
            one, other = random.choice(drawn, (2, count // 8))
            places = np.arange(count // 8)
            points[one, places], points[other, places] = points[other, places], points[one, places]
        points = np.clip(points, bounds.low[:, None], bounds.high[:, None])
        solve_linear(sample, points, linear)
        shortlist = _shortlist(sample.losses(points), random)
        fit = refit(sample, points[:, shortlist], free, bounds, iterations=40, tolerance=1e-9)
        best = _finalists(join(best, fit), distance)
    best = refit(sample, best.points, free, bounds, iterations=500)
    if sample is not objective:
        best = refit(objective, best.points[:, _distinct(best.loss)[:4]], free, bounds)
    if not np.isfinite(best.loss).any():
        return None
    return polish(objective, _favourite(objective, best, distance), free, bounds)


def _shortlist(losses: Array, random: np.random.Generator) -> Array:
    """The very best, and others from the best quarter, since the best often crowd into one basin."""
    order = np.argsort(losses)[: max(1, np.isfinite(losses).sum())]
    others = random.integers(max(1, len(order) // 4), size=_SHORTLIST // 2)
    return order[np.union1d(np.arange(min(len(order), _SHORTLIST // 2)), others)]


def _distance(points: Array, start: Array, linear: Free) -> Array:
    """How far points are from the start: in decades, with a change of sign counting as several.

    The linear parameters only break ties, since nobody needs to guess those with care.
    """
    scale = np.where(start == 0, 1, np.abs(start))[:, None] / 1e5
    squares = (np.arcsinh(points / scale) - np.arcsinh(start[:, None] / scale)) ** 2
    squares[list(linear)] *= 1e-4
    return squares.sum(axis=0)


def _distinct(losses: Array) -> Array:
    """The first of each run of equal losses, best first."""
    return np.unique(np.round(np.log(np.nan_to_num(losses, nan=np.inf) + 1e-300), 6), return_index=True)[1]


def _finalists(fit: Fit, distance: Callable[[Array], Array]) -> Fit:
    """One fit from each of the best basins: of mirror images, the one nearest the start."""
    order = np.argsort(distance(fit.points))
    kept = order[_distinct(fit.loss[order])[:_FINALISTS]]
    return Fit(*(part[..., kept] for part in fit))


def _favourite(objective: Objective, fit: Fit, distance: Callable[[Array], Array]) -> Array:
    """The lowest fit or, of several that tie, the one nearest the start."""
    lowest = fit.points[:, [np.nanargmin(fit.loss)]]
    loss, _, matrices = objective.normal(lowest, objective.everything)
    floor = rounding_floor(lowest, matrices)
    ties = fit.loss <= np.nanmin(fit.loss) * (1 + 1e-7) + np.nan_to_num(floor + np.sqrt(floor * loss))
    return fit.points[:, np.where(ties, distance(fit.points), np.inf).argmin()]
