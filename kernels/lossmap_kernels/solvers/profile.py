"""Profiles over parameters that do not enter linearly: every cell is refitted, all cells at once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.solvers.chord import Chord
from lossmap_kernels.solvers.convergence import has_converged
from lossmap_kernels.solvers.refit import Fit, differenced, join, refit
from lossmap_kernels.solvers.sheet import Sheet, sheet_lattice, sheet_repays
from lossmap_kernels.solvers.softening import PASSES
from lossmap_kernels.solvers.starts import Starts, searched_starts, softening_for
from lossmap_kernels.solvers.tangent import carried
from lossmap_kernels.tiles import MAX_CELLS, mesh

Kept = Callable[[Callable[[], Fit]], Fit]

_ALIKE = 1e-3
"""The share by which the true loss may lie above a likeness's."""


def profile_seconds(objective: Objective, shape: tuple[int, ...]) -> float:
    profiled, cells = objective.everything[len(shape) :], prod(shape)
    if not objective.kind.smooth:
        return PASSES * objective.normal_seconds(profiled, cells)
    if not sheet_repays(shape):
        return (5 if objective.is_convex(profiled) else 14) * objective.normal_seconds(profiled, cells)
    if Chord.repays(objective, profiled):
        return 1.5 * objective.step_seconds(profiled, cells)
    return (2 if objective.is_convex(profiled) else 4) * objective.normal_seconds(profiled, cells)


def find_starts(objective: Objective, axes: list[Array], optimum: Array, kept: Kept) -> Starts:
    """With the solutions on a lattice, unless a threshold makes them jump from row to row.

    `kept` runs the longest part, and may have its result from before.
    """
    if softening := softening_for(objective, axes, optimum):
        starts = find_starts(objective.softened(softening.width), axes, optimum, kept)
        return replace(starts, softening=softening)
    starts = searched_starts(objective, axes, optimum)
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


def refit_cells(objective: Objective, starts: Starts, cells: Array) -> Fit:
    """The best values of the profiled parameters, at points of the axes."""
    profiled = objective.everything[len(cells) :]
    if softening := starts.softening:
        wide = refit_cells(objective.softened(softening.width), replace(starts, softening=None), cells)
        return softening.sharpened(objective, wide.points, profiled, starts.thresholds)
    if starts.likeness:
        return _by_likeness(objective, starts.likeness, replace(starts, likeness=None), cells)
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


def _by_likeness(objective: Objective, likeness: Objective, starts: Starts, cells: Array) -> Fit:
    """A cell starts afresh where the likeness has promised a gain that is not there."""
    profiled, rough = objective.everything[len(cells) :], refit_cells(likeness, starts, cells)
    fit = refit(objective, rough.points, profiled, iterations=2, is_warm=True)
    is_alike = fit.loss <= nudged(rough.loss, _ALIKE)
    if len(doubted := np.flatnonzero(is_alike & ~fit.converged)):
        points, loss, _ = fit.of(doubted)
        fit.converged[doubted] = has_converged(objective, points, loss, 1e-10, profiled)
    if len(unfinished := np.flatnonzero(is_alike & ~fit.converged & rough.converged)):
        further = refit_nearby(objective, None, fit.points[:, unfinished], profiled)
        fit.put(unfinished, _past_stalls(objective, further, profiled, profiled))
    if len(misled := np.flatnonzero(~is_alike)):
        _keep_better(fit, misled, _thoroughly(objective, starts, cells[:, misled]), margin=1e-9)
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
    return _past_stalls(objective, fit, profiled, smooth)


def _past_stalls(objective: Objective, fit: Fit, profiled: Free, smooth: Free) -> Fit:
    if len(stalled := np.flatnonzero(~fit.converged & np.isfinite(fit.loss))):
        further = _going_on(objective, fit.of(stalled), profiled, smooth)
        _keep_better(fit, stalled, further)
        fit.converged[stalled] = further.converged
    return fit


def _going_on(objective: Objective, fit: Fit, profiled: Free, smooth: Free) -> Fit:
    """Gauss-Newton stalls where its matrix is unlike the Hessian: in c² at zero, or a saturated sigmoid."""
    if smooth != profiled:  # A kink that has come to rest on a row stalls the others, which go on without it.
        return refit(objective, fit.points, smooth)
    if objective.is_convex(profiled) or objective.calls > 1:
        return fit  # The two are alike, or the Hessian would take too many passes.
    points, loss, _ = refit(objective, fit.points, profiled, iterations=25, by_newton=differenced)
    return Fit(points, loss, has_converged(objective, points, loss, 1e-9, profiled))  # It rules out saddles.
