"""Making the sweep of a grid whose axes are known, with the shortcuts that suit it."""

from functools import partial
from math import prod

from lossmap.engine.milestones import kept_fit
from lossmap.engine.plan import Plan, make_planners, passes, refits_every_cell
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Objective, Parts
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.nearby import condensed_across, condensed_around, may_condense, points_across
from lossmap_kernels.solvers.profile import find_starts, profile_seconds
from lossmap_kernels.surfaces.knots import KnotWork
from lossmap_kernels.surfaces.planner import Planner
from lossmap_kernels.surfaces.polynomial_profile import polynomial_profile
from lossmap_kernels.surfaces.refitting import Refitting
from lossmap_kernels.surfaces.surface import Surface
from lossmap_kernels.surfaces.surrogate import interpolated, may_interpolate, outline
from lossmap_kernels.sweep import Execution


def make_surface(plan: Plan, grid: Grid, optimum: Array | None, execution: Execution, stage: str) -> Surface:
    problem, methods, count = plan.problem, plan.methods, passes(plan.problem, plan.runs)
    parts, train = problem.parts, grid.objective
    is_placed = any(values is None for values in problem.ranges)
    if optimum is not None and (quick := _interpolated(plan, grid, optimum, execution)):
        parts, train = quick, quick.train
    elif may_condense(train, count):
        points = points_across(train, grid.axes, optimum)
        train = condensed_across(train, points, count)
        if grid.profiled or is_placed:  # A slice of a given grid is planned already.
            parts = Parts(train, parts.test and condensed_across(parts.test, points, prod(grid.shape)))
    if parts is not problem.parts or is_placed:
        methods = tuple(map(Planner.method, make_planners(problem, grid.axes), parts.by_prefix.values()))
    starts = None
    if isinstance(refitting := methods[0], Refitting):
        assert optimum is not None
        if refitting.may_interpolate and (method := polynomial_profile(train, grid.axes, optimum)):
            starts, methods = method.starts, (method,)
        else:
            starts = find_starts(
                train, grid.axes, optimum, partial(kept_fit, execution, f"{stage}-lattice", 0)
            )
            methods = (Refitting(grid.shape, profile_seconds(train, grid.shape), train, starts),)
    return Surface(Grid(train, grid.axes, starts), parts, problem.model.request.dtype, methods)


def _interpolated(plan: Plan, grid: Grid, optimum: Array, execution: Execution) -> Parts | None:
    """For a profile of rows that do not condense around the optimum."""
    (train, test), count = plan.problem.parts, passes(plan.problem, plan.runs)
    if not (refits_every_cell(train, grid.shape) and may_interpolate(train, count)):
        return None
    at_optimum = optimum[:, None]
    if train.is_condensable and condensed_around(grid.objective, at_optimum, count).is_certified(at_optimum):
        return None
    points = outline(train, grid.axes, optimum)

    def around_outline(objective: Objective, stage: str, uses: float) -> Objective | None:
        return interpolated(objective, points, grid.profiled, uses, KnotWork(execution, stage, pace=0))

    if (quick := around_outline(train, "knots", count)) is None:
        return None
    if test and may_interpolate(test, cells := prod(grid.shape)):
        test = around_outline(test, "test_knots", cells) or test
    return Parts(quick, test)
