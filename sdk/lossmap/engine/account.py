"""The rest of a fit's account: its statistics, derived quantities and profile intervals."""

import numpy as np

from lossmap.engine.findings import as_point
from lossmap.engine.model import Problem
from lossmap.engine.optimum import obstacle_to_regions, or_none
from lossmap.schema.reply import Derived, Optimum, Statistics
from lossmap_kernels.arrays import Array
from lossmap_kernels.solvers.ends import Estimand, Level
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.statistics import statistics
from lossmap_kernels.solvers.uncertainty import noise

_USUAL_LEVEL = 0.95


def add_account(optimum: Optimum, problem: Problem, grid: Grid) -> None:
    request, point = problem.model.request, as_point(optimum)
    if request.objective is None:
        found = statistics(grid.objective.by_rows(), point, len(grid.free))
        optimum.statistics = Statistics(**found)
    if problem.derived:
        optimum.derived = {
            name: _derived(*each(point[:, None]), optimum) for name, each in problem.derived.items()
        }


def _derived(value: Array, gradient: Array, optimum: Optimum) -> Derived:
    if optimum.covariance is None or not np.isfinite(value[0]):
        return Derived(value=or_none(value[0]))
    variance = gradient[:, 0] @ optimum.covariance @ gradient[:, 0]
    return Derived(value=value[0], stderr=or_none(np.sqrt(np.maximum(variance, 0))))


def add_intervals(optimum: Optimum, problem: Problem, grid: Grid) -> None:
    point = as_point(optimum)
    objective, prior, asked = grid.objective, problem.prior(grid.free), problem.model.request.intervals
    if obstacle_to_regions(problem, grid, prior, point):
        return
    optimum.interval_level = _USUAL_LEVEL if asked is True else asked
    spread = noise(objective, optimum.loss, len(grid.free))
    level = Level(objective, point, optimum.loss, grid.free, spread.rise(1, 1 - optimum.interval_level))
    quantities: dict[str, Estimand] = {problem.model.roles.moving[k]: k for k in grid.free}
    quantities |= problem.derived
    covariance = None if optimum.covariance is None else optimum.covariance / spread.unit
    ends = level.ends([*quantities.values()], covariance, is_smooth=not prior.thresholds)
    optimum.intervals = {
        name: (or_none(low), or_none(high)) for name, (low, high) in zip(quantities, ends, strict=True)
    }
