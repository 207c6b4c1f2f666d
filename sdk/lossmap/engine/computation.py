"""The one pipeline: check, plan, lay out, search, sweep, descend, polish, explain."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from hashlib import sha256
from math import prod

import numpy as np

from lossmap.engine.devices import host_backend, plan_on
from lossmap.engine.explanation import explain
from lossmap.engine.findings import Survey, as_point, first_landscape
from lossmap.engine.milestones import kept_fit, progressing
from lossmap.engine.minima import add_basins, add_minima
from lossmap.engine.model import Problem, Sources
from lossmap.engine.paths import follow
from lossmap.engine.placing import is_better, place_grid, search_for_optimum
from lossmap.engine.plan import Plan, kernels_of, kind_of_stage, make_plan
from lossmap.engine.posing import pose
from lossmap.engine.sweeping import make_surface
from lossmap.engine.workspace import working_bytes
from lossmap.landscape import Landscape
from lossmap.schema.request import Request
from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.rehearsal import LATER, rehearse
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.objective import Parts
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.minima import find_minima
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.surfaces.basins import BasinSweep
from lossmap_kernels.surfaces.confirmation import confirm_lowest
from lossmap_kernels.surfaces.hollows import find_hollows
from lossmap_kernels.surfaces.planner import Planner
from lossmap_kernels.surfaces.surface import Surface
from lossmap_kernels.sweep import Execution, TileTask, run_sweep
from lossmap_kernels.threads import cores

_MOST_MOVES = 2
_LARGE_WORK = 1e6
"""Rows times cells."""
_MIDDLING = range(11, 256)
"""Numbers of parameters."""
_STARTING = 0.15
"""The share of a profile's time that goes to finding where its refits start."""
_HELD_CELLS = 1 << 20
"""A surface this small is held to find its hollows, even if it is not returned."""


class Computation:
    """A request that has been checked against its data and the limits, and has computed nothing yet.

    A job that resumes passes back the `backend` that was chosen for it.
    """

    def __init__(self, request: Request, sources: Sources, backend: str | None = None) -> None:
        problem, settings = pose(request, sources), sources.settings
        asked = settings.backend if request.backend == "auto" else request.backend
        plan, self.backend = None, "numpy" if sources.function else backend or asked
        if backend is None and self.backend == "auto" and not _is_past_numpy(problem):
            plan = make_plan(problem, "numpy")
            kernels = sum(map(kernels_of, {*map(kind_of_stage, plan.stages)}))
            self.backend = problem.parts.train.choose_backend(plan.row_seconds, kernels)
        self._rehearses = self.backend == LATER
        self.backend = "numpy" if self._rehearses else self.backend
        if plan is None or self.backend != "numpy":
            plan = plan_on(problem, self.backend, plan.planners if plan else None)
        self._plan = plan
        self.estimate, self.working_bytes = plan.estimate(settings), working_bytes(plan)

    def run(self, execution: Execution) -> Landscape:
        started, plan = time.perf_counter(), self._plan
        with np.errstate(all="ignore"), _blas_threads(plan.problem):
            given = plan.problem_of(next(iter(plan.stages)))  # A model's own stages come first.
            problem = given.model.lay_out(given, execution)
            land = _run(plan if problem is given else plan_on(problem, self.backend), execution)
        land.run.seconds = time.perf_counter() - started
        if self._rehearses:
            rehearse(self._on_compiled_code)
        return land

    def _on_compiled_code(self) -> None:
        with np.errstate(all="ignore"):
            _run(make_plan(self._plan.problem, host_backend(), self._plan.planners), Execution())


def _blas_threads(problem: Problem) -> AbstractContextManager[None]:
    """After a matrix of middling size, BLAS's own threads spin and take the cores from those of a sweep."""
    is_formula = problem.model.is_fitted and not problem.model.sources.function
    return one_blas_thread() if is_formula and problem.parts.train.moving in _MIDDLING else nullcontext()


def _is_past_numpy(problem: Problem) -> bool:
    """Whether a plan for NumPy would be wasted, with all that it would certify."""
    train = problem.parts.train
    return train.has_kernels and len(train.rows) * prod(problem.shape) > _LARGE_WORK


def _run(plan: Plan, execution: Execution) -> Landscape:
    problem, request = plan.problem, plan.problem.model.request
    searched = None
    if "search" in plan.stages:
        search = partial(search_for_optimum, plan.problem_of("search"))
        searched = kept_fit(execution, "search", plan.stages["search"], search)
    survey = _survey(plan, searched, execution)
    for _ in range(_MOST_MOVES if problem.rangeless else 0):
        assert searched is not None and survey.minima is not None
        if not is_better(survey.objective, problem.prior(), survey.minima, searched):
            break
        searched = survey.minima.of([0])  # The grid has turned up a better optimum, so it moves there.
        survey = _survey(plan, searched, execution)

    if request.basins:
        sweep = BasinSweep(plan.moved(survey.grid, "basins"), request.basins.settings())
        seconds = plan.stages["basins"]
        task = TileTask(sweep, sweep.tiling(seconds, execution.workers))
        add_basins(survey, run_sweep(_stage("basins", problem, survey.grid), task, execution, seconds).arrays)
    elif survey.minima:
        add_minima(survey, survey.minima)

    if problem.model.is_fitted:
        is_bare = not searched and survey.land.minima is None and not plan.runs
        explain(survey, wants_derivatives=not (is_bare and survey.objective.reads_rows))
    return survey.land


def _survey(plan: Plan, searched: Fit | None, execution: Execution) -> Survey:
    """The surface and the runs of descent, and the minima that they lead to."""
    problem, stages, request = plan.problem, plan.stages, plan.problem.model.request
    grid, scales, searched = place_grid(plan.problem_of("search"), searched)
    optimum = None if searched is None else searched.points[:, 0]
    name, starting = _stage("surface", problem, grid), _STARTING * stages["surface"] * plan.refits_by_steps
    with progressing(execution, starting):
        surface = make_surface(plan, plan.moved(grid, "surface"), optimum, execution, name)
    grid = surface.grid
    seconds_left = surface.prepare(execution, stages["surface"] - starting)
    task = TileTask(surface, surface.tiling(execution.workers), keep=request.surface)
    wants_hollows = "polish" in stages and not grid.objective.is_convex(grid.free)
    if wants_hollows and not request.surface and prod(grid.shape) <= _HELD_CELLS:
        task, name = replace(task, keep=True), f"{name}-held"
    swept = run_sweep(name, task, execution, seconds_left)
    confirm_lowest(surface, swept, execution)
    loss, kept = swept.arrays.get("loss"), swept.arrays if request.surface else {}
    land = first_landscape(problem, grid, scales, surface.name, swept.summary, kept)
    survey = Survey(land, problem, grid)

    for stage in plan.runs:
        follow(survey, plan, stage, execution)
    if "polish" not in stages:
        return survey
    prior, argmin = survey.prior, survey.point
    hollows = _hollows(surface, loss) if wants_hollows else []
    ends = [as_point(path) for path in land.descent if path.loss[-1] < land.argmin.loss]
    known = [*(searched.points.T if searched else ()), argmin, *filter(prior.bounds.hold, ends)]
    if prior.guess and not searched:
        known.append(np.array([prior.guess.get(k, value) for k, value in enumerate(argmin)]))
    grid, starts = plan.moved(grid, "polish"), np.column_stack(known)
    name = _stage(f"minima-{_digest([starts.ravel()])}", problem, grid)
    polish = partial(find_minima, grid, prior, starts, hollows)
    return Survey(land, problem, grid, kept_fit(execution, name, stages["polish"], polish))


def _hollows(surface: Surface, loss: Array | None) -> list[list[int]]:
    """A surface that is too large to hold has them looked for in every so-manyth cell."""
    if loss is not None:
        return find_hollows(loss)
    grid = surface.grid
    stride = max(2, int((prod(grid.shape) / _HELD_CELLS) ** (1 / len(grid.shape))))
    while prod(-(-size // stride) for size in grid.shape) > _HELD_CELLS:
        stride += 1
    coarse = replace(grid, axes=[values[::stride] for values in grid.axes])
    method = Planner(coarse.shape, coarse.axes, surface.dtype).method(surface.parts.train)
    sweep = Surface(coarse, Parts(surface.parts.train), surface.dtype, (method,))
    sweep.prepare(Execution(), 0)
    arrays = run_sweep("hollows", TileTask(sweep, sweep.tiling(cores())), Execution(), 0).arrays
    return [[stride * at for at in index] for index in find_hollows(arrays["loss"])]


def _stage(name: str, problem: Problem, grid: Grid) -> str:
    """The name of a sweep. A job that resumes must not take tiles from ranges that were chosen otherwise."""
    chosen = [grid.axes[k] for k in problem.rangeless]
    return f"{name}-{_digest(chosen)}" if chosen else name


def _digest(arrays: list[Array]) -> str:
    return sha256(np.concatenate(arrays).data).hexdigest()[:12]
