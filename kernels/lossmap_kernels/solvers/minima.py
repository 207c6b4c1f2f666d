"""From the hollows of a grid to its distinct minima."""

import numpy as np

from lossmap_kernels.arrays import Array, nudged
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import equal_best, is_flat, plain_first
from lossmap_kernels.solvers.convergence import has_converged
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.polish import polish
from lossmap_kernels.solvers.refit import Fit, join, refit
from lossmap_kernels.solvers.simplex import simplex
from lossmap_kernels.solvers.stalls import centred, settle
from lossmap_kernels.solvers.uncertainty import noise

CANDIDATES = 256
_MOST_KINKED = 32
_MOST_TIES = 32
_NEAR = 1e-6
"""The share of its loss by which a fit that has stalled may lie above its floor, and still stand for it."""


def find_minima(grid: Grid, prior: Prior, known: Array, hollows: list[list[int]]) -> Fit:
    """The optimum, then the other minima that known points and the hollows lead to, some more than once.

    The known points may go anywhere within the prior's bounds. The first of them wins a tie.
    """
    objective, free, convex = grid.objective, grid.free, grid.objective.is_convex(grid.free)
    fit = refit(objective, known[:, : 1 if convex else None], free, prior.bounds)
    on_grid = np.zeros(len(fit.loss), bool)
    if hollows:
        indices = np.array(_some(hollows)).T
        cells = np.array([values[at] for values, at in zip(grid.axes, indices, strict=True)])
        fit = join(fit, refit(objective, grid.points_at(cells), free, grid.bounds))
        on_grid = np.append(on_grid, np.ones(cells.shape[1], bool))
    if not (objective.kind.smooth or convex):  # Steps by derivatives stall anywhere along a kink.
        chosen = np.sort(distinct_minima(grid, fit, _MOST_KINKED)[0]).astype(int)
        profiled = np.abs(fit.points[len(grid.axes) :]).max(axis=1)
        sizes = np.append(grid.spans / grid.shape, 0.01 * profiled + 1e-9)
        fit, on_grid = simplex(objective, fit.of(chosen), free, prior.bounds, sizes), on_grid[chosen]
    optimum = _optimum(objective, prior, fit, free)
    if not np.isfinite(optimum.loss[0]):  # Row by row, terms near the limits of float64 can overflow.
        optimum = Fit.at(known[:, :1], objective.losses(known[:, :1]))
    if convex:
        return optimum
    twins = Fit.at(prior.exchanges(optimum.points[:, 0]), optimum.loss)
    return join(optimum, twins, _other_minima(grid, prior, optimum, fit, on_grid))


def _other_minima(grid: Grid, prior: Prior, optimum: Fit, fit: Fit, on_grid: Array) -> Fit:
    """The fits that found a floor, unlike those on a bound or a plateau. Beyond the grid, only rivals."""
    objective, free, loss = grid.objective, grid.free, optimum.loss[0]
    is_rival = ~on_grid & (fit.loss < loss + rival_rise(objective, loss, len(free)))
    kept = grid.is_inside(fit.points) | (is_rival & prior.bounds.inside(fit.points, free))
    kept &= np.isfinite(fit.loss) & (fit.loss >= nudged(loss, -1e-9) - objective.negligible)
    kept &= ~_coincide(grid, fit.points, optimum.points)
    if not objective.kind.smooth:
        kept &= fit.converged
    elif kept.any():
        smooth = without(free, prior.thresholds) or free
        kept[kept] = has_converged(objective, fit.points[:, kept], fit.loss[kept], _NEAR, smooth)
        if kept.any() and not is_flat(objective, optimum.points, smooth)[0]:
            kept[kept] = ~is_flat(objective, fit.points[:, kept], smooth)
    return fit._replace(loss=np.maximum(fit.loss, loss)).of(kept)


def _coincide(grid: Grid, points: Array, point: Array) -> Array:
    return (np.abs(points - point)[: len(grid.axes)] <= 1e-4 * grid.spans[:, None]).all(axis=0)


def rival_rise(objective: Objective, loss: float, fitted: int) -> float:
    """How far above the optimum another minimum may be, and the data still not tell the two apart."""
    return 4 * noise(objective, loss, fitted).unit + objective.negligible


def _optimum(objective: Objective, prior: Prior, fit: Fit, free: Free) -> Fit:
    best = first = fit.of([0])
    if len(fit.loss) > 1 and len(ties := equal_best(objective, prior, fit.points)):
        best = plain_first(objective, prior, fit.of(ties[:_MOST_TIES])).of([0])
        # On a flat floor the search's own choice stands, unless another is plainer by more than its order.
        own, other = (prior.oddness(each.points[:, 0])._replace(order=()) for each in (first, best))
        if 0 in ties and own <= other and is_flat(objective, best.points, free)[0]:
            best = first
    if objective.kind.smooth and not objective.is_quadratic(free):
        best = settle(objective, prior, best, np.random.default_rng(0))
    point = centred(objective, prior, polish(objective, best.points[:, 0], free, prior.bounds))[:, None]
    return Fit.at(point, objective.by_rows().losses(point))


def _some(hollows: list[list[int]]) -> list[list[int]]:
    """A thin valley makes a hollow in every row, which must not crowd out the rest."""
    if len(hollows) <= CANDIDATES:
        return hollows
    rest = hollows[CANDIDATES // 2 :]
    return hollows[: CANDIDATES // 2] + rest[:: -(-2 * len(rest) // CANDIDATES)]


def distinct_minima(grid: Grid, fit: Fit, most: float = np.inf) -> tuple[list[int], Array]:
    """The best fit in each basin, best first, and each fit's basin, or −1 where its loss is not finite.

    Two share a basin where they have the same loss and either nothing higher lies between them, or the
    floor that they lie on has a flat direction, along which it may curve.
    """
    objective = grid.objective
    leaders: list[int] = []
    basins = np.full(len(fit.loss), -1)
    left = np.argsort(fit.loss, kind="stable")[: np.isfinite(fit.loss).sum()]
    closeness = np.where(fit.converged, 1e-8, _NEAR) if objective.kind.smooth else np.full(len(basins), 1e-3)
    while len(left) and len(leaders) < most:
        best, point = left[0], fit.points[:, left[:1]]
        floor = objective.system(point, objective.everything)[2].rounding_floor(point)[0]
        slack = closeness[left] * abs(fit.loss[best]) + objective.negligible
        slack += np.nan_to_num(1e4 * floor) if objective.kind.smooth else 0
        same = _coincide(grid, fit.points[:, left], point)
        level = ~same & (fit.loss[left] <= fit.loss[best] + slack)
        if level.any():
            between = [point + share * (fit.points[:, left[level]] - point) for share in (0.21, 0.5, 0.83)]
            highest = objective.losses(np.hstack(between)).reshape(3, -1).max(axis=0)
            flat = is_flat(objective, point, objective.everything)[0]
            same[level] = flat | (highest <= fit.loss[best] + 2 * slack[level])
        same[0] = True
        basins[left[same]], left = len(leaders), left[~same]
        leaders.append(best)
    return leaders, basins
