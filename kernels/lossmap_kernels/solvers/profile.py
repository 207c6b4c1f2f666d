"""Profiles over parameters that do not enter linearly: every cell is refitted, all cells at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.choice import judged
from lossmap_kernels.solvers.chord import Chord
from lossmap_kernels.solvers.convergence import has_converged
from lossmap_kernels.solvers.refit import Fit, differenced, join, refit
from lossmap_kernels.solvers.rounds import plausible_points
from lossmap_kernels.solvers.sheet import Sheet, lattice_of, sheet_lattice, sheet_repays
from lossmap_kernels.solvers.softening import PASSES, Softening
from lossmap_kernels.solvers.stalls import gaps_nearby
from lossmap_kernels.solvers.tangent import Tangent, carried
from lossmap_kernels.tiles import MAX_CELLS, mesh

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


def profile_seconds(objective: Objective, shape: tuple[int, ...]) -> float:
    profiled, cells = objective.everything[len(shape) :], prod(shape)
    if not objective.kind.smooth:
        return PASSES * objective.normal_seconds(profiled, cells)
    if not sheet_repays(shape):
        return (5 if objective.is_convex(profiled) else 14) * objective.normal_seconds(profiled, cells)
    if Chord.repays(objective, profiled):
        return 1.5 * objective.step_seconds(profiled, cells)
    return (2 if objective.is_convex(profiled) else 4) * objective.normal_seconds(profiled, cells)


def find_starts(
    objective: Objective, axes: list[Array], optimum: Array, kept: Callable[[Callable[[], Fit]], Fit]
) -> Starts:
    """With the solutions on a lattice, unless a threshold makes them jump from row to row.

    `kept` runs the longest part, and may have its result from before.
    """
    if softening := softening_for(objective, axes, optimum):
        starts = find_starts(objective.softened(softening.width), axes, optimum, kept)
        return replace(starts, softening=softening)
    starts = _searched_starts(objective, axes, optimum)
    if starts.thresholds or not sheet_repays(tuple(map(len, axes))):
        return starts
    lattice = sheet_lattice(axes)
    cells, corners = mesh(lattice), mesh([values[[0, -1]] for values in lattice])
    profiled = objective.everything[len(axes) :]
    if Chord.repays(objective, profiled) and (chord := Chord.at(objective, optimum, profiled)):
        fit = chord.refit(objective, starts.tangent.starts(objective, np.hstack([corners, cells])), 1e-18)
        at_corners, on_lattice = np.split(fit.points, [corners.shape[1]], axis=1)
        if fit.converged.all() and chord.suits(objective, at_corners):
            return replace(starts, sheet=Sheet.through(objective, lattice, on_lattice), chord=chord)
    fit = kept(partial(_thoroughly, objective, starts, cells))
    return replace(starts, sheet=Sheet.through(objective, lattice, fit.points))


def softening_for(objective: Objective, axes: list[Array], optimum: Array) -> Softening | None:
    if objective.kind.smooth:
        return None
    return Softening.of(objective, optimum, carried(objective, optimum[:, None], mesh(lattice_of(axes, 2))))


def _searched_starts(objective: Objective, axes: list[Array], optimum: Array) -> Starts:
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


def refit_cells(objective: Objective, starts: Starts, cells: Array) -> Fit:
    """The best values of the profiled parameters, at points of the axes."""
    profiled = objective.everything[len(cells) :]
    if softening := starts.softening:
        wide = refit_cells(objective.softened(softening.width), replace(starts, softening=None), cells)
        return softening.sharpened(objective, wide.points, profiled, starts.thresholds)
    if starts.sheet is None:
        return _from_every_start(objective, starts, cells)
    expected = starts.sheet.starts(cells)
    fit = refit_nearby(objective, starts.chord, expected, profiled)
    is_settled = fit.converged.copy()
    if not objective.is_convex(profiled):
        is_settled &= starts.sheet.bears_out(expected, fit.points)
    if len(left := np.flatnonzero(~is_settled)):
        _keep_better(fit, left, _thoroughly(objective, starts, cells[:, left]), margin=1e-9)
    return fit


def refit_nearby(objective: Objective, chord: Chord | None, points: Array, profiled: Free) -> Fit:
    """From starts that should be near their minima."""
    if chord:
        return chord.refit(objective, points)
    return refit(objective, points, profiled, iterations=30, is_warm=True)


def _thoroughly(objective: Objective, starts: Starts, cells: Array) -> Fit:
    """In batches of bounded memory."""
    batches = np.array_split(
        cells, min(-(-cells.shape[1] * objective.refit_values // MAX_CELLS), cells.shape[1]), axis=1
    )
    return join(*(_from_every_start(objective, starts, batch) for batch in batches))


def _keep_better(fit: Fit, chosen: Array, other: Fit, margin: float = -1e-9) -> None:
    better = other.loss < nudged(or_worst(fit.loss[chosen]), margin)
    fit.put(chosen[better], other.of(better))


def _from_every_start(objective: Objective, starts: Starts, cells: Array) -> Fit:
    profiled, every = objective.everything[len(cells) :], np.arange(cells.shape[1])
    smooth = without(profiled, starts.thresholds)
    neighbours = starts.anchors.neighbours(cells) if starts.anchors else []
    origins = [starts.tangent.starts(objective, cells), *(carried(objective, at, cells) for at in neighbours)]
    fits = refit(objective, np.hstack(origins), profiled)
    fit = fits.of(every)
    for number in range(1, len(origins)):
        _keep_better(fit, every, fits.of(every + number * len(every)))
    for point, floor in zip(starts.spares.points.T, starts.spares.loss, strict=True):
        if len(higher := np.flatnonzero(or_worst(fit.loss) > floor)):
            spare = carried(objective, point[:, None], cells[:, higher])
            _keep_better(fit, higher, refit(objective, spare, smooth))
    if starts.thresholds:
        _keep_better(fit, every, refit(objective, fit.points, profiled))
    if len(stalled := np.flatnonzero(~fit.converged & np.isfinite(fit.loss))):
        further = _past_stalls(objective, fit.of(stalled), profiled, smooth)
        _keep_better(fit, stalled, further)
        fit.converged[stalled] = further.converged
    return fit


def _past_stalls(objective: Objective, fit: Fit, profiled: Free, smooth: Free) -> Fit:
    """Gauss-Newton stalls where its matrix is unlike the Hessian: in c² at zero, or a saturated sigmoid."""
    if smooth != profiled:  # A kink that has come to rest on a row stalls the others, which go on without it.
        return refit(objective, fit.points, smooth)
    if objective.is_convex(profiled) or objective.calls > 1:
        return fit  # The two are alike, or the Hessian would take too many passes.
    points, loss, _ = refit(objective, fit.points, profiled, iterations=25, by_newton=differenced)
    return Fit(points, loss, has_converged(objective, points, loss, 1e-9, profiled))  # It rules out saddles.
