"""The optimum as the reply tells it, with how sure it is."""

from math import isfinite

import numpy as np

from lossmap.engine.findings import range_text
from lossmap.engine.model import Problem
from lossmap.landscape import Landscape
from lossmap.schema.reply import ConfidenceLevel, Note, Optimum
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.axis_levels import Interval, intervals
from lossmap_kernels.solvers.convergence import has_converged, is_at_a_wall
from lossmap_kernels.solvers.curvature import eigenvalues
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.solvers.uncertainty import (
    TAILS,
    Noise,
    has_likelihood,
    noise,
    threshold_error,
    unit_covariance,
)

_LACKS = "there are no standard errors or confidence levels"


def add_optimum(land: Landscape, problem: Problem, grid: Grid, minima: Fit) -> None:
    objective, point = grid.objective.by_rows(), minima.points[:, 0]
    land.optimum = optimum = Optimum(params=problem.named(point), loss=minima.loss[0])
    if (tested := problem.test_losses(point[:, None])) is not None and np.isfinite(tested[0]):
        optimum.test_loss = float(tested[0])
    if objective.kind.smooth and grid.free:
        optimum.eigenvalues = values = eigenvalues(objective, point, grid.free)
        if values is not None and values[0] > 0 and np.isfinite(ratio := values[-1] / values[0]):
            optimum.condition_number = float(ratio)


def add_uncertainty(land: Landscape, problem: Problem, grid: Grid, prior: Prior, minima: Fit) -> None:
    if obstacle := obstacle_to_regions(problem, grid, prior, minima.points[:, 0]):
        request = problem.model.request
        if request.objective is None or request.intervals or request.levels:  # Nobody expects them there.
            land.notes.append(obstacle)
        return
    assert land.optimum is not None
    roles, point = problem.model.roles, minima.points[:, 0]
    spread, errors = noise(grid.objective, minima.loss[0], len(grid.free)), np.zeros(len(point))
    if stopped := [roles.moving[k] for k in grid.objective.bounds.touched(point, grid.free)]:
        remedy = "" if problem.model.request.intervals else ": ask for intervals"
        message = (
            f"The optimum lies on the bound of {listing(stopped)}, where standard errors mean nothing. "
            f"Profile intervals stop at a bound{remedy}."
        )
        land.notes.append(Note(code="optimum_at_bound", message=message))
    elif isinstance(covariance := _covariance(grid, prior, minima, spread.unit), Note):
        land.notes.append(covariance)
        return
    else:
        errors = np.sqrt(covariance.diagonal())
        land.optimum.covariance, land.optimum.stderr = covariance, problem.named(errors)
    _add_levels(land, problem, grid, minima, spread, errors)
    if held := [*roles.fixed, *(name for k, name in enumerate(roles.moving) if k not in grid.free)]:
        message = (
            f"This is a slice: the standard errors and regions take {listing(held)} as known exactly, so "
            "they are too small if that is not so. Profile instead to allow for it."
        )
        land.notes.append(Note(code="slice", message=message))


def _covariance(grid: Grid, prior: Prior, minima: Fit, unit: float) -> Array | Note:
    """Or why there is none."""
    objective, free, point = grid.objective.by_rows(), grid.free, minima.points[:, 0]
    steps, smooth = [], without(free, prior.thresholds)
    covariance = unit_covariance(objective, point, free)
    if covariance is None and prior.thresholds:  # A step has no slope, so it is judged by the loss.
        steps, covariance = list(prior.thresholds), unit_covariance(objective, point, smooth)
    if covariance is None:
        return _no_uncertainty(
            "The Jacobian is rank-deficient at the optimum (the data cannot tell some parameters apart)"
        )
    slopes_on = smooth and not has_converged(objective, point[:, None], minima.loss[:1], 1e-6, smooth)[0]
    if slopes_on or any(is_at_a_wall(objective, point, k) for k in prior.thresholds):
        return _no_uncertainty(
            "The loss still slopes at the optimum, which lies at the edge of the model's domain or on a kink"
        )
    covariance *= unit
    covariance[steps, steps] = [threshold_error(grid.objective, prior, point, k, unit) ** 2 for k in steps]
    if not np.isfinite(covariance).all():
        return _no_uncertainty("The data do not settle a parameter, or its variance overflows")
    return covariance


def _add_levels(
    land: Landscape, problem: Problem, grid: Grid, minima: Fit, spread: Noise, errors: Array
) -> None:
    axes, loss = [k for k in grid.free if k in grid.swept], minima.loss[0]
    levels = problem.model.request.levels or [1 - tail for tail in TAILS]
    rises = np.array([spread.rise(len(axes), 1 - level) for level in levels])
    pairs = zip(levels, rises, strict=True)
    land.confidence = [ConfidenceLevel(probability=level, loss=loss + rise) for level, rise in pairs]
    if len(axes) == 1:
        found = intervals(grid, minima.points, loss, axes[0], errors[axes[0]], rises)
        for level, (low, high, _) in zip(land.confidence, found, strict=True):
            level.interval = or_none(low), or_none(high)
        land.notes += _other_pieces(problem.model.roles.moving[axes[0]], levels, found)


def or_none(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def _other_pieces(name: str, levels: list[float], found: list[Interval]) -> list[Note]:
    for level, interval in zip(levels, found, strict=True):
        if interval.others:
            pieces = [
                range_text(name, low, high) if low < high else f"{name} near {low:.6g}"
                for low, high in interval.others
            ]
            message = (
                f"Each interval is the piece that holds the optimum. At {level:.2%} the data also allow "
                f"{listing(pieces, 4)}."
            )
            return [Note(code="split_interval", message=message)]
    return []


def _no_uncertainty(reason: str) -> Note:
    return Note(code="no_uncertainty", message=f"{reason}, so {_LACKS}.")


def obstacle_to_regions(problem: Problem, grid: Grid, prior: Prior, point: Array) -> Note | None:
    """Why no rise of the loss above the optimum stands for a probability, if none does."""
    objective, free, names = grid.objective, grid.free, problem.model.roles.moving
    kind, rows, own = objective.kind, objective.rows, objective.bounds
    if stopped := [names[k] for k in prior.bounds.touched(point, free) if not own.touched(point, [k])]:
        message = f"The grid's range stopped the optimum in {listing(stopped)}, so {_LACKS}. Widen it."
        return Note(code="optimum_at_bound", message=message)
    if kind.likelihood is None:
        return _no_uncertainty(
            f"The {f'{kind.name} loss' if kind.rows else kind.caption} is not a likelihood"
        )
    if not has_likelihood(objective):
        return _no_uncertainty(
            "The penalty biases the fit, and only a smooth one under chi2 or nll is a constraint"
        )
    if not set(free) & set(grid.swept):
        return _no_uncertainty("Every axis has a single value")
    if kind.likelihood == "normal" and rows.sigma is None and len(rows) <= len(free):
        return _no_uncertainty(f"{len(rows)} rows leave nothing to estimate the noise from")
    return None
