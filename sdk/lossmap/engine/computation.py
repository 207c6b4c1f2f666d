"""The one pipeline: check, plan, lay out, search, sweep, polish, descend, explain."""

import time

import numpy as np

from lossmap.engine.checks import pose
from lossmap.engine.diagnosis import diagnose
from lossmap.engine.findings import first_landscape
from lossmap.engine.model import Sources
from lossmap.engine.optimum import add_basins, add_optimum, list_minima
from lossmap.engine.paths import follow
from lossmap.engine.plan import Plan, make_plan
from lossmap.landscape import Landscape
from lossmap.schema.request import Request
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective import Bounds
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.minima import find_minima
from lossmap_kernels.solvers.profile import find_starts
from lossmap_kernels.solvers.ranges import half_widths, values_around
from lossmap_kernels.solvers.search import search
from lossmap_kernels.surfaces.basins import BasinSweep
from lossmap_kernels.surfaces.surface import Surface
from lossmap_kernels.sweep import Execution, TileTask, run_sweep


class Computation:
    """A request that has been checked against its data and the limits, and has computed nothing yet.

    A job that resumes passes back the `backend` that was chosen for it.
    """

    def __init__(self, request: Request, sources: Sources, backend: str | None = None) -> None:
        problem, settings = pose(request, sources), sources.settings
        self.backend = backend or (settings.backend if request.backend == "auto" else request.backend)
        plan = None
        if backend is None and self.backend == "auto":
            plan = make_plan(problem, "numpy")
            self.backend = problem.parts.train.choose_backend(plan.row_seconds, len(plan.stages))
        self._plan = plan if plan and self.backend == "numpy" else make_plan(problem, self.backend)
        self.estimate = self._plan.estimate(settings)

    def run(self, execution: Execution) -> Landscape:
        started, plan = time.perf_counter(), self._plan
        with np.errstate(all="ignore"):
            problem = plan.problem.model.lay_out(plan.problem, execution)
            land = _run(plan if problem is plan.problem else make_plan(problem, self.backend), execution)
        land.run.seconds = time.perf_counter() - started
        return land


def _run(plan: Plan, execution: Execution) -> Landscape:
    problem, stages, request = plan.problem, plan.stages, plan.problem.model.request
    grid, searched = _find_grid(plan, execution)
    for objective in problem.parts.by_prefix.values():
        objective.prepare()
    surface = Surface(grid, problem.parts, request.dtype, plan.methods)
    task = TileTask(surface, surface.tiling(execution.workers), request.surface, "polish" in stages)
    summary, arrays = run_sweep("surface", task, execution, stages["surface"])
    land = first_landscape(problem, grid, plan.methods[0].name, summary, arrays)
    argmin, minima = np.array(list(land.argmin.params.values())), []

    if "polish" in stages:
        minima.append(find_minima(grid, argmin, [index for _, index in summary["hollows"]], searched))
        add_optimum(land, problem, grid, minima[0])
        execution.advance(stages["polish"])
    if request.basins:
        sweep = BasinSweep(grid, request.basins.settings())
        task = TileTask(sweep, sweep.tiling(stages["basins"], execution.workers))
        add_basins(land, problem, grid, minima, run_sweep("basins", task, execution, stages["basins"])[1])
    elif minima:
        land.minima = list_minima(problem, grid, minima[0])[0]

    for stage, run in plan.runs.items():
        path, notes = follow(problem, grid, argmin, run, stage)
        land.descent.append(path)
        land.notes += notes
        execution.advance(stages[stage])

    wants_derivatives = searched is not None or land.minima is not None or bool(plan.runs)
    if wants_derivatives or not grid.objective.reads_rows:  # A bare surface pays for none.
        land.notes += diagnose(problem, grid, argmin, land.optimum, bool(land.descent or land.basins))
    return land


def _find_grid(plan: Plan, execution: Execution) -> tuple[Grid, Array | None]:
    """The grid, and the optimum where its ranges or its refits had to start from that."""
    problem, objective, roles = plan.problem, plan.problem.parts.train, plan.problem.model.roles
    axes = {k: values for k, values in enumerate(problem.ranges) if values is not None}
    if "search" not in plan.stages:
        return Grid(objective, list(axes.values())), None
    bounds = Bounds.of(objective.moving, problem.ranges)
    guess = {roles.moving.index(name): value for name, value in problem.model.request.guess.items()}
    if (searched := search(objective, bounds.free, bounds, guess)) is None:
        raise InputError(
            "guess: the search found no parameters at which the loss is finite. Check that the model is "
            "defined for every row, and give a guess or ranges."
        )
    wanted = [k for k in range(len(roles.axes)) if k not in axes]
    halves = half_widths(objective, searched, bounds.free, len(roles.axes), wanted)
    for k, half in zip(wanted, halves, strict=False):
        axis = roles.axes[k]
        axes[k] = values_around(searched[k], half, problem.shape[k], axis.scale == "log")
        if not np.isfinite(axes[k]).all():
            raise InputError(
                f"grid: no {axis.scale} axis fits around the best {axis.name!r}, {searched[k]:g}. Give its "
                "range."
            )
    values = [axes[k] for k in sorted(axes)]
    starts = find_starts(objective, values, searched) if plan.refits_by_steps else None
    execution.advance(plan.stages["search"])
    return Grid(objective, values, starts), searched
