"""A surface as it is drawn: on one or two axes, with no more cells than a picture can show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from lossmap.charts.captions import axis_label, held_axes, swept_axes
from lossmap.charts.rulers import ruler
from lossmap.landscape import Landscape
from lossmap.schema.reply import Argmin
from lossmap_kernels.arrays import Array

_SLAB = 1 << 20
"""The cells that are compared at a time."""


@dataclass
class View:
    land: Landscape
    names: Sequence[str]
    points: list[Array]
    """The values along each axis, ascending."""
    cells: Array
    """Float64, NaN where there is no finite value."""
    unthinned: tuple[list[Array], Array] | None = None
    """The points and the cells, where those above are fewer."""
    starts: list[Array] = field(default_factory=list)
    """Along each axis, the least value that each point stands for."""

    def __post_init__(self) -> None:
        self.cells = np.where(np.isfinite(self.cells), self.cells.astype(np.float64), np.nan)
        axes = dict(zip(self.names, self.points, strict=True))
        self.rulers = [
            ruler(float(at[0]), float(at[-1]), self.land.scales[name] == "log") for name, at in axes.items()
        ]
        self.places = self.place(axes)
        self.labels = [
            each.label(axis_label(self.land, name)) for name, each in zip(axes, self.rulers, strict=True)
        ]
        self.log = [each.log for each in self.rulers]

    def place(self, params: Mapping[str, ArrayLike]) -> list[Array]:
        """Where some parameters are drawn along each axis."""
        return [each.place(params[name]) for name, each in zip(self.names, self.rulers, strict=True)]

    @property
    def holds_optimum(self) -> bool:
        """A slice along a further axis may pass it by."""
        return held_axes(self.land).items() <= (self.land.optimum or self.land.argmin).params.items()


def lowest_view(land: Landscape, names: Sequence[str], most: int = 400, around: Argmin | None = None) -> View:
    """The lowest loss over the other axes, with at most `most` points along each named one.

    Thinning keeps each block's lowest cell. Taking every n-th would step over a narrow valley. The argmin,
    or the cell to thin `around`, keeps its place.
    """
    assert land.loss is not None
    whole, best, order = land.loss, around or land.argmin, list(land.axes)
    if others := tuple(k for k, name in enumerate(order) if name not in names):
        whole = np.fmin.reduce(whole, axis=others)
    whole = whole.transpose([[name for name in order if name in names].index(name) for name in names])
    every = []
    for dimension, name in enumerate(names):
        values, whole = _ascending(land.axes[name], whole, dimension)
        every.append(values)
    points, starts, cells = list(every), list(every), whole
    for dimension, (name, values) in enumerate(zip(names, every, strict=True)):
        if len(values) > most:
            points[dimension], firsts = _blocks(values, most, best.params[name])
            starts[dimension], cells = values[firsts], np.fmin.reduceat(cells, firsts, axis=dimension)
    return View(land, names, points, cells, None if cells is whole else (every, whole), starts)


def cell_params(view: View) -> dict[str, Array]:
    """For each cell of a `lowest_view`, the parameters that have its loss and that its axes do not tell."""
    land, order = view.land, list(view.land.axes)
    hidden = [name for name in swept_axes(land) if view.unthinned or name not in view.names]
    if not hidden and not land.profiled:
        return {}
    surface = land.loss
    assert surface is not None
    # Each of the surface's cells belongs to one of the view's.
    mesh = dict(zip(order, np.ix_(*land.axes.values()), strict=True))
    owners = [
        np.broadcast_to(np.searchsorted(starts, mesh[name], side="right") - 1, surface.shape)
        for name, starts in zip(view.names, view.starts, strict=True)
    ]
    layers = {name: np.broadcast_to(mesh[name], surface.shape) for name in hidden} | (land.profiled or {})
    found = {name: np.full(view.cells.shape, np.nan) for name in layers}
    rows = max(1, _SLAB * len(surface) // surface.size)
    for slab in (slice(first, first + rows) for first in range(0, len(surface), rows)):
        is_lowest = surface[slab] == view.cells[tuple(each[slab] for each in owners)]
        cells = tuple(each[slab][is_lowest] for each in owners)
        for name, layer in layers.items():
            found[name][cells] = layer[slab][is_lowest]
    return found


def sampled_view(land: Landscape, surface: Array, names: Sequence[str], most: int = 400) -> View:
    """Evenly picked cells of a surface that has no minimum to keep. Other axes stay at the argmin."""
    picks = []
    for (name, values), best in zip(land.axes.items(), land.argmin.index, strict=True):
        order = np.unique(values, return_index=True)[1] if name in names else np.array([best])
        picks.append(order[spread(len(order), most)])
    places = [list(land.axes).index(name) for name in names]
    cells = np.moveaxis(surface[np.ix_(*picks)], places, range(len(places)))
    points = [land.axes[name][picks[place]] for name, place in zip(names, places, strict=True)]
    return View(land, names, points, cells.reshape([len(values) for values in points]))


def spread(count: int, most: int) -> Array:
    """At most `most` evenly spaced indices below `count`, the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _ascending(values: Array, cells: Array, dimension: int) -> tuple[Array, Array]:
    if values[0] > values[-1]:
        values, cells = values[::-1], np.flip(cells, dimension)
    if np.all(values[1:] > values[:-1]):  # The usual case, which copies nothing.
        return values, cells
    values, order = np.unique(values, return_index=True)
    return values, cells.take(order, dimension)


def _blocks(values: Array, most: int, best: float) -> tuple[Array, Array]:
    """The value that stands for each block, and where each starts. The ends and the argmin stay in place."""
    # Each end is a block.
    edges = np.concatenate([[0], 1 + spread(len(values) - 1, most - 1), [len(values)]])
    standing = values[(edges[:-1] + edges[1:] - 1) // 2]
    standing[np.searchsorted(values[edges[:-1]], best, side="right") - 1] = best
    return standing, edges[:-1]
