"""Telling that there is no optimum: the loss falls as a parameter runs off to infinity or to zero."""

from itertools import product
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.solvers.choice import rounding_at
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.triangles import eliminate

_MANY_ROWS = 10_000
"""With fewer it is cheap to look beyond a true minimum, in case the search missed a way out."""
_SUSPECTS = 3
_NEARLY_EXACT = 1e24
"""In roundings: the loss of residuals that are 2e-4 of the targets."""
_ONWARDS = (2, 4, 8)
_BACK = (2, 4, 8, 30, 100, 1e3, 1e4, 1e6, 1e9, 1e12)
"""The factors by which a parameter is moved, one after another."""


class Runaway(NamedTuple):
    growing: list[int]
    vanishing: list[int]


def find_runaway(objective: Objective, point: Array, free: Free, phases: Free) -> Runaway | None:
    """Judged by the loss: with the others refitted, it never rises on one side, and does on the other."""
    if objective.is_quadratic(free) or not objective.kind.smooth:
        return None
    may_trust_rest = objective.is_convex(free) or len(objective.rows) > _MANY_ROWS
    if may_trust_rest and _is_at_rest(objective, point, free):
        return None
    point = _clear_of_rounding(objective, point, free)
    triangle = _triangle(objective, point, free)
    loss, noise = (part[0] for part in rounding_at(objective, point[:, None], free))
    if loss < -1e100:  # It fell until it overflowed.
        return Runaway([k for k in free if abs(point[k]) > 1e-6 * np.abs(point).max()], [])
    # Where the limit fits exactly, all of the loss is that of the way which is left to go.
    slight = (100 if _is_nearly_exact(objective, loss) else 0.1) * abs(loss) + 100 * noise
    suspects = _suspects(triangle * point[list(free)], slight)
    same, level = nudged(loss, 1e-7) + noise, nudged(loss, 1e-3 / len(objective.rows)) + 1e4 * noise
    for place in (each for each in suspects if free[each] not in phases):  # A phase only comes round again.
        k, others = free[place], without(free, [free[place]])
        for power in (1.0, -1.0):
            if (end := _walk(objective, point, k, others, np.power(_ONWARDS, power), same)) is None:
                continue
            if _walk(objective, point, k, others, np.power(_BACK, -power), level) is not None:
                break  # It is flat on both sides.
            if (
                power == 1
                or _is_singular_at_zero(objective, point, k, triangle[:, place], level - loss)
                or _is_lost_at_zero(objective, point, k, others, level)
            ):
                ratios = np.abs(end / point)
                growing = [j for j in free if ratios[j] > 4 and abs(end[j]) > 0]
                return Runaway(growing, [j for j in free if ratios[j] < 0.25] if power == -1 else [])
    return _all_together(objective, point, free, same, level)


def _all_together(
    objective: Objective, point: Array, free: Free, same: float, level: float
) -> Runaway | None:
    """Where every row is of one class or counts nothing, any parameter can run off in place of another."""
    factors = np.where(np.isin(objective.everything, free)[:, None], [*_ONWARDS, 0.01], 1)
    *onwards, back = objective.losses(points := point[:, None] * factors)
    if not (objective.bounds.hold(points).all() and np.max(onwards) <= same and level < back < np.inf):
        return None
    needed = [k for k in free if objective.losses(with_values(point, k, 0.01 * point[[k]]))[0] > level]
    return Runaway(needed or list(free), [])


def _triangle(objective: Objective, point: Array, free: Free) -> Array:
    return np.nan_to_num(objective.triangles(point[:, None], free)[0, :-1, :-1])


def _suspects(triangle: Array, slight: float) -> Array:
    """The places of the parameters that have most part in the changes which the loss hardly feels."""
    _, strengths, directions = np.linalg.svd(np.nan_to_num(triangle))
    shares = np.linalg.norm(directions[strengths**2 <= slight], axis=0)
    return np.argsort(-shares, kind="stable")[: min(_SUSPECTS, np.count_nonzero(shares > 0.1))]


def _is_nearly_exact(objective: Objective, loss: float) -> bool:
    return objective.kind.likelihood == "normal" and loss < _NEARLY_EXACT * objective.rounding


def _clear_of_rounding(objective: Objective, point: Array, free: Free) -> Array:
    """A fit of exact data runs on until rounding stops it, so it is brought back to where losses are true."""
    loss, level = objective.losses(point[:, None])[0], _NEARLY_EXACT * objective.rounding
    if not _is_nearly_exact(objective, loss) or _are_distinct(objective, point, free):
        return point
    for k, factor in product(without(free, objective.linear_subset(free))[:_SUSPECTS], (30, 1 / 30)):
        at, others = point, without(free, [k])
        for _ in range(8):
            if (moved := _walk(objective, at, k, others, np.array([factor]), level)) is None:
                break
            if _are_distinct(objective, at := moved, free) and _is_steady(objective, at, k, others):
                return at
    return point


def _are_distinct(objective: Objective, point: Array, free: Free) -> bool:
    """Whether the parameters' effects differ by far more than rounding."""
    triangle = _triangle(objective, point, free)
    effects = np.nan_to_num(triangle / np.linalg.norm(triangle, axis=0))
    return bool(np.linalg.svd(effects, compute_uv=False)[-1] > 1e-6)


def _is_steady(objective: Objective, point: Array, k: int, others: Free) -> bool:
    """Residuals that rounding made are quite different a slight step away."""
    near = refit(objective, with_values(point, k, 1.01 * point[[k]]), others).points[:, 0]
    here, there = objective.residuals(point), objective.residuals(near)
    return bool(np.linalg.norm(there - here) < 0.2 * np.linalg.norm(here))


def _is_at_rest(objective: Objective, point: Array, free: Free) -> bool:
    """On the way to infinity the slope fades, but so does the curvature, and Newton's step stays long."""
    frame = objective.recentred(free)  # At a far origin, rounding alone gives a phase a long step.
    at = frame.inward(point[:, None])
    triangles, values = frame.objective.triangles(at, free), at[list(free), 0]
    steps, _, redundant = eliminate(triangles, len(values))
    is_slight = np.abs(steps[0, :, 0]) <= 1e-4 * np.abs(values)
    return bool(np.isfinite(triangles).all() and is_slight.all() and not redundant.any())


def _walk(
    objective: Objective, point: Array, k: int, others: Free, factors: Array, level: float
) -> Array | None:
    """Where a parameter gets to, unless the loss passes the level on the way."""
    at, before, frame = point[:, None], point[:, None], objective.recentred(others)
    for factor in factors[np.abs(np.log(factors).cumsum()) <= 2 * np.log(objective.farthest)]:
        moved = frame.moved(at, [k], at[k : k + 1] * factor)
        # Those that ran along with it go on at their pace.
        pace = np.log(np.abs(at / before)) / np.log(at[k] / before[k])
        carried = np.where(np.isfinite(pace), at * factor ** np.nan_to_num(pace), moved)
        scaled = np.where(np.isin(objective.everything, (k, *others))[:, None], at * factor, at)
        starts = np.hstack([moved, carried, scaled])
        if objective.is_convex(others):
            starts = starts[:, [or_worst(objective.losses(starts)).argmin()]]
        fit = refit(objective, starts, others, iterations=60).lowest
        if not objective.bounds.hold(fit.points)[0]:
            return None
        noise = rounding_at(objective, fit.points, (k, *others))[1][0]
        if not fit.loss[0] <= level + min(noise, 1e-4 * abs(level)):
            return None
        before, at = at, fit.points
    return at[:, 0]


def _is_singular_at_zero(objective: Objective, point: Array, k: int, column: Array, rise: float) -> bool:
    """An ordinary optimum that lies near zero rises as its curvature says, or is as low on the other side."""
    step = np.sign(point[k]) * min(0.01 * np.sqrt(rise) / np.linalg.norm(column), 1e6 * abs(point[k]))
    here, further, mirrored = objective.losses(
        with_values(point, k, point[k] * np.array([1, 1, -1]) + [0, step, 0])
    )
    return bool(further > here + rise and not mirrored <= here + rise)


def _is_lost_at_zero(objective: Objective, point: Array, k: int, others: Free, level: float) -> bool:
    """Whether the others can make up for a parameter however near zero it is, but not at zero itself."""
    return bool(refit(objective, with_values(point, k, np.zeros(1)), others, iterations=60).loss[0] > level)
