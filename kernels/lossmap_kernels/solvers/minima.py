"""From the hollows of a grid to its distinct minima."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.solvers.convergence import has_converged
from lossmap_kernels.solvers.curvature import is_flat
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.polish import polish
from lossmap_kernels.solvers.refit import Fit, join, refit, rounding_floor

CANDIDATES = 256


def find_minima(grid: Grid, argmin: Array, hollows: list[list[int]], searched: Array | None) -> Fit:
    """The optimum, then every other minimum that the hollows lead to, some perhaps more than once."""
    objective, bounds, free = grid.objective, grid.bounds, grid.free
    points = argmin[:, None] if searched is None else np.column_stack([searched, argmin])
    if hollows and not objective.is_convex(free):
        indices = np.array(_some(hollows)).T
        cells = np.array([values[at] for values, at in zip(grid.axes, indices, strict=True)])
        points = np.hstack([points, grid.points_at(cells)])
    fit = refit(objective, points, free, bounds)
    losses = np.nan_to_num(fit.loss, nan=np.inf)
    best = int(np.argmax(losses <= losses.min() * (1 + 1e-9)))  # The first of mirror images.
    point = polish(objective, fit.points[:, best], free, bounds)[:, None]
    optimum = Fit(point, objective.by_rows().losses(point), np.ones(1, bool))
    if not np.isfinite(optimum.loss[0]):  # Row by row, terms near the limits of float64 can overflow.
        optimum = Fit(argmin[:, None], objective.losses(argmin[:, None]), np.ones(1, bool))
    if objective.is_convex(free):
        return optimum
    # A run that the grid's edge stopped, or that ended on a plateau, has not found a basin's floor.
    others = bounds.inside(fit.points, free) & np.isfinite(losses) & (losses > optimum.loss[0] * (1 - 1e-9))
    others[best] = False
    if others.any() and objective.kind.smooth:
        others[others] = has_converged(objective, fit.points[:, others], fit.loss[others], 1e-6, free)
        if others.any() and not is_flat(objective, point, free)[0]:
            others[others] = ~is_flat(objective, fit.points[:, others], free)
    kept = Fit(fit.points[:, others], np.maximum(fit.loss[others], optimum.loss[0]), fit.converged[others])
    return join(optimum, kept)


def _some(hollows: list[list[int]]) -> list[list[int]]:
    """A thin valley makes a hollow in every row, which must not crowd out the rest."""
    if len(hollows) <= CANDIDATES:
        return hollows
    rest = hollows[CANDIDATES // 2 :]
    return hollows[: CANDIDATES // 2] + rest[:: -(-2 * len(rest) // CANDIDATES)]


def distinct_minima(grid: Grid, fit: Fit) -> tuple[list[int], Array]:
    """The best fit in each basin, best first, and each fit's basin, or −1 where its loss is not finite.

    Two share a basin where they have the same loss and either nothing higher lies between them, or the
    floor that they lie on has a flat direction, along which it may curve.
    """
    objective, spans = grid.objective, grid.spans
    leaders: list[int] = []
    basins = np.full(len(fit.loss), -1)
    left = np.argsort(fit.loss, kind="stable")[: np.isfinite(fit.loss).sum()]
    closeness = 1e-8 if objective.kind.smooth else 1e-3
    while len(left):
        best, point = left[0], fit.points[:, left[:1]]
        floor = rounding_floor(point, objective.normal(point, objective.everything)[2])[0]
        slack = closeness * fit.loss[best] + (np.nan_to_num(1e4 * floor) if objective.kind.smooth else 0)
        apart = np.abs(fit.points[: len(spans), left] - point[: len(spans)])
        same = (apart <= 1e-4 * spans[:, None]).all(axis=0)
        level = ~same & (fit.loss[left] <= fit.loss[best] + slack)
        if level.any():
            between = [point + share * (fit.points[:, left[level]] - point) for share in (0.21, 0.5, 0.83)]
            highest = objective.losses(np.hstack(between)).reshape(3, -1).max(axis=0)
            flat = is_flat(objective, point, objective.everything)[0]
            same[level] = flat or highest <= fit.loss[best] + 2 * slack
        same[0] = True
        basins[left[same]], left = len(leaders), left[~same]
        leaders.append(best)
    return leaders, basins
