"""Profiles over parameters that do not enter linearly: every cell is refitted, all cells at once."""

from dataclasses import dataclass, replace

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import judged
from lossmap_kernels.solvers.refit import Fit, join, refit
from lossmap_kernels.solvers.search import plausible_points
from lossmap_kernels.solvers.stalls import gaps_between_rows
from lossmap_kernels.tiles import mesh

_ANCHORS = 36
_DRAWS = 256
_RANKS = [0, 1, 2, 3, 5, 8, 12, 18, 26, 36, 48, 64, 84, 108, 136, 168]
"""The draws to refit, by their loss. The very best alone would often crowd into one basin."""
_ROWS = 1000
_GAPS = np.array([-16, -8, -5, -3, -2, -1, 0, 1, 2, 4, 7, 15])


@dataclass(frozen=True)
class Starts:
    """Where the refit of any cell starts, whatever tile it falls in."""

    optimum: Array
    gaps: Fit
    """The best fits with a profiled threshold between other rows nearby, where no derivative leads."""
    thresholds: Free
    anchors: list[Array] | None = None
    solutions: Array | None = None
    """Where a wider search beat that start somewhere: a coarse grid, and the best values found on it."""


def find_starts(objective: Objective, axes: list[Array], optimum: Array) -> Starts:
    """Search widely on a coarse grid, to learn whether starting from the optimum is enough."""
    count, profiled, sample = len(axes), objective.everything[len(axes) :], objective.thinned(_ROWS)
    prior = objective.prior(profiled, objective.bounds, {k: optimum[k] for k in profiled})
    starts = Starts(optimum[:, None], _neighbouring_gaps(objective, prior, optimum), prior.thresholds)
    shares = np.linspace(0, 1, max(2, int(_ANCHORS ** (1 / count))))
    anchors = [np.unique(np.quantile(values, shares, method="nearest")) for values in axes]
    cells, random = mesh(anchors), np.random.default_rng(0)
    usual, places = _carried(objective, starts.optimum, cells), np.arange(cells.shape[1])
    has_one_basin = objective.is_convex(profiled) and np.isfinite(objective.losses(usual)).all()
    if has_one_basin or not prior.draws_at_cells:
        return starts
    draws = np.tile(usual, _DRAWS)
    draws = prior.draw(draws, np.ones(draws.shape, bool), random, objective.residuals(optimum))
    draws, losses = plausible_points(sample, prior, draws)
    best = np.argsort(losses.reshape(_DRAWS, -1), axis=0)[_RANKS] * len(places) + places
    fit = refit(sample, np.hstack([usual, draws[:, best.ravel()]]), profiled, iterations=40, tolerance=1e-7)
    losses = judged(sample, prior, prior.wrapped(fit.points))[1].reshape(-1, len(places))
    losses[0] = nudged(losses[0], -1e-4)
    winners = losses.argmin(axis=0)
    if not winners.any():
        return starts
    solutions = prior.wrapped(fit.points)[count:, winners * len(places) + places]
    return replace(starts, anchors=anchors, solutions=solutions.reshape(-1, *map(len, anchors)))


def _neighbouring_gaps(objective: Objective, prior: Prior, optimum: Array) -> Fit:
    fits = [Fit.at(np.empty((len(optimum), 0)), 0)]
    smooth = without(objective.everything, prior.thresholds)
    for k in prior.thresholds:
        if len(gaps := gaps_between_rows(prior, optimum, k)):
            places = np.unique(np.clip(np.searchsorted(gaps, optimum[k]) + _GAPS, 0, len(gaps) - 1))
            fits.append(refit(objective, with_values(optimum, k, gaps[places]), smooth))
    found = join(*fits)
    return found.of(np.argsort(found.loss, kind="stable"))


def _carried(objective: Objective, point: Array, cells: Array) -> Array:
    frame = objective.recentred(objective.everything[len(cells) :])
    return frame.moved(point, range(len(cells)), cells)


def refit_cells(objective: Objective, starts: Starts, cells: Array) -> Fit:
    """The best values of the profiled parameters, at points of the axes."""
    profiled, every = objective.everything[len(cells) :], np.arange(cells.shape[1])
    smooth = without(profiled, starts.thresholds)
    fit = refit(objective, _carried(objective, starts.optimum, cells), profiled)

    def retry(chosen: Array, points: Array, free: Free = profiled) -> Array:
        other = refit(objective, points, free)
        better = other.loss < nudged(or_worst(fit.loss[chosen]), -1e-9)
        for old, new in zip(fit, other, strict=True):
            old[..., chosen[better]] = new[..., better]
        return other.converged

    if starts.anchors is not None and starts.solutions is not None:
        for side in (0, 1):  # From the anchors after and before each cell.
            pairs = zip(starts.anchors, cells, strict=True)
            places = [np.clip(np.searchsorted(at, row) - side, 0, len(at) - 1) for at, row in pairs]
            retry(every, objective.complete(cells, starts.solutions[:, *places]))
        for values in starts.solutions.reshape(len(profiled), -1).T:  # All three may lie outside the domain.
            if len(undefined := np.flatnonzero(~np.isfinite(fit.loss))):
                retry(undefined, objective.complete(cells[:, undefined], values[:, None]))
    for point, floor in zip(starts.gaps.points.T, starts.gaps.loss, strict=True):
        if len(higher := np.flatnonzero(or_worst(fit.loss) > floor)):
            retry(higher, _carried(objective, point[:, None], cells[:, higher]), smooth)
    if starts.thresholds:
        retry(every, fit.points)
        # A kink that has come to rest on a row stalls the others, which go on without it.
        stalled = np.flatnonzero(~fit.converged & np.isfinite(fit.loss))
        fit.converged[stalled] = retry(stalled, fit.points[:, stalled], smooth) if len(stalled) else True
    return fit
