"""The last stage: the optimum, how sure it is, and the notes on it."""

from dataclasses import replace

from lossmap.engine import doubts
from lossmap.engine.account import add_account, add_intervals
from lossmap.engine.diagnosis import diagnose
from lossmap.engine.findings import as_point
from lossmap.engine.model import Problem
from lossmap.engine.optimum import add_optimum, add_uncertainty
from lossmap.engine.placing import search_for_optimum
from lossmap.landscape import Landscape
from lossmap.schema.reply import Minimum
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.misfit import PLAIN_STRUCTURE, misfit
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.refit import Fit, refit
from lossmap_kernels.solvers.runaway import Runaway, find_runaway
from lossmap_kernels.solvers.search import search_seconds
from lossmap_kernels.solvers.uncertainty import has_likelihood

_MOST_SEARCH_SECONDS = 1
"""By its estimate. No request's own estimate allows for a search beyond its ranges."""


def explain(
    land: Landscape, problem: Problem, grid: Grid, minima: Fit | None, wants_derivatives: bool
) -> None:
    on_edge = any(note.code == "minimum_on_edge" for note in land.notes)
    classifies = land.argmin.accuracy is not None and (wants_derivatives or land.argmin.accuracy == 1)
    if minima:
        add_optimum(land, problem, grid, minima)
    is_open, is_ruled_out = on_edge or bool(grid.profiled), False
    if (minima or (is_open and classifies)) and (runaway := _runaway(land, problem, grid)):
        # No range would be wide enough.
        land.notes = [note for note in land.notes if note.code != "minimum_on_edge"]
        land.notes.append(doubts.no_optimum(problem, runaway))
        land.minima = land.minima and land.minima[: None if land.basins else 1]
    else:
        is_ruled_out = _add_certainty(land, problem, grid, minima)
        if wants_derivatives:
            land.notes += diagnose(land, problem, grid)
    if land.optimum:
        add_account(land.optimum, problem, grid)
        if problem.model.request.intervals and not is_ruled_out:
            add_intervals(land.optimum, problem, grid)
        land.notes += doubts.not_normalised(land, problem)


def _add_certainty(land: Landscape, problem: Problem, grid: Grid, minima: Fit | None) -> bool:
    """The errors, and the doubts about them. Returns whether a lower point rules the optimum out."""
    poor_fit = list(doubts.poor_fit(land, problem, grid)) if minima else []
    lower = doubts.lower_elsewhere(land, grid)
    if minima and not lower and _may_be_side_valley(land, problem, grid, bool(poor_fit)):
        lower = _search_beyond(land, problem, grid)
    is_ruled_out = bool(lower and land.optimum and doubts.rules_out(lower, land.optimum, grid))
    if minima and not is_ruled_out:
        prior = problem.prior(grid.free)
        add_uncertainty(land, problem, grid, prior, minima)
        land.notes += [*doubts.rivals(land, problem, grid, prior), *poor_fit]
        land.notes += doubts.chance_waves(land, problem, grid, prior)
    if lower:
        land.notes.append(doubts.lower_outside(land, lower, is_ruled_out))
    return is_ruled_out


def _may_be_side_valley(land: Landscape, problem: Problem, grid: Grid, is_poor: bool) -> bool:
    """Whether the optimum of some given ranges fits badly enough to search beyond them, and that is quick."""
    objective, point = grid.objective, as_point(land.optimum or land.argmin)
    if all(problem.ranges[k] is None for k in grid.swept) or objective.is_convex(grid.free):
        return False
    if problem.summary.family == "function":  # Its ranges may be all that it can take.
        return False
    is_quick = search_seconds(objective, grid.free) <= _MOST_SEARCH_SECONDS
    if not (is_quick and has_likelihood(objective) and grid.is_inside(point)):
        return False
    return is_poor or misfit(objective.thinned(2000), point) > PLAIN_STRUCTURE


def _search_beyond(land: Landscape, problem: Problem, grid: Grid) -> Minimum | None:
    """A fit outside the ranges that the data clearly prefer."""
    assert land.optimum is not None
    ranges = [None if k in grid.swept else values for k, values in enumerate(problem.ranges)]
    try:
        found = search_for_optimum(replace(problem, ranges=ranges))
    except InputError:  # The loss is finite in little more than the ranges.
        return None
    if grid.bounds.hold(found.points[:, 0]):
        return None
    lowest = Minimum(params=problem.named(found.points[:, 0]), loss=found.loss[0])
    return lowest if doubts.rules_out(lowest, land.optimum, grid) else None


def _runaway(land: Landscape, problem: Problem, grid: Grid) -> Runaway | None:
    objective, point = grid.objective, as_point(land.optimum or land.argmin)
    if objective.is_quadratic(grid.free) or not objective.kind.smooth or objective.kinked:
        return None
    prior = problem.prior(grid.free)
    if not (land.optimum and prior.bounds.inside(point, grid.free)):  # Would a wider range help?
        point = refit(objective, point[:, None], grid.free).points[:, 0]
    free = tuple(k for k in grid.free if k not in prior.thresholds and objective.bounds.inside(point, [k]))
    return find_runaway(objective, point, free, prior.phases) if free else None
