"""Making the sweep of a grid whose axes are known, with the shortcuts that suit it."""

from dataclasses import replace
from functools import partial
from math import prod

from lossmap.engine.milestones import kept_fit
from lossmap.engine.plan import Plan, make_planners, passes, refits_every_cell, surface_waits
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Objective, Parts
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.nearby import condensed_across, condensed_around, may_condense, points_across
from lossmap_kernels.solvers.profile import Kept, find_starts, profile_seconds
from lossmap_kernels.solvers.starts import Starts, softening_for
from lossmap_kernels.surfaces.knots import KnotWork
from lossmap_kernels.surfaces.planner import Planner
from lossmap_kernels.surfaces.polynomial_profile import polynomial_profile
from lossmap_kernels.surfaces.refitting import Refitting
from lossmap_kernels.surfaces.surface import Surface
from lossmap_kernels.surfaces.surrogate import interpolated, may_interpolate, outline
from lossmap_kernels.sweep import Execution


def make_surface(plan: Plan, grid: Grid, optimum: Array | None, execution: Execution, stage: str) -> Surface:
    problem, methods = plan.problem, plan.methods
    parts = _with_shortcuts(plan, grid, optimum, execution)
    train, starts = parts.train, None
    if surface_waits(problem):
        methods = tuple(map(Planner.method, make_planners(problem, grid.axes), parts.by_prefix.values()))
    else:  # A slice of a given grid is planned already, and only its runs take the shortcuts.
        parts = problem.parts
    if isinstance(refitting := methods[0], Refitting):
        assert optimum is not None
        if refitting.may_interpolate and (method := polynomial_profile(train, grid.axes, optimum)):
            starts, methods = method.starts, (method,)
        else:
            kept = partial(kept_fit, execution, f"{stage}-lattice", 0)
            starts = _starts(plan, train, grid.axes, optimum, kept)
            methods = (Refitting(grid.shape, profile_seconds(train, grid.shape), train, starts),)
    return Surface(Grid(train, grid.axes, starts), parts, problem.model.request.dtype, methods)


def _starts(plan: Plan, train: Objective, axes: list[Array], optimum: Array, kept: Kept) -> Starts:
    """Chosen ranges lie close around the optimum. In given ones, refits may wander far."""
    likeness = None if len(plan.problem.rangeless) == len(axes) else train.likeness(optimum)
    return replace(find_starts(likeness or train, axes, optimum, kept), likeness=likeness)


def _with_shortcuts(plan: Plan, grid: Grid, optimum: Array | None, execution: Execution) -> Parts:
    """The rows condensed across the grid, or a series for a profile whose rows do not condense."""
    train, test, count = grid.objective, plan.problem.parts.test, passes(plan.problem, plan.runs)
    if optimum is not None and refits_every_cell(train, grid.shape) and may_interpolate(train, count):
        real, at_optimum = plan.problem.parts.train, optimum[:, None]
        train = condensed_around(train, at_optimum, count) if real.is_condensable else train
        is_condensed = real.is_condensable and train.is_certified(at_optimum)
        if not is_condensed and (quick := _interpolated(plan, grid, optimum, execution)):
            return quick
    if not may_condense(train, count):
        return Parts(train, test)
    points = points_across(train, grid.axes, optimum)
    if test and surface_waits(plan.problem):
        test = condensed_across(test, points, prod(grid.shape))
    return Parts(condensed_across(train, points, count), test)


def _interpolated(plan: Plan, grid: Grid, optimum: Array, execution: Execution) -> Parts | None:
    (train, test), cells = plan.problem.parts, prod(grid.shape)
    softening = softening_for(train, grid.axes, optimum)
    width = softening.width if softening else 0
    points = outline(train.softened(width), grid.axes, optimum)

    def around_outline(objective: Objective, stage: str, uses: float) -> Objective | None:
        return interpolated(objective, points, grid.profiled, width, uses, KnotWork(execution, stage, pace=0))

    if (quick := around_outline(train, "knots", passes(plan.problem, plan.runs))) is None:
        return None
    if test and may_interpolate(test, cells):
        test = around_outline(test, "test_knots", cells) or test
    return Parts(quick, test)
