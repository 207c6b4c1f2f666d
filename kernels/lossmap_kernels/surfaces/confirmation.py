"""Confirming a shortcut's lowest cell on the real rows."""

from functools import partial

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst
from lossmap_kernels.objective.certificate import TOLERANCES
from lossmap_kernels.surfaces.surface import Surface
from lossmap_kernels.sweep import Cell, Execution, Swept
from lossmap_kernels.tiles import tile_shape

_LEAST_RIVALS, _MOST_RIVALS, _MOST_ROWS = 8, 64, 1 << 20
"""How many of the lowest cells are summed, as the rows of them all allow. Only a level floor has more."""


def confirm_lowest(surface: Surface, swept: Swept, execution: Execution) -> None:
    """Sum the rows at every cell that the error leaves a chance of being lowest, and put the lowest first.

    A surface that is not held has only its best cell to offer.
    """
    if all(map(surface.is_exact, surface.parts.by_prefix)):
        return
    summary, arrays, _ = swept
    for prefix, objective in surface.parts.by_prefix.items():
        if (name := prefix + "loss") not in summary["best"] or surface.is_exact(prefix):
            continue
        best, layer = summary["best"][name], arrays.get(name)
        most = min(max(_MOST_ROWS // len(objective.rows), _LEAST_RIVALS), _MOST_RIVALS)
        cells = [best] if layer is None else _rivals(swept, name, most)
        losses = objective.by_rows().losses(np.column_stack([_point(surface, cell) for cell in cells]))
        losses = losses.astype(surface.dtype)
        for cell, loss in zip(cells, losses.tolist(), strict=True):
            cell["values"][name] = loss
        summary["best"][name] = cells[or_worst(losses).argmin()]
        if layer is not None:
            execution.amend(layer, partial(_amend, layer, cells, losses, is_level=len(cells) == most))
    for cell in summary["best"].values():
        cell["values"] |= {name: float(layer[*cell["index"]]) for name, layer in arrays.items()}


def _amend(layer: Array, cells: list[Cell], losses: Array, is_level: bool) -> None:
    for cell, loss in zip(cells, losses, strict=True):
        layer[*cell["index"]] = loss
    if is_level:  # None of the rest may lie below.
        np.maximum(layer, losses.min(), out=layer)


def _rivals(swept: Swept, name: str, most: int) -> list[Cell]:
    """In the order of the grid. Only the tiles that reach low enough are looked through."""
    layer, found = swept.arrays[name], []
    level = nudged(swept.summary["best"][name]["values"][name], 4 * TOLERANCES["float64"])
    for tile, summary in swept.tiles:
        if name in summary["best"] and summary["best"][name]["values"][name] <= level:
            within = np.unravel_index(np.flatnonzero(layer[tile] <= level), tile_shape(tile))
            places = [at + span.start for at, span in zip(within, tile, strict=True)]
            found.append(np.ravel_multi_index(places, layer.shape))
    near = np.sort(np.concatenate(found))
    near = np.sort(near[np.argsort(layer.take(near), kind="stable")[:most]])
    indices = np.column_stack(np.unravel_index(near, layer.shape)).tolist()
    return [
        Cell(index=at, values={key: float(each[*at]) for key, each in swept.arrays.items()}) for at in indices
    ]


def _point(surface: Surface, cell: Cell) -> list[float]:
    swept = [values[at] for values, at in zip(surface.grid.axes, cell["index"], strict=True)]
    return swept + [cell["values"][f"profiled_{k}"] for k in range(len(surface.grid.profiled))]
