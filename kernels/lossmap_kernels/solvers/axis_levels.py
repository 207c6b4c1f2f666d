"""Where the profile along a grid's one axis lies under some levels, in one piece or in several."""

from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, with_values
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.tracing import Tracer

_SAMPLES = 201
_MOST_WORK = 5_000_000
"""Rows times samples. Many rows make a sharp profile, whose pieces the minima mark."""
_ERRORS = np.array([0.5, 1, 1.5, 2, 2.5, 3, 4, 6, 10])


class Interval(NamedTuple):
    low: float
    high: float
    """The ends of the piece that holds the optimum: a bound, or NaN where it is open within the grid."""
    others: list[tuple[float, float]]
    """Roughly, any other pieces of the axis in which the profile is under the level."""


def intervals(grid: Grid, minima: Array, loss: float, k: int, error: float, rises: Array) -> list[Interval]:
    """For the one axis that has several values. `minima` are points, the optimum first."""
    objective, optimum = grid.objective, minima[:, 0]
    if not rises.all():
        return [Interval(optimum[k], optimum[k], [])] * len(rises)
    tracer = Tracer(objective, optimum, loss, k, grid.free)
    axis = np.unique(grid.axes[k])
    count = min(_SAMPLES, len(axis), 2 + _MOST_WORK // len(objective.rows))
    spaced = axis[np.linspace(0, len(axis) - 1, count).astype(int)]
    values = np.concatenate([spaced, minima[k], optimum[k] - error * _ERRORS, optimum[k] + error * _ERRORS])
    low, high = min(grid.bounds.low[k], optimum[k]), max(grid.bounds.high[k], optimum[k])
    values = np.unique(np.clip(values[np.isfinite(values)], low, high))
    own_ends = np.where([low, high] == np.array(objective.bounds)[:, k], [low, high], np.nan)
    cells = with_values(optimum[: len(grid.axes)], k, values)
    points, losses, _ = refit(objective, grid.points_at(cells), grid.profiled)
    centre = int(np.searchsorted(values, optimum[k]))
    points[:, centre], losses[centre] = optimum, loss

    found = []
    for rise in rises:
        changes = np.flatnonzero(np.diff(losses < loss + rise, prepend=False, append=False))
        pieces = list(zip(changes[::2], changes[1::2] - 1, strict=True))
        own = next((piece for piece in pieces if piece[0] <= centre <= piece[1]), (centre, centre))
        first, last = own
        closed, ends = np.array([first > 0, last < len(values) - 1]), own_ends.copy()
        if closed.any():
            outside = values[np.array([first - 1, last + 1])[closed]]
            ends[closed] = tracer.crossings(points[:, own][:, closed], outside, np.full(len(outside), rise))
        found.append(Interval(ends[0], ends[1], [(values[a], values[b]) for a, b in pieces if (a, b) != own]))
    return found
