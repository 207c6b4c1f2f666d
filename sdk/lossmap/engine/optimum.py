"""The optimum, the minima and their basins as the reply tells them."""

from math import isnan, prod

import numpy as np

from lossmap.engine.model import Problem
from lossmap.landscape import Landscape
from lossmap.schema.reply import BasinMap, ConfidenceLevel, Minimum, Note, Optimum
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.solvers.convergence import has_converged
from lossmap_kernels.solvers.curvature import eigenvalues
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.minima import distinct_minima
from lossmap_kernels.solvers.refit import Fit, join
from lossmap_kernels.solvers.uncertainty import TAILS, intervals, noise, unit_covariance
from lossmap_kernels.surfaces.basins import settle_ends


def list_minima(problem: Problem, grid: Grid, fit: Fit) -> tuple[list[Minimum], Array]:
    """The distinct minima, best first, and each fit's place among them or −1."""
    leaders, places = distinct_minima(grid, fit)
    return [Minimum(params=problem.named(fit.points[:, k]), loss=fit.loss[k]) for k in leaders], places


def add_basins(
    land: Landscape, problem: Problem, grid: Grid, known: list[Fit], layers: dict[str, Array]
) -> None:
    steps = layers.pop("steps")
    ends, places = settle_ends(grid, np.array([end.ravel() for end in layers.values()]))
    land.minima, numbers = list_minima(problem, grid, join(*known, ends))
    numbers = np.append(numbers[len(numbers) - len(ends.loss) :], -1)
    land.basins = BasinMap(index=numbers[places].reshape(steps.shape), steps=steps)
    if count := np.count_nonzero(land.basins.index < 0):
        message = (
            f"The runs from {count:,} of {steps.size:,} cells did not converge, and have the index −1. Give "
            "basins more steps, another rate or a looser tolerance."
        )
        land.notes.append(Note(code="not_converged", message=message))


def add_optimum(land: Landscape, problem: Problem, grid: Grid, minima: Fit) -> None:
    objective, free, point, loss = grid.objective.by_rows(), grid.free, minima.points[:, 0], minima.loss[0]
    land.optimum = optimum = Optimum(params=problem.named(point), loss=loss)
    if (tested := problem.test_losses(point[:, None])) is not None and np.isfinite(tested[0]):
        optimum.test_loss = float(tested[0])
    covariance = None
    if objective.kind.smooth and free:
        optimum.eigenvalues = values = eigenvalues(objective, point, free)
        if values is not None and values[0] > 0 and np.isfinite(ratio := values[-1] / values[0]):
            optimum.condition_number = float(ratio)
        covariance = unit_covariance(objective, point, free)
    if obstacle := _obstacle(problem, grid, point, loss, covariance):
        land.notes.append(obstacle)
        return
    assert covariance is not None
    spread = noise(objective, loss, len(free))
    optimum.covariance = np.zeros((objective.moving,) * 2)
    optimum.covariance[np.ix_(free, free)] = spread.unit * covariance
    optimum.stderr = problem.named(np.sqrt(optimum.covariance.diagonal()))
    axes = [k for k in free if k in grid.swept]
    rises = np.array([spread.rise(len(axes), tail) for tail in TAILS])
    land.confidence = [
        ConfidenceLevel(probability=1 - tail, loss=loss + rise)
        for tail, rise in zip(TAILS, rises, strict=True)
    ]
    if len(axes) == 1:
        ends = intervals(grid.objective, point, axes[0], grid.bounds, rises, covariance[0, 0])
        for level, (low, high) in zip(land.confidence, ends.tolist(), strict=True):
            level.interval = None if isnan(low) else low, None if isnan(high) else high
    roles = problem.model.roles
    if held := [*roles.fixed, *(name for k, name in enumerate(roles.moving) if k not in free)]:
        message = (
            f"This is a slice: the standard errors and regions take {listing(held)} as known exactly, so "
            "they are too small if that is not so. Profile instead to allow for it."
        )
        land.notes.append(Note(code="slice", message=message))


def _obstacle(
    problem: Problem, grid: Grid, point: Array, loss: float, covariance: Array | None
) -> Note | None:
    """Why the optimum has no standard errors or confidence levels, if it has none."""
    objective, bounds, free, names = grid.objective, grid.bounds, grid.free, problem.model.roles.moving
    lacks = "there are no standard errors or confidence levels"
    if stopped := [names[k] for k in free if point[k] in (bounds.low[k], bounds.high[k])]:
        message = f"The grid's range stopped the optimum in {listing(stopped)}, so {lacks}. Widen it."
        return Note(code="optimum_at_bound", message=message)
    estimated = objective.kind.likelihood == "normal" and problem.summary.sigma is None
    if objective.kind.likelihood is None:
        reason = f"The {problem.summary.loss} loss is not a likelihood"
    elif objective.rows.weights is not None:
        reason = "Row weights, unlike a sigma column, do not say how precise a row is"
    elif prod(problem.shape) == 1 or not free or free[0] >= len(problem.shape):
        reason = "Every axis has a single value"
    elif covariance is None or not np.isfinite(covariance).all():
        reason = "The Jacobian is rank-deficient at the optimum (the data cannot tell some parameters apart)"
    elif estimated and len(objective.rows) <= len(free):
        reason = f"{len(objective.rows)} rows leave nothing to estimate the noise from"
    elif not has_converged(objective.by_rows(), point[:, None], np.array([loss]), 1e-6, free)[0]:
        reason = (
            "The loss has no smooth minimum here (it may fall for ever, as when two classes separate fully)"
        )
    else:
        return None
    return Note(code="no_uncertainty", message=f"{reason}, so {lacks}.")
