"""Profiles over parameters that do not enter linearly: every cell is refitted, all cells at once."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.fitting.refit import Fit, refit
from lossmap_kernels.fitting.search import draw_values, is_convex
from lossmap_kernels.objective import Objective
from lossmap_kernels.tiles import mesh

_ANCHORS = 36
_TRIES = 24
_ROWS = 2000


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
    if is_convex(objective, profiled):
        return starts
    each = max(2, int(_ANCHORS ** (1 / count)))
    anchors = [np.unique(np.quantile(values, np.linspace(0, 1, each), method="nearest")) for values in axes]
    cells, random = mesh(anchors), np.random.default_rng(0)
    tries = objective.complete(np.tile(cells, _TRIES), starts.optimum)
    for k in profiled:  # The first try of each anchor stays at the optimum.
        tries[k, cells.shape[1] :] = draw_values(sample, random, cells.shape[1] * (_TRIES - 1), optimum[k])
    fit = refit(sample, tries, profiled, iterations=40, tolerance=1e-7)
    losses = np.nan_to_num(fit.loss, nan=np.inf).reshape(_TRIES, -1)
    losses[0] *= 1 - 1e-4
    winners = losses.argmin(axis=0)
    if not winners.any():
        return starts
    solutions = fit.points[count:, winners * cells.shape[1] + np.arange(cells.shape[1])]
    return Starts(starts.optimum, anchors, solutions.reshape(-1, *map(len, anchors)))


def refit_cells(objective: Objective, starts: Starts, cells: Array) -> Fit:
    """The best values of the profiled parameters, at points of the axes."""
    profiled = objective.everything[len(cells) :]
    fit = refit(objective, objective.complete(cells, starts.optimum), profiled)
    if starts.anchors is None or starts.solutions is None:
        return fit
    nearest = [
        np.searchsorted((at[1:] + at[:-1]) / 2, row) for at, row in zip(starts.anchors, cells, strict=True)
    ]
    other = refit(objective, objective.complete(cells, starts.solutions[:, *nearest]), profiled)
    better = other.loss < np.nan_to_num(fit.loss, nan=np.inf) * (1 - 1e-9)
    return Fit(*(np.where(better, new, old) for new, old in zip(other, fit, strict=True)))
