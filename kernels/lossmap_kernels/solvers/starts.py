"""Where a profile's refits start: from the optimum, and from any better basin that a wider search finds."""

from dataclasses import dataclass, replace

import numpy as np

from lossmap_kernels.arrays import Array, nudged, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import judged
from lossmap_kernels.solvers.chord import Chord
from lossmap_kernels.solvers.refit import Fit, join, refit
from lossmap_kernels.solvers.rounds import plausible_points
from lossmap_kernels.solvers.sheet import Sheet, lattice_of
from lossmap_kernels.solvers.softening import Softening
from lossmap_kernels.solvers.stalls import gaps_nearby
from lossmap_kernels.solvers.tangent import Tangent, carried
from lossmap_kernels.tiles import mesh

_ANCHORS = 36
_DRAWS = 256
_RANKS = [0, 1, 2, 3, 5, 8, 12, 18, 26, 36, 48, 64, 84, 108, 136, 168]
"""The draws to refit, by their loss. The very best alone would often crowd into one basin."""
_ROWS = 1000
_NO_FITS = Fit.at(np.empty((0, 0)), 0)


@dataclass(frozen=True)
class Starts:
    """Where the refit of any cell starts, whatever tile it falls in."""

    tangent: Tangent
    thresholds: Free = ()
    spares: Fit = _NO_FITS
    """Further starts, each for the cells whose loss is still above its own."""
    anchors: Sheet | None = None
    """Where a wider search beat the tangent somewhere: the best that it found on a coarse lattice."""
    sheet: Sheet | None = None
    chord: Chord | None = None
    softening: Softening | None = None
    """Under a loss with kinks, all the rest is for the softened one."""
    likeness: Objective | None = None
    """Where refits may wander far, they do so on this, and only their last steps take the true loss."""


def softening_for(objective: Objective, axes: list[Array], optimum: Array) -> Softening | None:
    if objective.kind.smooth:
        return None
    return Softening.of(objective, optimum, carried(objective, optimum[:, None], mesh(lattice_of(axes, 2))))


def searched_starts(objective: Objective, axes: list[Array], optimum: Array) -> Starts:
    """Search widely on a coarse grid, to learn whether starting from the optimum is enough."""
    count, profiled, sample = len(axes), objective.everything[len(axes) :], objective.sketch(_ROWS)
    prior = objective.prior(profiled, objective.bounds, {k: optimum[k] for k in profiled})
    tangent = Tangent.at(objective, optimum, count)
    starts = Starts(tangent, prior.thresholds, _neighbouring_gaps(objective, prior, optimum))
    lattice = lattice_of(axes, max(2, int(_ANCHORS ** (1 / count))))
    cells, random = mesh(lattice), np.random.default_rng(0)
    usual, places = starts.tangent.starts(objective, cells), np.arange(cells.shape[1])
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
    solutions = prior.wrapped(fit.points)[:, winners * len(places) + places]
    for_undefined_cells = Fit.at(solutions, np.finfo(float).max)
    anchors = Sheet.through(objective, lattice, solutions)
    return replace(starts, spares=join(starts.spares, for_undefined_cells), anchors=anchors)


def _neighbouring_gaps(objective: Objective, prior: Prior, optimum: Array) -> Fit:
    """The best fits with a profiled threshold between other rows nearby, where no derivative leads."""
    fits = [Fit.at(np.empty((len(optimum), 0)), 0)]
    smooth = without(objective.everything, prior.thresholds)
    for k in prior.thresholds:
        if len(gaps := gaps_nearby(prior, optimum, k)):
            fits.append(refit(objective, with_values(optimum, k, gaps), smooth))
    found = join(*fits)
    return found.of(np.argsort(found.loss, kind="stable"))
