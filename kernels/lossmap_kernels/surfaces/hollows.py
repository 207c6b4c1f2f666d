"""The cells of a surface that no neighbour undercuts."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.tiles import MAX_CELLS, Tiling, fill_extents

_MOST = 1024


def find_hollows(loss: Array) -> list[list[int]]:
    """The indices of the lowest ones, lowest first. A large surface is read a box at a time."""
    tiling = Tiling(loss.shape, fill_extents(loss.shape, MAX_CELLS))
    found: list[tuple[float, list[int]]] = []
    for box in map(tiling.tile, range(len(tiling))):
        check_cancelled()
        corner = np.array([span.start for span in box])
        rim = np.minimum(corner, 1)
        rimmed = tuple(slice(span.start - below, span.stop + 1) for span, below in zip(box, rim, strict=True))
        hollow = _are_hollows(loss[rimmed])[tuple(map(slice, rim, rim + loss[box].shape))]
        lowest = np.argsort(loss[box][hollow], kind="stable")[:_MOST]
        indices = np.argwhere(hollow)[lowest] + corner
        found += zip(loss[box][hollow][lowest].tolist(), indices.tolist(), strict=True)
        found = sorted(found)[:_MOST]
    return [index for _, index in found]


def _are_hollows(loss: Array) -> Array:
    lowest = loss = np.where(np.isnan(loss), np.inf, loss)
    first = np.isfinite(loss)
    for axis in range(loss.ndim):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(None, -1), slice(1, None)))
        first[after] &= loss[after] != loss[before]  # One cell stands for a level plateau.
        near, lowest = lowest, lowest.copy()
        np.minimum(lowest[after], near[before], out=lowest[after])
        np.minimum(lowest[before], near[after], out=lowest[before])
    return first & (loss == lowest)
