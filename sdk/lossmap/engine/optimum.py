"""The optimum as the reply tells it, with how sure it is."""

from math import isfinite

import numpy as np

from lossmap.engine.findings import Survey, range_text
from lossmap.schema.reply import ConfidenceLevel, Derived, Note, Optimum, Statistics
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.solvers.axis_levels import Interval, intervals
from lossmap_kernels.solvers.convergence import has_converged, is_at_a_wall
from lossmap_kernels.solvers.curvature import eigenvalues
from lossmap_kernels.solvers.ends import find_ends
from lossmap_kernels.solvers.statistics import statistics
from lossmap_kernels.solvers.uncertainty import (
    TAILS,
    Noise,
    has_likelihood,
    noise,
    threshold_error,
    unit_covariance,
)
from lossmap_kernels.solvers.walking import Estimand, Level

_LACKS = "there are no standard errors or confidence levels"
_ALSO_ALLOWED = "Each interval is the piece that holds the optimum. At {:.2%} the data also allow {}."
_USUAL_LEVEL = 0.95


def add_optimum(survey: Survey) -> None:
    objective, point, free = survey.objective.by_rows(), survey.point, survey.grid.free
    survey.land.optimum = optimum = Optimum(params=survey.problem.named(point), loss=survey.loss)
    if (tested := survey.problem.test_losses(point[:, None])) is not None:
        optimum.test_loss = _or_none(tested[0])
    if objective.kind.smooth and free:
        optimum.eigenvalues = values = eigenvalues(objective, point, free)
        if values is not None and values[0] > 0:
            optimum.condition_number = _or_none(values[-1] / values[0])


def add_uncertainty(survey: Survey, optimum: Optimum) -> None:
    request, names, free = survey.request, survey.names, survey.grid.free
    if obstacle := _obstacle_to_regions(survey):
        if request.objective is None or request.intervals or request.levels:  # Nobody expects them there.
            survey.land.notes.append(obstacle)
        return
    spread = noise(survey.objective, survey.loss, len(free))
    if stopped := [names[k] for k in survey.objective.bounds.touched(survey.point, free)]:
        message = (
            f"The optimum lies on the bound of {listing(stopped)}, where standard errors mean nothing. "
            f"Profile intervals stop at a bound{'' if request.intervals else ': ask for intervals'}."
        )
        survey.note("optimum_at_bound", message)
    elif isinstance(covariance := _covariance(survey, spread.unit), str):
        survey.note("no_uncertainty", f"{covariance}, so {_LACKS}.")
        return
    else:
        survey.errors = np.sqrt(covariance.diagonal())
        optimum.covariance, optimum.stderr = covariance, survey.problem.named(survey.errors)
    _add_levels(survey, spread)
    if held := [*survey.land.model.fixed, *(name for k, name in enumerate(names) if k not in free)]:
        message = (
            f"This is a slice: the standard errors and regions take {listing(held)} as known exactly, so "
            "they are too small if that is not so. Profile instead to allow for it."
        )
        survey.note("slice", message)


def _covariance(survey: Survey, unit: float) -> Array | str:
    """Or why there is none."""
    objective, free, prior, point = survey.objective.by_rows(), survey.grid.free, survey.prior, survey.point
    steps, smooth, losses = [], without(free, prior.thresholds), np.array([survey.loss])
    covariance = unit_covariance(objective, point, free)
    if covariance is None and prior.thresholds:  # A step has no slope, so it is judged by the loss.
        steps, covariance = list(prior.thresholds), unit_covariance(objective, point, smooth)
    if covariance is None:
        return "The Jacobian is rank-deficient at the optimum (the data cannot tell some parameters apart)"
    slopes_on = smooth and not has_converged(objective, point[:, None], losses, 1e-6, smooth)[0]
    if slopes_on or any(is_at_a_wall(objective, point, k) for k in prior.thresholds):
        return (
            "The loss still slopes at the optimum, which lies at the edge of the model's domain or on a kink"
        )
    covariance *= unit
    covariance[steps, steps] = [threshold_error(survey.objective, prior, point, k, unit) ** 2 for k in steps]
    if not np.isfinite(covariance).all():
        return "The data do not settle a parameter, or its variance overflows"
    return covariance


def _add_levels(survey: Survey, spread: Noise) -> None:
    land, grid, loss = survey.land, survey.grid, survey.loss
    axes = [k for k in grid.free if k in grid.swept]
    levels = survey.request.levels or [1 - tail for tail in TAILS]
    rises = np.array([spread.rise(len(axes), 1 - level) for level in levels])
    pairs = zip(levels, rises, strict=True)
    land.confidence = [ConfidenceLevel(probability=level, loss=loss + rise) for level, rise in pairs]
    if len(axes) == 1 and survey.minima:
        error = 0 if survey.errors is None else survey.errors[axes[0]]
        found = intervals(grid, survey.minima.points, loss, axes[0], error, rises)
        for level, (low, high, _) in zip(land.confidence, found, strict=True):
            level.interval = _or_none(low), _or_none(high)
        if split := [(level, each) for level, each in zip(levels, found, strict=True) if each.others]:
            survey.note("split_interval", _other_pieces(survey.names[axes[0]], *split[0]))


def _or_none(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def _other_pieces(name: str, level: float, interval: Interval) -> str:
    pieces = (
        range_text(name, low, high) if low < high else f"{name} near {low:.6g}"
        for low, high in interval.others
    )
    return _ALSO_ALLOWED.format(level, listing(pieces, 4))


def _obstacle_to_regions(survey: Survey) -> Note | None:
    """Why no rise of the loss above the optimum stands for a probability, if none does."""
    objective, free, names, point = survey.objective, survey.grid.free, survey.names, survey.point
    kind, rows, own = objective.kind, objective.rows, objective.bounds
    if stopped := [names[k] for k in survey.prior.bounds.touched(point, free) if not own.touched(point, [k])]:
        message = f"The grid's range stopped the optimum in {listing(stopped)}, so {_LACKS}. Widen it."
        return Note(code="optimum_at_bound", message=message)
    if kind.likelihood is None:
        reason = f"The {f'{kind.name} loss' if kind.rows else kind.caption} is not a likelihood"
    elif not has_likelihood(objective):
        reason = "The penalty biases the fit, and only a smooth one under chi2 or nll is a constraint"
    elif not set(free) & set(survey.grid.swept):
        reason = "Every axis has a single value"
    elif kind.likelihood == "normal" and rows.sigma is None and len(rows) <= len(free):
        reason = f"{len(rows)} rows leave nothing to estimate the noise from"
    else:
        return None
    return Note(code="no_uncertainty", message=f"{reason}, so {_LACKS}.")


def add_statistics(survey: Survey, optimum: Optimum) -> None:
    """And the derived quantities."""
    point, derived = survey.point, survey.problem.derived
    if survey.request.objective is None:
        found = statistics(survey.objective.by_rows(), point, len(survey.grid.free))
        optimum.statistics = Statistics(**found)
    if derived:
        optimum.derived = {name: _derived(*each(point[:, None]), optimum) for name, each in derived.items()}


def _derived(value: Array, gradient: Array, optimum: Optimum) -> Derived:
    if optimum.covariance is None or not np.isfinite(value[0]):
        return Derived(value=_or_none(value[0]))
    variance = gradient[:, 0] @ optimum.covariance @ gradient[:, 0]
    return Derived(value=value[0], stderr=_or_none(np.sqrt(np.maximum(variance, 0))))


def add_intervals(survey: Survey, optimum: Optimum) -> None:
    if _obstacle_to_regions(survey):
        return
    objective, free, asked = survey.objective, survey.grid.free, survey.request.intervals
    optimum.interval_level = _USUAL_LEVEL if asked is True else asked
    spread = noise(objective, optimum.loss, len(free))
    level = Level(objective, survey.point, optimum.loss, free, spread.rise(1, 1 - optimum.interval_level))
    quantities: dict[str, Estimand] = {survey.names[k]: k for k in free}
    quantities |= survey.problem.derived
    covariance = None if optimum.covariance is None else optimum.covariance / spread.unit
    ends = find_ends(level, [*quantities.values()], covariance, is_smooth=not survey.prior.thresholds)
    named = dict(zip(quantities, ends, strict=True))
    optimum.intervals = {name: (_or_none(each.low), _or_none(each.high)) for name, each in named.items()}
    others = [
        f"{name} {'below' if isfinite(each.low) else 'above'} {each.other:.6g}"
        for name, each in named.items()
        if isfinite(each.other)
    ]
    if others:
        survey.note("split_interval", _ALSO_ALLOWED.format(optimum.interval_level, listing(others, 4)))
