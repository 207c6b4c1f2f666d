"""A surface as it is drawn: on one or two axes, with no more cells than a picture can show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lossmap.charts.captions import axis_label
from lossmap.landscape import Landscape
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError


@dataclass
class View:
    land: Landscape
    names: Sequence[str]
    points: list[Array]
    """The values along each axis: ascending, but for the explorer, which keeps the grid's order."""
    cells: Array
    """Float64, NaN where there is no finite value."""
    thinned: bool = False

    def __post_init__(self) -> None:
        self.cells = np.where(np.isfinite(self.cells), self.cells.astype(np.float64), np.nan)
        self.labels = [axis_label(self.land, name) for name in self.names]
        self.log = [self.land.scales[name] == "log" for name in self.names]


def lowest_view(land: Landscape, names: Sequence[str], most: int = 400, *, test: bool = False) -> View:
    """The lowest loss over the other axes, with at most `most` points along each named one.

    Thinning keeps each block's lowest cell. Taking every n-th would step over a narrow valley.
    """
    cells = _required(land.test_loss if test else land.loss)
    best = (land.test_argmin if test else None) or land.argmin
    order = list(land.axes)
    if others := tuple(k for k, name in enumerate(order) if name not in names):
        cells = np.fmin.reduce(cells, axis=others)
    cells = cells.transpose([[name for name in order if name in names].index(name) for name in names])
    points, thinned = [], False
    for dimension, name in enumerate(names):
        values, cells = _ascending(land.axes[name], cells, dimension)
        if len(values) > most:
            values, starts = _blocks(values, most, best.params[name])
            cells, thinned = np.fmin.reduceat(cells, starts, axis=dimension), True
        points.append(values)
    return View(land, names, points, cells, thinned)


def sampled_view(land: Landscape, surface: Array | None, names: Sequence[str], most: int = 400) -> View:
    """Evenly picked cells of a surface that has no minimum to keep. Other axes stay at the argmin."""
    picks = []
    for (name, values), best in zip(land.axes.items(), land.argmin.index, strict=True):
        order = np.unique(values, return_index=True)[1] if name in names else np.array([best])
        picks.append(order[spread(len(order), most)])
    places = [list(land.axes).index(name) for name in names]
    cells = np.moveaxis(_required(surface)[np.ix_(*picks)], places, range(len(places)))
    points = [land.axes[name][picks[place]] for name, place in zip(names, places, strict=True)]
    return View(land, names, points, cells.reshape([len(values) for values in points]))


def spread(count: int, most: int) -> Array:
    """At most `most` evenly spaced indices below `count`, the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def straighten(values: Array, log: bool) -> Array:
    """Coordinates in which an axis is evenly spaced. A log axis may lie on either side of zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sign(values) * np.log10(np.abs(values)) if log else values


def _required(surface: Array | None) -> Array:
    if surface is None:
        raise InputError(
            "plot: this landscape holds no surface to draw. Compute it with surface set to true."
        )
    return surface


def _ascending(values: Array, cells: Array, dimension: int) -> tuple[Array, Array]:
    if values[0] > values[-1]:
        values, cells = values[::-1], np.flip(cells, dimension)
    if np.all(values[1:] > values[:-1]):  # The usual case, which copies nothing.
        return values, cells
    values, order = np.unique(values, return_index=True)
    return values, cells.take(order, dimension)


def _blocks(values: Array, most: int, best: float) -> tuple[Array, Array]:
    """The value that stands for each block, and where each starts. The ends and the argmin stay in place."""
    edges = spread(len(values) + 1, most + 1)
    standing = values[(edges[:-1] + edges[1:] - 1) // 2]
    standing[[0, -1]] = values[[0, -1]]
    standing[np.searchsorted(values[edges[:-1]], best, side="right") - 1] = best
    return standing, edges[:-1]
