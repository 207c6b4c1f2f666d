"""The stages that a problem needs, and what each will cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isqrt, prod

import numpy as np

from lossmap.engine.model import Problem
from lossmap.schema.reply import Estimate
from lossmap.schema.runs import Descent
from lossmap.settings import Settings
from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import LimitError
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.rows import scattered
from lossmap_kernels.solvers.descent import DEFAULT_TOLERANCE, default_steps, step_seconds
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.minima import CANDIDATES
from lossmap_kernels.solvers.nearby import may_condense
from lossmap_kernels.solvers.search import PASSES, search_seconds
from lossmap_kernels.surfaces.planner import Planner
from lossmap_kernels.surfaces.surrogate import likely_seconds
from lossmap_kernels.tiles import MIN_SECONDS, Method

_BEFORE_CONVERGING = 0.4
"""The share of its steps that a run with a tolerance is expected to take."""

_CONDENSED_ROWS = 250
_RESTLESS = 25
"""Times the root of the rows: about how many cross a kink within a chosen grid."""
_CONDENSING_SECONDS, _SEARCH_SECONDS = 8e-8, 1e-6
"""For each real row: to condense it, and what a search does with it besides."""

_KERNELS = {"search": 7, "polish": 5, "descent": 3, "basins": 4}

_LAYERS_ALLOWED = 4
"""A result may hold this many values for each cell that the limit on cells allows."""


@dataclass(frozen=True)
class Plan:
    problem: Problem
    """With its objectives on the back end."""
    planners: list[Planner]
    methods: tuple[Method, ...]
    runs: dict[str, Descent]
    """By the name of their stage, which is their place in the request."""
    stages: dict[str, float]
    """The seconds of each stage that is needed."""
    refits_by_steps: bool
    """Whether there are profiled parameters that cannot be solved for at once."""
    own_bytes: int
    method: str
    """The surface's. Where that waits for a search, it is the likely one."""
    shrinkage: float
    """How many times fewer rows the shortcut is worth that its fits are expected to take."""
    elsewhere: Mapping[str, Problem] = field(default_factory=dict)
    """For the stages that run on another back end than the surface."""

    def problem_of(self, stage: str) -> Problem:
        return self.elsewhere.get(stage, self.problem)

    def moved(self, grid: Grid, stage: str) -> Grid:
        """The grid on a stage's back end."""
        if not self.elsewhere:
            return grid
        return replace(grid, objective=grid.objective.on(self.problem_of(stage).parts.train.backend))

    @property
    def row_seconds(self) -> float:
        """Of the work that a faster back end would cut. It does not count on a shortcut for fits."""
        train, stages = self.problem.parts.train, dict(self.stages)
        surface = stages.pop("surface") * sum(method.kernel_seconds for method in self.methods)
        surface /= sum(method.seconds for method in self.methods) or 1
        rest = sum(stages.values()) if train.reads_rows else stages.get("polish", 0)
        return surface + self.shrinkage * rest

    def estimate(self, settings: Settings) -> Estimate:
        problem, request = self.problem, self.problem.model.request
        scores, cells = len(problem.parts.score_names), prod(problem.shape)
        others = len(problem.model.roles.profiled) + (2 + problem.parts.train.moving if request.basins else 0)
        if request.surface and cells * (scores + others) > _LAYERS_ALLOWED * settings.max_cells:
            raise LimitError(
                f"grid: {cells:,} cells with {scores + others:,} values each are over the limit of "
                f"{_LAYERS_ALLOWED * settings.max_cells:,} values ({_LAYERS_ALLOWED} × LOSSMAP_MAX_CELLS). "
                "Use fewer points."
            )
        surfaces = request.surface * cells * (scores * np.dtype(request.dtype).itemsize + 8 * others)
        size = surfaces + 8 * sum(problem.shape) + self.own_bytes
        seconds = sum(self.stages.values())
        return Estimate(cells=cells, method=self.method, bytes=size, seconds=seconds)


def kind_of_stage(stage: str) -> str:
    return stage.partition("[")[0]


def kernels_of(stage: str) -> int:
    """How many it compiles, with those of its solver's steps."""
    return _KERNELS.get(kind_of_stage(stage), 1)


def surface_waits(problem: Problem) -> bool:
    """Whether nothing can be certified before there are ranges, or values of the profiled parameters."""
    return bool(problem.model.roles.profiled or problem.rangeless)


def passes(problem: Problem, runs: dict[str, Descent]) -> float:
    """About at how many points the loss is taken, but for a slice's cells, which have their own methods."""
    request, cells = problem.model.request, prod(problem.shape)
    points = sum(run.steps for run in runs.values() if not run.batch_size)
    if request.basins and not request.basins.batch_size:
        points += cells * request.basins.steps
    if request.wants_optimum or problem.rangeless:
        points += PASSES
    return 4 * (points + cells) if problem.model.roles.profiled else points


def make_planners(problem: Problem, axes: Sequence[Array | None]) -> list[Planner]:
    """For the training rows and, unless parameters are profiled, for any test rows."""
    request, known = problem.model.request, [values for values in axes if values is not None]
    count = 1 if problem.model.roles.profiled else len(problem.parts.by_prefix)
    settings = known if len(known) == len(axes) else None, request.dtype, request.method == "direct"
    return [Planner(problem.shape, *settings) for _ in range(count)]


def make_plan(problem: Problem, backend: str, planners: list[Planner] | None = None) -> Plan:
    planners = planners or make_planners(problem, problem.ranges)
    parts, model = problem.parts.map(lambda part: part.on(backend)), problem.model
    real, runs = parts.train, model.request.descents()
    if model.request.descent is None and model.is_fitted:
        runs = {"descent[0]": Descent(steps=default_steps(real, problem.shape), tolerance=DEFAULT_TOLERANCE)}
    methods = tuple(map(Planner.method, planners, parts.by_prefix.values()))
    profiled = real.everything[len(problem.shape) :]
    refits_by_steps = bool(profiled) and not real.is_solvable(profiled)

    # Where fits should take a shortcut, a sample of the rows stands in for what will be left of them.
    expected, surface = parts, sum(method.seconds for method in methods)
    shortcut, preparing = _likely_shortcut(problem, real, passes(problem, runs))
    if shortcut:
        left = _CONDENSED_ROWS * real.calls if real.kind.smooth else _RESTLESS * isqrt(len(real.rows))
        expected = parts.map(lambda part: part.over(scattered(len(part.rows), left)))
        if surface_waits(problem):
            surface = len(methods) * planners[0].method(expected.train).seconds

    stages, own_bytes = model.own_costs(parts)
    stages["surface"] = _shared(surface + preparing, backend)
    if expected.test and profiled:
        stages["surface"] += _shared(expected.test.step_seconds((), prod(problem.shape)), backend)
    stages |= _fitting_costs(problem, expected.train, backend, runs, refits_by_steps)
    if shortcut and "search" in stages:
        stages["search"] += _SEARCH_SECONDS * len(real.rows)
    shrinkage, problem = len(real.rows) / len(expected.train.rows), replace(problem, parts=parts)
    method = shortcut if shortcut and surface_waits(problem) else methods[0].name
    return Plan(problem, planners, methods, runs, stages, refits_by_steps, own_bytes, method, shrinkage)


def _likely_shortcut(problem: Problem, train: Objective, count: float) -> tuple[str | None, float]:
    """The one that its fits should take, and the seconds of making it."""
    if may_condense(train, count) and train.is_condensable:
        return "condensed", _CONDENSING_SECONDS * len(train.rows)
    is_tight = len(problem.rangeless) == len(problem.shape) and refits_every_cell(train, problem.shape)
    if is_tight and (seconds := likely_seconds(train, count)):
        return "interpolated", seconds
    return None, 0


def refits_every_cell(train: Objective, shape: tuple[int, ...]) -> bool:
    """Whether a profile passes over the rows for each cell, and not once for a whole line of them."""
    swept, profiled = train.everything[: len(shape)], train.everything[len(shape) :]
    return bool(profiled) and not (train.is_solvable(profiled) and train.linear_subset(swept, profiled))


def _shared(seconds: float, backend: str) -> float:
    """Of work that the back end's threads share."""
    return max(seconds / get_backend(backend).threads, min(seconds, MIN_SECONDS))


def _fitting_costs(
    problem: Problem, train: Objective, backend: str, runs: dict[str, Descent], refits_by_steps: bool
) -> dict[str, float]:
    request, axes, cells = problem.model.request, len(problem.shape), prod(problem.shape)
    free, stages = train.everything, {}
    rangeless = len(problem.rangeless) if problem.model.is_fitted else 0
    if rangeless or refits_by_steps:
        stages["search"] = search_seconds(train, free) + 20 * rangeless * train.normal_seconds(free, 2)
    if rangeless or request.wants_optimum:
        candidates = 1 if train.is_convex(free) else min(CANDIDATES // 8, cells)
        stages["polish"] = 15 * _shared(train.normal_seconds(free, candidates), backend)
        stages["polish"] += 6 * problem.parts.train.factor_seconds(free, 1)
        stages["polish"] += 0 if train.kind.smooth else 0.08  # Its linear programs.
        if request.intervals:
            stages["polish"] += 10 * train.normal_seconds(free, 2 * (len(free) + len(request.derived)))
    if request.basins:
        step = _shared(step_seconds(train, axes, request.basins.settings(), cells), backend)
        stages["basins"] = _BEFORE_CONVERGING * request.basins.steps * step
    for stage, run in runs.items():
        steps = run.steps * (_BEFORE_CONVERGING if run.tolerance else 1)
        stages[stage] = steps * step_seconds(train, axes, run.settings())
    return stages
