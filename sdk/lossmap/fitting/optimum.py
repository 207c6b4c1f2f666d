"""The minima between the cells, the basins that lead to them, and how sure the best one is."""

from math import prod

import numpy as np

from lossmap.fitting.scene import Scene
from lossmap.schema.reply import ConfidenceLevel, Minimum, Note, Optimum
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing
from lossmap_kernels.fitting.descent import has_converged
from lossmap_kernels.fitting.minima import group_minima, is_flat
from lossmap_kernels.fitting.polish import polish
from lossmap_kernels.fitting.refit import Fit, join, refit
from lossmap_kernels.fitting.search import is_convex
from lossmap_kernels.fitting.uncertainty import TAILS, noise, reach, unit_covariance

CANDIDATES = 256


def find_minima(scene: Scene, hollows: list[tuple[float, list[int]]], searched: Array | None) -> Fit:
    """The optimum, then every other minimum that the grid's hollows lead to, some perhaps more than once."""
    objective, (bounds, free) = scene.objective, scene.box
    points = scene.lowest[:, None] if searched is None else np.column_stack([searched, scene.lowest])
    if (
        len(hollows) > CANDIDATES
    ):  # A thin valley makes a hollow in every row, which must not crowd out the rest.
        rest = hollows[CANDIDATES // 2 :]
        hollows = hollows[: CANDIDATES // 2] + rest[:: -(-2 * len(rest) // CANDIDATES)]
    if hollows and not is_convex(objective, free):
        indices = np.array([index for _, index in hollows]).T
        cells = np.array([values[at] for values, at in zip(scene.surface.axes, indices, strict=True)])
        points = np.hstack([points, scene.points_at(cells)])
    fit = refit(objective, points, free, bounds)
    losses = np.nan_to_num(fit.loss, nan=np.inf)
    best = int(np.argmax(losses <= losses.min() * (1 + 1e-9)))  # The first of mirror images.
    point = polish(objective, fit.points[:, best], free, bounds)[:, None]
    optimum = Fit(point, objective.by_rows().losses(point), np.ones(1, bool))
    if not np.isfinite(optimum.loss[0]):  # Row by row, terms near the limits of float64 can overflow.
        optimum = Fit(scene.lowest[:, None], objective.losses(scene.lowest[:, None]), np.ones(1, bool))
    # A run that the grid's edge stopped, or that ended on a plateau, has not found a basin's floor.
    inside = ((bounds.low[:, None] < fit.points) & (fit.points < bounds.high[:, None]))[list(free)].all(
        axis=0
    )
    others = inside & np.isfinite(losses) & (losses > optimum.loss[0] * (1 - 1e-9))
    others[best] = False
    if is_convex(objective, free):
        return optimum
    if others.any() and objective.kind.smooth:
        others[others] = has_converged(objective, fit.points[:, others], fit.loss[others], 1e-6, free)
        if others.any() and not is_flat(objective, point, free)[0]:
            others[others] = ~is_flat(objective, fit.points[:, others], free)
    kept = Fit(fit.points[:, others], np.maximum(fit.loss[others], optimum.loss[0]), fit.converged[others])
    return join(optimum, kept)


def list_minima(scene: Scene, fit: Fit) -> tuple[list[Minimum], Array]:
    """The distinct minima, best first, and each fit's place among them or −1."""
    groups = group_minima(scene.objective, fit, scene.objective.everything, scene.spans)
    leaders = sorted(set(groups.tolist()) - {-1}, key=lambda number: (fit.loss[number], number))
    places = np.full(len(groups) + 1, -1)
    places[leaders] = range(len(leaders))
    return [Minimum(params=scene.named(fit.points[:, k]), loss=fit.loss[k]) for k in leaders], places[groups]


def describe_optimum(
    scene: Scene, point: Array, loss: float
) -> tuple[Optimum, list[ConfidenceLevel] | None, list[Note]]:
    objective, free, problem = scene.objective.by_rows(), scene.box[1], scene.problem
    optimum = Optimum(params=scene.named(point), loss=loss)
    if (tested := scene.test_losses(point[:, None])) is not None and np.isfinite(tested[0]):
        optimum.test_loss = float(tested[0])
    if objective.kind.smooth and free:
        optimum.eigenvalues, optimum.condition_number = _curvatures(scene, point)
    covariance = unit_covariance(objective, point, free) if free and objective.kind.smooth else None
    if obstacle := _obstacle(scene, point, loss, covariance):
        return optimum, None, [obstacle]
    assert covariance is not None
    spread = noise(objective, loss, len(free), problem.summary.sigma is not None)
    optimum.covariance = np.zeros((objective.moving,) * 2)
    optimum.covariance[np.ix_(free, free)] = spread.unit * covariance
    optimum.stderr = scene.named(np.sqrt(optimum.covariance.diagonal()))
    axes = [k for k in free if k < len(problem.shape)]
    rises = np.array([spread.rise(len(axes), tail) for tail in TAILS])
    levels = [
        ConfidenceLevel(probability=1 - tail, loss=loss + rise)
        for tail, rise in zip(TAILS, rises, strict=True)
    ]
    if len(axes) == 1:
        for level, ends in zip(
            levels, _intervals(scene, point, axes[0], rises, covariance[0, 0]), strict=True
        ):
            level.interval = ends
    held = [*problem.roles.fixed, *(scene.names[k] for k in objective.everything if k not in free)]
    message = (
        f"This is a slice: the standard errors and regions take {listing(held)} as known exactly, so they "
        "are "
        "too small if that is not so. Profile instead to allow for it."
    )
    return optimum, levels, [Note(code="slice", message=message)] if held else []


def _curvatures(scene: Scene, point: Array) -> tuple[Array | None, float | None]:
    objective, free = scene.objective.by_rows(), scene.box[1]
    if (
        is_convex(objective, free) and objective.kind.likelihood == "normal"
    ):  # From R, which keeps the smallest.
        triangle = objective.triangles(point[:, None], free)[0, :-1, :-1]
        values = 2 * np.linalg.svd(np.nan_to_num(triangle), compute_uv=False)[::-1] ** 2
    else:
        hessian = objective.normal(point[:, None], free, exact=True)[2][0]
        values = np.linalg.eigvalsh(hessian) if np.isfinite(hessian).all() else np.full(1, np.nan)
    if not np.isfinite(values).all():
        return None, None
    ratio = values[-1] / values[0] if values[0] > 0 else np.inf
    return values, float(ratio) if np.isfinite(ratio) else None


def _obstacle(scene: Scene, point: Array, loss: float, covariance: Array | None) -> Note | None:
    """Why the optimum has no standard errors or confidence levels, if it has none."""
    problem, objective, (bounds, free) = scene.problem, scene.objective, scene.box
    lacks = "there are no standard errors or confidence levels"
    if stopped := [scene.names[k] for k in free if point[k] in (bounds.low[k], bounds.high[k])]:
        message = f"The grid's range stopped the optimum in {listing(stopped)}, so {lacks}. Widen it."
        return Note(code="optimum_at_bound", message=message)
    estimated = objective.kind.likelihood == "normal" and problem.summary.sigma is None
    if objective.kind.likelihood is None:
        reason = f"The {problem.summary.loss} loss is not a likelihood"
    elif problem.weighted:
        reason = "Row weights, unlike a sigma column, do not say how precise a row is"
    elif prod(problem.shape) == 1 or not free or free[0] >= len(problem.shape):
        reason = "Every axis has a single value"
    elif covariance is None or not np.isfinite(covariance).all():
        reason = "The Jacobian is rank-deficient at the optimum (the data cannot tell some parameters apart)"
    elif estimated and objective.rows <= len(free):
        reason = f"{objective.rows} rows leave nothing to estimate the noise from"
    elif not has_converged(objective.by_rows(), point[:, None], np.array([loss]), 1e-6, free)[0]:
        reason = (
            "The loss has no smooth minimum here (it may fall for ever, as when two classes separate fully)"
        )
    else:
        return None
    return Note(code="no_uncertainty", message=f"{reason}, so {lacks}.")


def _intervals(
    scene: Scene, point: Array, axis: int, rises: Array, variance: float
) -> list[tuple[float | None, float | None]]:
    bounds, free = scene.box
    steps = np.outer(np.sqrt(rises * variance), [-1, 1]).ravel()
    if not rises.all():
        return [(point[axis], point[axis])] * len(rises)
    limits = np.tile([point[axis] - bounds.low[axis], bounds.high[axis] - point[axis]], len(rises))
    others = tuple(k for k in free if k != axis)
    ends = point[axis] + reach(scene.objective, point, axis, others, steps, np.repeat(rises, 2), limits)
    known = [None if np.isnan(end) else float(end) for end in ends]
    return list(zip(known[::2], known[1::2], strict=True))
