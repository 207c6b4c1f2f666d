"""Telling that there is no optimum: the loss falls as a parameter runs off to infinity or to zero."""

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
_ONWARDS = (2, 4, 8)
_BACK = (2, 4, 8, 30, 100, 1e3, 1e4, 1e6, 1e9)
"""The factors by which a parameter is moved, one after another."""


class Runaway(NamedTuple):
    growing: list[int]
    vanishing: list[int]


def find_runaway(objective: Objective, point: Array, free: Free) -> Runaway | None:
    """Judged by the loss: with the others refitted, it never rises on one side, and does on the other."""
    if objective.is_quadratic(free) or not objective.kind.smooth:
        return None
    with_residual = objective.triangles(point[:, None], free)
    may_trust_rest = objective.is_convex(free) or len(objective.rows) > _MANY_ROWS
    if may_trust_rest and _is_at_rest(with_residual, point[list(free)]):
        return None
    triangle = np.nan_to_num(with_residual[0, :-1, :-1])
    loss, noise = (part[0] for part in rounding_at(objective, point[:, None], free))
    if loss < -1e100:  # It fell until it overflowed.
        return Runaway([k for k in free if abs(point[k]) > 1e-6 * np.abs(point).max()], [])
    # The change of the parameters, in proportion to their sizes, that the loss feels least.
    _, strengths, directions = np.linalg.svd(np.nan_to_num(triangle * point[list(free)]))
    weak = strengths**2 <= 0.1 * abs(loss) + 100 * noise
    shares = np.linalg.norm(directions[weak], axis=0)
    suspects = np.argsort(-shares, kind="stable")[: min(_SUSPECTS, np.count_nonzero(shares > 0.1))]
    same, level = nudged(loss, 1e-7) + noise, nudged(loss, 1e-3 / len(objective.rows)) + 1e4 * noise
    for place in suspects:
        k, others = free[place], without(free, [free[place]])
        for power in (1.0, -1.0):
            if (end := _walk(objective, point, k, others, np.power(_ONWARDS, power), same)) is None:
                continue
            if _walk(objective, point, k, others, np.power(_BACK, -power), level) is not None:
                break  # It is flat on both sides.
            if power == 1 or _is_singular_at_zero(objective, point, k, triangle[:, place], level - loss):
                ratios = np.abs(end / point)
                growing = [j for j in free if ratios[j] > 4 and abs(end[j]) > 0]
                return Runaway(growing, [j for j in free if ratios[j] < 0.25] if power == -1 else [])
    return None


def _is_at_rest(triangles: Array, values: Array) -> bool:
    """On the way to infinity the slope fades, but so does the curvature, and Newton's step stays long."""
    steps, _, redundant = eliminate(triangles, len(values))
    is_slight = np.abs(steps[0, :, 0]) <= 1e-7 * np.abs(values)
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
