"""The last stage: the optimum, how sure it is, and the notes on it."""

from dataclasses import replace

from lossmap.engine import doubts
from lossmap.engine.diagnosis import diagnose
from lossmap.engine.findings import Survey
from lossmap.engine.optimum import add_intervals, add_optimum, add_statistics, add_uncertainty
from lossmap.engine.placing import search_for_optimum
from lossmap.schema.reply import Minimum
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.misfit import PLAIN_STRUCTURE, misfit
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.runaway import Runaway, find_runaway
from lossmap_kernels.solvers.search import search_seconds
from lossmap_kernels.solvers.uncertainty import has_likelihood

_MOST_SEARCH_SECONDS = 1
"""By its estimate. No request's own estimate allows for a search beyond its ranges."""


def explain(survey: Survey, wants_derivatives: bool) -> None:
    land = survey.land
    on_edge = any(note.code == "minimum_on_edge" for note in land.notes)
    classifies = land.argmin.accuracy is not None and (wants_derivatives or land.argmin.accuracy == 1)
    if survey.minima:
        add_optimum(survey)
    is_open, is_ruled_out = on_edge or bool(survey.grid.profiled), False
    if (land.optimum or (is_open and classifies)) and (runaway := _runaway(survey)):
        # No range would be wide enough.
        land.notes = [note for note in land.notes if note.code != "minimum_on_edge"]
        doubts.note_no_optimum(survey, runaway)
        land.minima = land.minima and land.minima[: None if land.basins else 1]
    else:
        is_ruled_out = _add_certainty(survey)
        if wants_derivatives:
            diagnose(survey)
    if land.optimum:
        add_statistics(survey, land.optimum)
        if survey.request.intervals and not is_ruled_out:
            add_intervals(survey, land.optimum)
        doubts.note_unnormalised(survey)


def _add_certainty(survey: Survey) -> bool:
    """The errors, and the doubts about them. Returns whether a lower point rules the optimum out."""
    optimum, lower = survey.land.optimum, doubts.lower_elsewhere(survey)
    poorness = doubts.why_poor(survey) if optimum else None
    if optimum and not lower and _may_be_side_valley(survey, bool(poorness)):
        lower = _search_beyond(survey)
    is_ruled_out = bool(lower and optimum and doubts.rules_out(survey, lower))
    if optimum and not is_ruled_out:
        add_uncertainty(survey, optimum)
        doubts.note_rivals(survey)
        if poorness:
            survey.note("poor_fit", poorness)
        doubts.note_chance_waves(survey)
    if lower:
        doubts.note_lower(survey, lower, is_ruled_out)
    return is_ruled_out


def _may_be_side_valley(survey: Survey, is_poor: bool) -> bool:
    """Whether the optimum of some given ranges fits badly enough to search beyond them, and that is quick."""
    problem, grid, objective = survey.problem, survey.grid, survey.objective
    if len(problem.rangeless) == len(grid.axes) or objective.is_convex(grid.free):
        return False
    if problem.summary.family == "function":  # Its ranges may be all that it can take.
        return False
    is_quick = search_seconds(objective, grid.free) <= _MOST_SEARCH_SECONDS
    if not (is_quick and has_likelihood(objective) and grid.is_inside(survey.point)):
        return False
    return is_poor or misfit(objective.thinned(2000), survey.point) > PLAIN_STRUCTURE


def _search_beyond(survey: Survey) -> Minimum | None:
    """A fit outside the ranges that the data clearly prefer."""
    problem, grid = survey.problem, survey.grid
    try:
        found = search_for_optimum(replace(problem, ranges=[None] * len(grid.axes)))
    except InputError:  # The loss is finite in little more than the ranges.
        return None
    if grid.bounds.hold(found.points[:, 0]):
        return None
    lowest = Minimum(params=problem.named(found.points[:, 0]), loss=found.loss[0])
    return lowest if doubts.rules_out(survey, lowest) else None


def _runaway(survey: Survey) -> Runaway | None:
    objective, point, free = survey.objective, survey.point, survey.grid.free
    if objective.is_quadratic(free) or not objective.kind.smooth or objective.kinked:
        return None
    prior = survey.prior
    if not (survey.minima and prior.bounds.inside(point, free)):  # Would a wider range help?
        point = refit(objective, point[:, None], free).points[:, 0]
    free = tuple(k for k in free if k not in prior.thresholds and objective.bounds.inside(point, [k]))
    return find_runaway(objective, point, free, prior.phases) if free else None
