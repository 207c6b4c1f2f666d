"""The loss between the cells of a thin valley, on a mesh that follows its floor.

Straight lines between cells break a contour into beads where the valley is hardly wider than a cell.
Polynomials through the cells around are exact for a quadratic, and a lower degree checks them.
"""

import numpy as np

from lossmap_kernels.arrays import Array

_CELLS, _FEWER_CELLS = 8, 6
"""Along each axis, for a polynomial and for its check."""
_COLUMNS = 161
_LEAP = 4
"""In cells."""
_SIDE = np.geomspace(1e-6, 1, 36)
_OFFSETS = np.concatenate([-_SIDE[::-1], [0], _SIDE])
"""From the floor, in shares of the axis."""


def valley_mesh(x: Array, y: Array, cells: Array, top: float) -> tuple[Array, Array, Array, Array]:
    """The x, the y, the loss and how far that may be off, over the stretch where the floor is below `top`.

    The axes ascend, and a column has one valley.
    """
    with np.errstate(all="ignore"):
        start, stop = x[0], x[-1]
        for _ in range(5):
            across = np.linspace(start, stop, _COLUMNS)
            columns = _columns(x, cells, across, _CELLS)
            floor, lowest = _floors(y, columns)
            below = np.flatnonzero(lowest <= max(top, lowest.min()))
            if np.ptp(below) > _COLUMNS // 2:
                break
            start, stop = across[np.clip([below[0] - 2, below[-1] + 2], 0, _COLUMNS - 1)]
        up = np.clip(floor[:, None] + (y[-1] - y[0]) * _OFFSETS, y[0], y[-1])
        loss = _along(y, columns, up, _CELLS)
        rougher = _along(y, _columns(x, cells, across, _FEWER_CELLS), up, _FEWER_CELLS)
        # Where the floor leaps to another valley, the mesh would join the two.
        leaps = np.abs(np.diff(floor, 2)) > _LEAP * np.diff(y).max()
        doubt = np.where(np.pad(leaps, 1)[:, None], np.inf, np.abs(loss - rougher))
        return np.broadcast_to(across[:, None], up.shape), up, loss, doubt


def _stencils(nodes: Array, at: Array, size: int) -> tuple[Array, Array]:
    """The nodes around each place, and their weights in Lagrange's polynomial, along a new first axis."""
    size = min(size, len(nodes) - (size < _CELLS))  # On a short axis too, the check has a lower degree.
    first = np.clip(np.searchsorted(nodes, at) - size // 2, 0, len(nodes) - size)
    picks = np.add.outer(np.arange(size), first)
    near, weights = nodes[picks], np.ones(picks.shape)
    for k in range(size):
        factors = (at - near[k]) / (near - near[k])
        factors[k] = 1
        weights *= factors
    return picks, weights


def _columns(x: Array, cells: Array, across: Array, size: int) -> Array:
    picks, weights = _stencils(x, across, size)
    return np.einsum("kc,kcj->cj", weights, cells[picks])


def _along(y: Array, columns: Array, up: Array, size: int) -> Array:
    """Each column's loss at its own row of places."""
    picks, weights = _stencils(y, up, size)
    return (weights * columns[np.arange(len(columns))[:, None], picks]).sum(axis=0)


def _floors(y: Array, columns: Array) -> tuple[Array, Array]:
    """Where each column is lowest, and its loss there, by ever closer parabolas."""
    node = np.nan_to_num(columns, nan=np.inf).argmin(axis=1)
    floor, gap = y[node], np.gradient(y)[node]
    for reach in (gap / 2, gap / 8, gap / 64):
        left, middle, right = _along(y, columns, floor[:, None] + np.outer(reach, [-1, 0, 1]), _CELLS).T
        shift = reach * (left - right) / (2 * np.abs(left - 2 * middle + right))
        floor = np.clip(floor + np.nan_to_num(shift).clip(-gap, gap), y[0], y[-1])
    return floor, np.nan_to_num(_along(y, columns, floor[:, None], _CELLS)[:, 0], nan=np.inf)
