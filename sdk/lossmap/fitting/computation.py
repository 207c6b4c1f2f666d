"""A formula's request, checked and planned, and its run: search, sweep, polish, descend, explain."""

import time
from math import prod

import numpy as np

from lossmap.findings import grid_notes, read_argmins
from lossmap.fitting import compiling
from lossmap.fitting.budget import budget
from lossmap.fitting.diagnosis import diagnose
from lossmap.fitting.optimum import describe_optimum, find_minima, list_minima
from lossmap.fitting.paths import check_runs, follow, run_settings
from lossmap.fitting.problem import pose
from lossmap.fitting.ranges import bounds_of, choose_ranges
from lossmap.fitting.scene import Scene
from lossmap.landscape import Landscape
from lossmap.schema.reply import BasinMap, Estimate, Note, Run
from lossmap.schema.request import Request
from lossmap.settings import Settings
from lossmap.tables import Table
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LimitError, listing
from lossmap_kernels.fitting.minima import BasinSweep, settle_ends
from lossmap_kernels.fitting.refit import Fit, join
from lossmap_kernels.fitting.search import search
from lossmap_kernels.objective import Quadratic
from lossmap_kernels.surfaces.planner import Surface
from lossmap_kernels.surfaces.profile import find_starts
from lossmap_kernels.sweep import Execution, Summary, TileTask, run_sweep

_MOST_COMPILED = 24
"""With more moving parameters the work is matrix products, which compiling would not speed up."""

_LAYERS_ALLOWED = 4
"""A result may hold this many values for each cell that the limit on cells allows."""


class FormulaComputation:
    def __init__(self, request: Request, table: Table, settings: Settings, backend: str | None) -> None:
        self._request = request
        self._problem = problem = pose(request, table, settings)
        check_runs(request, problem, settings)
        if problem.roles.profiled and not problem.train.kind.smooth:
            raise InputError(
                f"profile: {problem.summary.loss} has kinks, so {listing(problem.roles.profiled)} cannot be "
                "refitted at every cell. Put each in grid or fixed, or use huber."
            )
        self.backend = backend or (settings.backend if request.backend == "auto" else request.backend)
        undecided = backend is None and self.backend == "auto"
        self._budget = budget(request, problem, "numpy" if undecided else self.backend)
        self._numpy_seconds = self._compilable_seconds() if undecided else 0
        if undecided:
            if compiling.repays(problem.train.loss.term, self._numpy_seconds, len(self._budget.seconds)):
                self._budget = budget(request, problem, "auto")
            else:
                self.backend = "numpy"
        cells, method = prod(problem.shape), self._budget.plans[0].method
        self.estimate = Estimate(
            cells=cells, method=method, bytes=self._bytes(settings), seconds=self._budget.total
        )

    def _compilable_seconds(self) -> float:
        """What NumPy would spend on work that a compiled back end does faster."""
        plan = self._budget
        if plan.train.moving > _MOST_COMPILED:
            return 0
        if isinstance(plan.train, Quadratic):  # Its other stages never touch the rows.
            return plan.seconds["surface"] + plan.seconds.get("polish", 0)
        return plan.total

    def _bytes(self, settings: Settings) -> int:
        problem, request = self._problem, self._request
        scores = (2 if problem.test else 1) * (1 if problem.train.loss.hit is None else 2)
        others = len(problem.roles.profiled) + (2 + problem.train.moving if request.basins else 0)
        cells = prod(problem.shape) * request.surface
        if cells * (scores + others) > _LAYERS_ALLOWED * settings.max_cells:
            raise LimitError(
                f"grid: {cells:,} cells with {scores + others:,} values each are over the limit of "
                f"{_LAYERS_ALLOWED * settings.max_cells:,} values ({_LAYERS_ALLOWED} × LOSSMAP_MAX_CELLS). "
                "Use fewer points."
            )
        return cells * (scores * np.dtype(request.dtype).itemsize + 8 * others) + 8 * sum(problem.shape)

    def run(self, execution: Execution) -> Landscape:
        started, stages = time.perf_counter(), self._budget.seconds
        compiling.charge(self._problem.train.loss.term, self._numpy_seconds)
        with np.errstate(all="ignore"):
            surface, searched = self._surface(execution)
            for objective in filter(None, (surface.train, surface.test)):
                objective.prepare()
            tiling = surface.tiling(execution.workers)
            task = TileTask(surface, tiling, keep=self._request.surface, find_hollows="polish" in stages)
            summary, arrays = run_sweep("surface", task, execution, stages["surface"])
            land = self._landscape(surface, summary, arrays)
            scene = Scene(self._problem, surface, np.array(list(land.argmin.params.values())))
            self._add_minima(land, scene, summary, searched, execution)
            for number, run in enumerate(self._budget.runs):
                path, notes = follow(scene, run, number)
                land.descent.append(path)
                land.notes += notes
                execution.advance(stages[f"descent[{number}]"])
            # A bare surface pays for no derivatives.
            if len(stages) > 1 or isinstance(surface.train, Quadratic):
                land.notes += diagnose(scene, land.optimum, bool(land.descent or land.basins))
        land.run.seconds = time.perf_counter() - started
        return land

    def _surface(self, execution: Execution) -> tuple[Surface, Array | None]:
        """The sweep, and the optimum where its ranges or its refits had to start from that."""
        problem, plan, request = self._problem, self._budget, self._request
        axes, searched, starts = [values for values in problem.ranges if values is not None], None, None
        if "search" in plan.seconds:
            bounds, free = bounds_of(plan.train, problem.ranges)
            guess = {problem.roles.moving.index(name): value for name, value in request.guess.items()}
            if (searched := search(plan.train, free, bounds, guess)) is None:
                raise InputError(
                    "guess: the search found no parameters at which the loss is finite. Check that the model "
                    "is defined for every row, and give a guess or ranges."
                )
            if len(axes) < len(problem.shape):
                axes = choose_ranges(problem, plan.train, searched, free)
            if problem.roles.profiled and plan.plans[0].method == "direct":
                starts = find_starts(plan.train, axes, searched)
            execution.advance(plan.seconds["search"])
        return Surface(plan.train, plan.test, axes, request.dtype, plan.plans, starts), searched

    def _landscape(self, surface: Surface, summary: Summary, arrays: dict[str, Array]) -> Landscape:
        problem, roles = self._problem, self._problem.roles
        axes = {axis.name: values for axis, values in zip(roles.axes, surface.axes, strict=True)}
        scales = {axis.name: axis.scale for axis in roles.axes}
        argmin, test_argmin = read_argmins(summary, axes, roles.profiled)
        notes = [*problem.notes, *grid_notes(summary, axes, scales, argmin)]
        if count := summary["counts"].get("unconverged"):
            message = (
                f"The refit of {listing(roles.profiled)} did not converge in {count:,} of "
                f"{self.estimate.cells:,} cells, whose loss may be too high. Often a parameter runs off to "
                "infinity there."
            )
            notes.append(Note(code="not_converged", message=message))
        profiled = {name: arrays.pop(f"profiled_{k}") for k, name in enumerate(roles.profiled) if arrays}
        run = Run(
            backend=summary["backend"],
            method=self.estimate.method,
            dtype=surface.dtype,
            rows=surface.train.rows,
            test_rows=surface.test and surface.test.rows,
            cells=self.estimate.cells,
            seconds=0,
        )
        return Landscape(
            axes=axes,
            scales=scales,
            kind="profile" if roles.profiled else "slice" if roles.fixed else "surface",
            model=problem.summary,
            **arrays,
            profiled=profiled or None,
            argmin=argmin,
            test_argmin=test_argmin,
            descent=[],
            notes=notes,
            run=run,
        )

    def _add_minima(
        self, land: Landscape, scene: Scene, summary: Summary, searched: Array | None, execution: Execution
    ) -> None:
        stages, fits = self._budget.seconds, []
        if "polish" in stages:
            fits.append(find_minima(scene, summary["hollows"], searched))
            land.optimum, land.confidence, notes = describe_optimum(
                scene, fits[0].points[:, 0], fits[0].loss[0]
            )
            land.notes += notes
            execution.advance(stages["polish"])
        if "basins" in stages:
            ends, places, steps = self._run_basins(scene, execution)
            land.minima, numbers = list_minima(scene, join(*fits, ends))
            numbers = np.append(numbers[len(numbers) - len(ends.loss) :], -1)
            land.basins = BasinMap(index=numbers[places].reshape(steps.shape), steps=steps)
            if count := np.count_nonzero(land.basins.index < 0):
                message = (
                    f"The runs from {count:,} of {steps.size:,} cells did not converge, and have the "
                    "index −1. Give basins more steps, another rate or a looser tolerance."
                )
                land.notes.append(Note(code="not_converged", message=message))
        elif fits:
            land.minima = list_minima(scene, fits[0])[0]

    def _run_basins(self, scene: Scene, execution: Execution) -> tuple[Fit, Array, Array]:
        assert self._request.basins is not None
        surface, seconds = scene.surface, self._budget.seconds["basins"]
        sweep = BasinSweep(
            surface.train, surface.axes, scene.spans, run_settings(self._request.basins), surface.starts
        )
        _, arrays = run_sweep(
            "basins", TileTask(sweep, sweep.tiling(seconds, execution.workers)), execution, seconds
        )
        steps = arrays.pop("steps")
        ends = np.array([end.ravel() for end in arrays.values()])
        return *settle_ends(surface.train, ends, scene.spans), steps
