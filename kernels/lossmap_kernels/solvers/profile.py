"""Profiles over parameters that do not enter linearly: every cell is refitted, all cells at once."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Objective
from lossmap_kernels.solvers.refit import Fit, refit, solve_linear
from lossmap_kernels.solvers.search import draw_values
from lossmap_kernels.tiles import mesh

_ANCHORS = 36
_DRAWS = 256
_RANKS = [0, 1, 2, 3, 5, 8, 12, 18, 26, 36, 48, 64, 84, 108, 136, 168]
"""The draws to refit, by their loss. The very best alone would often crowd into one basin."""
_ROWS = 1000


@dataclass(frozen=True)
class Starts:
    """Where the refit of any cell starts, whatever tile it falls in."""

    optimum: Array
    """The profiled parameters at the best fit."""
    anchors: list[Array] | None = None
    solutions: Array | None = None
    """Where a wider search beat that start somewhere: a coarse grid, and the best values found on it."""


def find_starts(objective: Objective, axes: list[Array], optimum: Array) -> Starts:
    """Search widely on a coarse grid, to learn whether starting from the optimum is enough."""
    count, starts = len(axes), Starts(optimum[len(axes) :, None])
    profiled, sample = objective.everything[count:], objective.thinned(_ROWS)
    shares = np.linspace(0, 1, max(2, int(_ANCHORS ** (1 / count))))
    anchors = [np.unique(np.quantile(values, shares, method="nearest")) for values in axes]
    cells, random = mesh(anchors), np.random.default_rng(0)
    usual, places = objective.complete(cells, starts.optimum), np.arange(cells.shape[1])
    if objective.is_convex(profiled) and np.isfinite(objective.losses(usual)).all():
        return starts
    drawn = [draw_values(sample, random, _DRAWS * len(places), optimum[k]) for k in profiled]
    draws = objective.complete(np.tile(cells, _DRAWS), np.array(drawn))
    solve_linear(sample, draws, sample.linear_subset(profiled))
    best = np.argsort(sample.losses(draws).reshape(_DRAWS, -1), axis=0)[_RANKS] * len(places) + places
    fit = refit(sample, np.hstack([usual, draws[:, best.ravel()]]), profiled, iterations=40, tolerance=1e-7)
    losses = np.nan_to_num(fit.loss, nan=np.inf).reshape(-1, len(places))
    losses[0] *= 1 - 1e-4
    winners = losses.argmin(axis=0)
    if not winners.any():
        return starts
    solutions = fit.points[count:, winners * len(places) + places]
    return Starts(starts.optimum, anchors, solutions.reshape(-1, *map(len, anchors)))


def refit_cells(objective: Objective, starts: Starts, cells: Array) -> Fit:
    """The best values of the profiled parameters, at points of the axes."""
    profiled = objective.everything[len(cells) :]
    fit = refit(objective, objective.complete(cells, starts.optimum), profiled)
    if starts.anchors is None or starts.solutions is None:
        return fit

    def retry(chosen: Array, values: Array) -> None:
        other = refit(objective, objective.complete(cells[:, chosen], values), profiled)
        better = other.loss < np.nan_to_num(fit.loss[chosen], nan=np.inf) * (1 - 1e-9)
        for old, new in zip(fit, other, strict=True):
            old[..., chosen[better]] = new[..., better]

    for side in (0, 1):  # From the anchors after and before each cell.
        pairs = zip(starts.anchors, cells, strict=True)
        places = [np.clip(np.searchsorted(at, row) - side, 0, len(at) - 1) for at, row in pairs]
        retry(np.arange(cells.shape[1]), starts.solutions[:, *places])
    for values in starts.solutions.reshape(len(profiled), -1).T:  # All three may lie outside the domain.
        if len(undefined := np.flatnonzero(~np.isfinite(fit.loss))):
            retry(undefined, values[:, None])
    return fit
