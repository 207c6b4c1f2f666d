"""Refitting under a loss with kinks, by rounding them off and sharpening them again.

With |r| as √(r² + δ²), the least loss is a convex function of the width δ wherever there is one basin. So
the line through it at two widths passes below the true minimum at δ = 0, and shows how much is left to gain.
"""

from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.objective.certificate import TOLERANCES
from lossmap_kernels.solvers.refit import Fit, derived, refit

_SAMPLE_ROWS = 1000
_WIDEST = 0.5
_NARROWING = 3
"""From one width to the next. Greater steps take more passes in all."""
_MOST_WIDTHS = 40
_MOST_FAILURES = 5
"""A fit that stalls at so many widths in a row is running off."""
_HAIRLINE = 1e-4
"""Of the first width. It takes in the rows that a fit passes through, and seldom another."""

WIDTHS, PASSES = 8, 24
"""About how many a refit goes through, and how often it passes over the rows."""


def usual_width(objective: Objective, point: Array, is_fit: bool = True) -> float:
    """One that takes in enough kinks for the loss to curve evenly at a point, but no outliers.

    A fit rests on as many as it has parameters. The width is zero where that leaves none to go by.
    """
    if objective.kind.smooth:
        return 0
    rows, resting = len(objective.rows), objective.moving
    distances = np.sort(objective.by_rows().thinned(_SAMPLE_ROWS).from_kinks(point))
    if len(distances) <= resting * is_fit:
        return 0
    size = float(distances[min((len(distances) + resting) // 2, len(distances) - 1)])
    if not 100 * objective.negligible < size * objective.scale * objective.rows.total_weight() < np.inf:
        return 0
    return size * min(_WIDEST, (2 * sqrt(rows) + 4 * resting) / rows)


class Softening(NamedTuple):
    """How a profile's refits begin."""

    width: float
    loss: float
    """That which the width suits. Cells that lie far higher begin with a greater one."""

    @classmethod
    def of(cls, objective: Objective, optimum: Array, corners: Array) -> "Softening":
        """For the optimum or, where that is an exact fit, for the lowest other point."""
        points = np.column_stack([optimum, corners])
        losses = objective.losses(points)
        for k in np.argsort(losses):
            if width := usual_width(objective, points[:, k], is_fit=not k):
                return cls(width, losses[k] if losses[k] > 0 else np.inf)
        return cls(1, np.inf)

    def sharpened(self, objective: Objective, points: Array, free: Free, thresholds: Free) -> Fit:
        """The true minima, from points near those of the softened loss."""
        fit = Fit(points.copy(), objective.losses(points), np.zeros(points.shape[1], bool))
        scales = 1e4 ** np.round(np.log10(np.maximum(fit.loss / self.loss, 1)) / 4)
        for scale in np.unique(scales[np.isfinite(scales)]):
            chosen = scales == scale
            fit.put(chosen, _narrowed(objective, fit.of(chosen), free, thresholds, scale * self.width))
        return fit

    def slopes(self, objective: Objective, points: Array, axes: int) -> Array:
        """A profile's gradient. The others follow so that the rows that rest on a kink stay there."""
        _, gradient, system = objective.softened(_HAIRLINE * self.width).system(points, objective.everything)
        low, high = (end[:, None] for end in objective.bounds)
        held = (points <= low) | (points >= high)
        held[list(objective.kinked)] |= points[list(objective.kinked)] == 0
        held[:axes] = True
        return (gradient + system.times(system.step(gradient, held=held)))[:axes]


def _narrowed(objective: Objective, fit: Fit, free: Free, thresholds: Free, width: float) -> Fit:
    """Near the end a fit moves in proportion to the width, so each two foretell the next."""
    wide = _refitted(objective.softened(width), fit.points, free, thresholds)
    going, starts, failures = np.arange(len(fit.loss)), wide.points, np.zeros(len(fit.loss))
    for _ in range(_MOST_WIDTHS):
        if not len(going):
            break
        width /= _NARROWING
        narrow = _refitted(objective.softened(width), starts, free, thresholds)
        ends, losses = _at_no_width(objective, wide, narrow, free)
        is_lower = losses < fit.loss[going]
        fit.points[:, going[is_lower]], fit.loss[going[is_lower]] = ends[:, is_lower], losses[is_lower]
        left_to_gain = fit.loss[going] - _extrapolated(wide.loss, narrow.loss)
        allowed = TOLERANCES["float64"] * np.abs(fit.loss[going]) + 100 * objective.rounding
        goes_on = np.abs(left_to_gain) > allowed
        fit.converged[going] = narrow.converged & ~goes_on
        failures[going] = np.where(narrow.converged, 0, failures[going] + 1)
        goes_on &= failures[going] < _MOST_FAILURES
        foretold = ends + (narrow.points - ends) / _NARROWING
        starts = np.where(left_to_gain < 0, fit.points[:, going], foretold)  # It has passed a lower basin.
        going, wide, starts = going[goes_on], narrow.of(goes_on), starts[:, goes_on]
    return fit


def _refitted(softened: Objective, starts: Array, free: Free, thresholds: Free) -> Fit:
    """Gauss-Newton stalls where the curve's own bending holds it, or a threshold rests on a row."""
    fitted = partial(refit, softened, iterations=30, tolerance=1e-11)
    fit = fitted(starts, free, is_warm=True)
    if len(stalled := np.flatnonzero(~fit.converged)):
        fit.put(stalled, fitted(fit.points[:, stalled], without(free, thresholds), by_newton=derived))
    return fit


def _extrapolated(wide: Array, narrow: Array) -> Array:
    return narrow + (narrow - wide) / (_NARROWING - 1)


def _at_no_width(objective: Objective, wide: Fit, narrow: Fit, free: Free) -> tuple[Array, Array]:
    """Where two fits lead, and the true loss there. On a path that still curves, the narrow one stays."""
    ends, rows = narrow.points.copy(), list(free)
    ends[rows] = np.clip(_extrapolated(wide.points, narrow.points).T, *objective.bounds).T[rows]
    losses = objective.losses(ends)
    if len(strayed := np.flatnonzero(~(losses <= narrow.loss))):
        ends[:, strayed] = narrow.points[:, strayed]
        losses[strayed] = objective.losses(ends[:, strayed])
    return ends, losses
