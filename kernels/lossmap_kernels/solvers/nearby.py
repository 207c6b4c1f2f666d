"""Condensing the rows for the places that a solver is about to visit."""

from collections import deque

import numpy as np

from lossmap_kernels.arrays import Array, or_worst
from lossmap_kernels.objective import Bounds, Objective
from lossmap_kernels.objective.certificate import TOLERANCES
from lossmap_kernels.objective.condensation import Condensation, Demand
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.objective.systems import System
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.sheet import lattice_of
from lossmap_kernels.solvers.stalls import gaps_nearby
from lossmap_kernels.tiles import mesh

_LEAST_ROWS = 400
_LEAST_WORK = 2e6
"""Rows times points. Less is summed in the time that condensing takes."""
_SAMPLE_ROWS = 1000
_FEW_ENOUGH = 800
_LINES = (33, 9, 5, 3)
_MOST_BOXES = 48

_AMPLE, _SNUG, _TIGHT = 0.7, 0.15, 0.02
"""Room around some points, in moves that would add half to the loss with the other parameters following."""


def may_condense(objective: Objective, passes: float) -> bool:
    """For so many points in all. Work is counted in rows, so that every machine does the same."""
    rows = len(objective.rows)
    has_many = rows >= _LEAST_ROWS and rows * passes >= _LEAST_WORK
    return has_many and objective.is_analytic and objective.reads_rows


def condensed_around(objective: Objective, points: Array, passes: float) -> Objective:
    """The same loss everywhere, and quick about some points, or at least about the first."""
    if not may_condense(objective, passes) or objective.is_certified(points):
        return objective
    for held, room in ((points, _AMPLE), (points[:, :1], _SNUG), (points[:, :1], _TIGHT)):
        if condensed := _condensed_for(objective, _demand(objective, held, room), room):
            return condensed
    return objective


def points_across(objective: Objective, axes: list[Array], optimum: Array | None) -> Array:
    """At a lattice of cells, in the last dimensions, with rough values of the profiled parameters."""
    lattice = lattice_of(axes, _LINES[len(axes) - 1] if len(axes) <= len(_LINES) else 2)
    points = objective.complete(mesh(lattice), None if optimum is None else optimum[len(axes) :, None])
    if profiled := objective.everything[len(axes) :]:
        fitted = objective if objective.is_certified(points) else objective.sketch(_SAMPLE_ROWS)
        points = refit(fitted, points, profiled, iterations=20, tolerance=1e-6).points
        if optimum is not None:
            _spread_thresholds(objective.prior(profiled, objective.bounds, {}), optimum, points)
    return points.reshape(-1, *map(len, lattice))


def _spread_thresholds(prior: Prior, optimum: Array, points: Array) -> None:
    """So that any box around some of the points holds the gaps that a profile tries."""
    for k in prior.thresholds:
        if len(gaps := gaps_nearby(prior, optimum, k)):
            points[k, ::2] = np.minimum(points[k, ::2], gaps[0])
            points[k, 1::2] = np.maximum(points[k, 1::2], gaps[-1])


def condensed_across(objective: Objective, lattice: Array, passes: float) -> Objective:
    """Quick over as much of a grid as can be certified. Any other part is halved, while that may gain."""
    parts = deque([(lattice, passes)])
    for _ in range(_MOST_BOXES):
        if not parts:
            break
        part, share = parts.popleft()
        points = part.reshape(len(part), -1)
        if not may_condense(objective, share) or objective.is_certified(points):
            continue
        room = _SNUG if part is lattice else _TIGHT
        demand = _demand(objective, points, room)
        if condensed := _condensed_for(objective, demand, room):
            objective = condensed
        elif demand and part is lattice and _is_hopeless(objective, demand.near):
            break
        elif max(part.shape[1:]) > 2 and may_condense(objective, share / 8):
            parts += [(half, share / 2) for half in _halves(part)]
    return objective


def _halves(lattice: Array) -> list[Array]:
    """Along its longest side. Both have the middle line."""
    side = 1 + int(np.argmax(lattice.shape[1:]))
    lines = np.arange(lattice.shape[side])
    return [lattice.take(half, side) for half in (lines[: len(lines) // 2 + 1], lines[len(lines) // 2 :])]


def _demand(objective: Objective, points: Array, room: float) -> Demand | None:
    """For a box around some points, if the loss is finite at them all."""
    free, sample = objective.everything, objective.thinned(_SAMPLE_ROWS).by_rows()
    losses = or_worst(sample.losses(points))
    if losses.max() == np.inf:
        return None
    near, loss = points[:, losses.argmin()], losses.min()
    system = System(sample.normal(near[:, None], free)[2])
    inverse = -system.steps(np.eye(len(free))[:, :, None], 1e-9 * system.diagonal)[:, :, 0]
    reach = np.nan_to_num(np.sqrt(abs(loss) * inverse.diagonal()), posinf=0)
    box = _box(objective, points, room * reach, keeps_signs=room < _AMPLE)
    return Demand(box, near, loss, TOLERANCES["float64"], free, system.diagonal[:, 0])


def _plan_of_few_rows(objective: Objective, demand: Demand | None, room: float) -> Condensation | None:
    plan, rows = objective.condensation(demand) if demand else None, len(objective.rows)
    most = min(rows / 2.5, max(_FEW_ENOUGH, rows / (3 if room == _TIGHT else 100)))
    return plan if plan and plan.rows <= most else None


def _condensed_for(objective: Objective, demand: Demand | None, room: float) -> Objective | None:
    """If that leaves few rows, and vouches for losses as low as the one that is known."""
    if (plan := _plan_of_few_rows(objective, demand, room)) is None:
        return None
    loss = abs(plan.demand.loss)
    vouches = plan.floor < 0.7 * loss or loss < 1e12 * objective.rounding
    return objective.condensed(plan) if vouches else None


def _is_hopeless(objective: Objective, point: Array) -> bool:
    """Whether even one point needs many rows, as with several columns or a wave of a thousand cycles."""
    return _plan_of_few_rows(objective, _demand(objective, point[:, None], _TIGHT), _TIGHT) is None


def _box(objective: Objective, points: Array, room: Array, keeps_signs: bool) -> Bounds:
    least, most = points.min(axis=1), points.max(axis=1)
    room = room + 0.1 * (most - least) + 1e-6 * np.abs(most)
    low, high = np.clip([least - room, most + room], *objective.bounds)
    if keeps_signs:  # Poles and the edges of domains are mostly at zero.
        low = np.where(least > 0, np.maximum(low, least / 2), low)
        high = np.where(most < 0, np.minimum(high, most / 2), high)
    for k in objective.everything:
        if objective.linear_subset([k]):  # It is solved for from zero, or from the reference.
            starts = 0, objective.reference[k]
            low[k], high[k] = min(least[k] - room[k], *starts), max(most[k] + room[k], *starts)
    return Bounds(low, high)
