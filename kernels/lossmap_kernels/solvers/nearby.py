"""Condensing the rows for the places that a solver is about to visit."""

import numpy as np

from lossmap_kernels.arrays import Array, or_worst
from lossmap_kernels.objective import Bounds, Objective
from lossmap_kernels.objective.certificate import TOLERANCES
from lossmap_kernels.objective.protocol import Region
from lossmap_kernels.objective.systems import System
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.sheet import lattice_of
from lossmap_kernels.tiles import mesh

_LEAST_ROWS = 400
_LEAST_WORK = 2e6
"""Rows times points. Less is summed in the time that condensing takes."""
_SAMPLE_ROWS = 1000
_BOXES = ((1, 0.7), (1, 0.1), (0.5, 0.1), (0.15, 0.03), (0, 0.02))
"""Ever smaller: the share of the points to hold, lowest first, and the room to leave around them.

Room is in units of the move that would add half to the loss, with the other parameters making up for it.
"""
_FEW_ENOUGH = 700


def may_condense(objective: Objective, passes: float) -> bool:
    """For so many points in all. Work is counted in rows, so that every machine does the same."""
    rows = len(objective.rows)
    return (
        objective.is_analytic
        and objective.reads_rows
        and rows >= _LEAST_ROWS
        and rows * passes >= _LEAST_WORK
    )


def condensed_around(objective: Objective, points: Array, passes: float) -> Objective:
    """The same loss everywhere, and quick in as large a box about the points as can be certified."""
    if not may_condense(objective, passes) or objective.is_certified(points):
        return objective
    free, sample = objective.everything, objective.thinned(_SAMPLE_ROWS).by_rows()
    losses = or_worst(sample.losses(points))
    order = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
    if not len(order):
        return objective
    near, loss = points[:, order[0]], losses[order[0]]
    system = System(sample.normal(near[:, None], free)[2])
    inverse = -system.steps(np.eye(len(free))[:, :, None], 1e-9 * system.diagonal)[:, :, 0]
    reach = np.nan_to_num(np.sqrt(abs(loss) * inverse.diagonal()), posinf=0)
    plans, rows = [], len(objective.rows)
    for share, room in _BOXES:
        box = _box(objective, points[:, order[: 1 + int(share * len(order))]], room * reach)
        region = Region(box, near, loss, TOLERANCES["float64"], free, system.diagonal[:, 0])
        if (plan := objective.condensation(region)) is None:
            return objective
        plans.append(plan)
        if plan.rows <= min(rows / 3, max(_FEW_ENOUGH, rows / 100)):
            break
    best = min(plans, key=lambda plan: plan.rows)
    return objective.condensed(best) if best.rows <= rows / 2 and best.floor < np.inf else objective


def _box(objective: Objective, points: Array, room: Array) -> Bounds:
    low, high = points.min(axis=1), points.max(axis=1)
    room = room + 0.1 * (high - low) + 1e-6 * np.abs(high)
    low, high = np.clip([low - room, high + room], *objective.bounds)
    for k in objective.everything:  # Linear parameters are solved for from zero, or from the reference.
        if objective.linear_subset([k]):
            starts = 0, objective.reference[k]
            low[k], high[k] = min(low[k], *starts), max(high[k], *starts)
    return Bounds(low, high)


def points_across(objective: Objective, axes: list[Array], optimum: Array | None) -> Array:
    """At a coarse lattice of the cells, with rough values of the profiled parameters."""
    cells = mesh(lattice_of(axes, max(2, int(40 ** (1 / len(axes))))))
    points = objective.complete(cells, None if optimum is None else optimum[len(axes) :, None])
    if profiled := objective.everything[len(axes) :]:
        fitted = objective if objective.is_certified(points) else objective.sketch(_SAMPLE_ROWS)
        points = refit(fitted, points, profiled, iterations=20, tolerance=1e-6).points
    return points if optimum is None else np.column_stack([optimum, points])
