"""Placing a grid: around the optimum of a global search, where the request gives no range."""

import numpy as np

from lossmap.engine.model import Problem
from lossmap.engine.undefined import why_not_finite
from lossmap_kernels.arrays import nudged
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.grouped import GroupedPrior
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import judged
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.groups import search_groups
from lossmap_kernels.solvers.nearby import condensed_around
from lossmap_kernels.solvers.polish import polish
from lossmap_kernels.solvers.ranges import find_ranges, ranges_around
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.solvers.search import PASSES, search


def search_for_optimum(problem: Problem) -> Fit:
    objective, prior = problem.parts.train, problem.prior()
    if isinstance(prior, GroupedPrior) and not objective.is_convex(prior.free):
        found = search_groups(objective, prior)
    else:
        found = search(objective, prior)
    if found is None:
        why = why_not_finite(problem, "Check that it is defined for every row, and give a guess or ranges.")
        raise InputError(f"guess: the search found no parameters at which the loss is finite. {why}")
    return found


def is_better(objective: Objective, prior: Prior, fit: Fit, than: Fit) -> bool:
    """Whether one fit's first point is lower than another's by more than any finishing touch."""
    least, most = judged(objective, prior, np.column_stack([fit.points[:, 0], than.points[:, 0]]))
    return bool(most[0] < nudged(least[1], -0.01 / len(objective.rows)))


def place_grid(problem: Problem, searched: Fit | None) -> tuple[Grid, list[str], Fit | None]:
    """The grid and its axes' scales, and the search's fits with the first polished."""
    objective, given = problem.parts.train, problem.model.roles.axes
    axes = {k: values for k, values in enumerate(problem.ranges) if values is not None}
    scales: list[str] = [axis.scale for axis in given]
    if searched is None:
        return Grid(objective, list(axes.values())), scales, None
    prior, wanted = problem.prior(), problem.rangeless
    searched.points[:, 0] = optimum = polish(objective, searched.points[:, 0], prior.free, prior.bounds)
    if problem.model.request.objective is not None:
        ranges = ranges_around(searched.points, wanted)
    elif wanted:
        objective = condensed_around(objective, optimum[:, None], PASSES)
        ranges = find_ranges(objective, optimum, prior.free, len(given), wanted)
    for place, k in enumerate(wanted):
        may_choose = "scale" not in given[k].model_fields_set and not objective.is_convex(prior.free)
        if may_choose and ranges[place].suits_log:
            scales[k] = "log"
        axes[k] = ranges[place].values(
            problem.shape[k], scales[k] == "log", *problem.model.roles.ends(given[k].name)
        )
        if not np.isfinite(axes[k]).all():
            raise InputError(
                f"grid: no {scales[k]} axis fits around the best {given[k].name!r}, {optimum[k]:g}. Give its "
                "range."
            )
    return Grid(objective, [axes[k] for k in sorted(axes)]), scales, searched
