"""The stages that a problem needs, and what each will cost on one back end."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from lossmap.engine.model import Problem
from lossmap.schema.reply import Estimate
from lossmap.schema.runs import Descent
from lossmap.settings import Settings
from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import LimitError
from lossmap_kernels.solvers.descent import DEFAULT_TOLERANCE, default_steps, step_seconds
from lossmap_kernels.solvers.minima import CANDIDATES
from lossmap_kernels.solvers.search import search_seconds
from lossmap_kernels.surfaces.planner import choose_method
from lossmap_kernels.tiles import MIN_SECONDS, Method

_BEFORE_CONVERGING = 0.4
"""The share of its steps that a run with a tolerance is expected to take."""

_LAYERS_ALLOWED = 4
"""A result may hold this many values for each cell that the limit on cells allows."""


@dataclass(frozen=True)
class Plan:
    problem: Problem
    """With its objectives on the back end."""
    methods: tuple[Method, ...]
    runs: dict[str, Descent]
    """By the name of their stage, which is their place in the request."""
    stages: dict[str, float]
    """The seconds of each stage that is needed."""
    refits_by_steps: bool
    """Whether there are profiled parameters that cannot be solved for at once."""
    own_bytes: int

    @property
    def row_seconds(self) -> float:
        """Of the stages that pass over the rows."""
        if self.problem.parts.train.reads_rows:
            return sum(self.stages.values())
        return self.stages["surface"] + self.stages.get("polish", 0)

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
        return Estimate(cells=cells, method=self.methods[0].name, bytes=size, seconds=seconds)


def make_plan(problem: Problem, backend: str) -> Plan:
    parts, model, shape = problem.parts.map(lambda part: part.on(backend)), problem.model, problem.shape
    (train, test), request, threads = parts, model.request, get_backend(backend).threads
    free, profiled, cells = train.everything, train.everything[len(shape) :], prod(shape)
    swept = [train] if profiled else parts.by_prefix.values()
    methods = tuple(choose_method(part, shape, request.dtype) for part in swept)
    refits_by_steps = bool(profiled) and not train.is_solvable(profiled)

    def shared(seconds: float) -> float:
        return max(seconds / threads, min(seconds, MIN_SECONDS))

    stages, own_bytes = model.own_costs(parts)
    stages["surface"] = shared(sum(method.seconds for method in methods))
    if test and profiled:
        stages["surface"] += shared(test.step_seconds((), cells))
    rangeless = sum(values is None for values in problem.ranges) if model.is_fitted else 0
    if rangeless or refits_by_steps:
        stages["search"] = search_seconds(train, free) + 20 * rangeless * train.normal_seconds(free, 2)
    if rangeless or request.wants_optimum:
        candidates = 1 if train.is_convex(free) else min(CANDIDATES // 8, cells)
        stages["polish"] = 15 * shared(train.normal_seconds(free, candidates))
        stages["polish"] += 6 * problem.parts.train.factor_seconds(free, 1)
        stages["polish"] += 0 if train.kind.smooth else 0.08  # Its linear programs.
        if request.intervals:
            stages["polish"] += 10 * train.normal_seconds(free, 2 * (len(free) + len(request.derived)))
    if request.basins:
        step = shared(step_seconds(train, len(shape), request.basins.settings(), cells))
        stages["basins"] = _BEFORE_CONVERGING * request.basins.steps * step

    runs = request.descents()
    if request.descent is None and model.is_fitted:
        runs = {"descent[0]": Descent(steps=default_steps(train, shape), tolerance=DEFAULT_TOLERANCE)}
    for stage, run in runs.items():
        steps = run.steps * (_BEFORE_CONVERGING if run.tolerance else 1)
        stages[stage] = steps * step_seconds(train, len(shape), run.settings())
    return Plan(replace(problem, parts=parts), methods, runs, stages, refits_by_steps, own_bytes)
