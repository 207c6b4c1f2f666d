"""The optimum as the reply tells it, with how sure it is."""

from math import isnan

import numpy as np

from lossmap.engine.findings import range_text
from lossmap.engine.model import Problem
from lossmap.landscape import Landscape
from lossmap.schema.reply import ConfidenceLevel, Note, Optimum
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.convergence import has_converged
from lossmap_kernels.solvers.curvature import eigenvalues
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.intervals import Interval, intervals
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.solvers.uncertainty import TAILS, noise, threshold_error, unit_covariance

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
    objective, free, point, loss = grid.objective.by_rows(), grid.free, minima.points[:, 0], minima.loss[0]
    sloped, covariance = free, None
    if objective.kind.smooth and free:
        covariance = unit_covariance(objective, point, free)
        if covariance is None and prior.thresholds:  # A step has no slope, so it is judged by the loss.
            sloped = tuple(k for k in free if k not in prior.thresholds)
            covariance = unit_covariance(objective, point, sloped)
    if obstacle := _obstacle(problem, grid, prior, minima, covariance):
        land.notes.append(obstacle)
        return
    assert covariance is not None and land.optimum is not None
    spread, whole = noise(objective, loss, len(free)), np.zeros((objective.moving,) * 2)
    whole[np.ix_(sloped, sloped)] = spread.unit * covariance
    for k in set(free) - set(sloped):
        whole[k, k] = threshold_error(grid.objective, prior, point, k, spread.unit) ** 2
    if not np.isfinite(whole).all():
        land.notes.append(_no_uncertainty("The data do not settle a parameter, or its variance overflows"))
        return
    errors = np.sqrt(whole.diagonal())
    land.optimum.covariance, land.optimum.stderr = whole, problem.named(errors)

    axes = [k for k in free if k in grid.swept]
    rises = np.array([spread.rise(len(axes), tail) for tail in TAILS])
    land.confidence = [
        ConfidenceLevel(probability=1 - tail, loss=loss + rise)
        for tail, rise in zip(TAILS, rises, strict=True)
    ]
    roles = problem.model.roles
    if len(axes) == 1:
        found = intervals(grid, minima.points, loss, axes[0], errors[axes[0]], rises)
        for level, (low, high, _) in zip(land.confidence, found, strict=True):
            level.interval = None if isnan(low) else float(low), None if isnan(high) else float(high)
        land.notes += _other_pieces(roles.moving[axes[0]], found)
    if held := [*roles.fixed, *(name for k, name in enumerate(roles.moving) if k not in free)]:
        message = (
            f"This is a slice: the standard errors and regions take {listing(held)} as known exactly, so "
            "they are too small if that is not so. Profile instead to allow for it."
        )
        land.notes.append(Note(code="slice", message=message))


def _other_pieces(name: str, found: list[Interval]) -> list[Note]:
    for tail, interval in zip(TAILS, found, strict=True):
        if interval.others:
            pieces = [
                range_text(name, low, high) if low < high else f"{name} near {low:.6g}"
                for low, high in interval.others
            ]
            message = (
                f"Each interval is the piece that holds the optimum. At {1 - tail:.2%} the data also allow "
                f"{listing(pieces, 4)}."
            )
            return [Note(code="split_interval", message=message)]
    return []


def _no_uncertainty(reason: str) -> Note:
    return Note(code="no_uncertainty", message=f"{reason}, so {_LACKS}.")


def _obstacle(
    problem: Problem, grid: Grid, prior: Prior, minima: Fit, covariance: Array | None
) -> Note | None:
    """Why the optimum has no standard errors or confidence levels, if it has none."""
    objective, free, point = grid.objective.by_rows(), grid.free, minima.points[:, 0]
    kind, rows, smooth = objective.kind, objective.rows, tuple(k for k in free if k not in prior.thresholds)
    if stopped := [problem.model.roles.moving[k] for k in free if not prior.bounds.inside(point, [k])]:
        message = f"The grid's range stopped the optimum in {listing(stopped)}, so {_LACKS}. Widen it."
        return Note(code="optimum_at_bound", message=message)
    if kind.likelihood is None:
        return _no_uncertainty(f"The {kind.name} loss is not a likelihood")
    if rows.weights is not None:
        return _no_uncertainty("Row weights, unlike a sigma column, do not say how precise a row is")
    if not set(free) & set(grid.swept):
        return _no_uncertainty("Every axis has a single value")
    if covariance is None:
        return _no_uncertainty(
            "The Jacobian is rank-deficient at the optimum (the data cannot tell some parameters apart)"
        )
    if kind.likelihood == "normal" and rows.sigma is None and len(rows) <= len(free):
        return _no_uncertainty(f"{len(rows)} rows leave nothing to estimate the noise from")
    if smooth and not has_converged(objective, point[:, None], minima.loss[:1], 1e-6, smooth)[0]:
        return _no_uncertainty(
            "The loss still slopes at the optimum, which lies at the edge of the model's domain or on a kink"
        )
    return None
