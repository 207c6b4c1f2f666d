"""Cutting a grid into tiles: boxes of cells, of bounded memory and time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.threads import once

Tile = tuple[slice, ...]

MAX_CELLS = 1 << 18
"""A layer of a tile this large still lies in a core's share of the cache."""

MAX_SECONDS = 0.1
MIN_SECONDS = 3e-4
"""Less work than this does not repay handing it to another thread."""
_SHORT_SECONDS = 0.01
"""A worker with no more to do gets one tile, as each costs some Python. Others get four, to end together."""

STEADY_WORKERS = 2
"""Tiles of matrix products are cut for so many, whatever there are: rounding follows a product's shape."""


@dataclass(frozen=True)
class Tiling:
    """Tiles of `extents` cells along each axis of a grid of `shape`, numbered in C order."""

    shape: tuple[int, ...]
    extents: tuple[int, ...]

    @once
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-size // extent) for size, extent in zip(self.shape, self.extents, strict=True))

    def __len__(self) -> int:
        return prod(self.counts)

    def tile(self, number: int) -> Tile:
        spans = []
        for size, extent, count in zip(self.shape[::-1], self.extents[::-1], self.counts[::-1], strict=True):
            number, place = divmod(number, count)
            spans.append(slice(place * extent, min(size, (place + 1) * extent)))
        return tuple(spans[::-1])


def spans_of(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def tile_shape(tile: Tile) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in tile)


def mesh(axes: Sequence[Array]) -> Array:
    """Every combination of the axes' values in C order, as points: a row for each axis."""
    points = np.empty((len(axes), *map(len, axes)))
    for number, values in enumerate(axes):
        points[number] = values.reshape(-1, *[1] * (len(axes) - number - 1))
    return points.reshape(len(axes), prod(points.shape[1:]))


def cut(axes: Sequence[Array], tile: Tile) -> list[Array]:
    """The values of each axis within a tile."""
    return [values[span] for values, span in zip(axes, tile, strict=True)]


def cells_per_tile(cells: int, seconds: float, workers: int, most: int = MAX_CELLS) -> int:
    """How many cells a tile should hold, where all `cells` take one worker `seconds`."""
    each = seconds / workers
    tile_seconds = min(MAX_SECONDS, max(4 * MIN_SECONDS, each / 4, min(each, _SHORT_SECONDS)))
    return max(1, min(most, int(cells * tile_seconds / max(seconds, 1e-9))))


def fill_extents(shape: Sequence[int], cells: int, order: Sequence[int] | None = None) -> tuple[int, ...]:
    """A box of at most `cells` cells that takes whole axes in `order` (last axis first) while they fit."""
    extents = [1] * len(shape)
    for axis in range(len(shape))[::-1] if order is None else order:
        pieces = -(-shape[axis] // max(1, cells))
        extents[axis] = -(-shape[axis] // pieces)
        cells //= extents[axis]
    return tuple(extents)


@dataclass(eq=False)
class Method(ABC):
    """A way to fill the tiles of a grid of some shape."""

    shape: tuple[int, ...]
    seconds: float
    """For one thread, over the whole grid."""

    is_exact = True
    """False where a shortcut may have cost the last digits, so that the lowest cell wants confirming."""

    @property
    def name(self) -> str:
        return "direct"

    @property
    def kernel_seconds(self) -> float:
        """The part of its time that a faster back end would cut."""
        return self.seconds

    def build(self, work: Any) -> None:  # noqa: B027
        """Do what all its tiles share, before any of them. `work` is the `KnotWork` for any long sums."""

    @abstractmethod
    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        """Fresh layers for the tile that has these values along each axis."""

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        """A tile of at most `most` cells, where the whole sweep takes one worker `seconds`."""
        return fill_extents(self.shape, cells_per_tile(prod(self.shape), seconds, workers, most))
