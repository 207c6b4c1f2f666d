"""The basin map: a hue for the minimum that each cell's descent reaches, paler where that took longer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lossmap.charts.captions import assignments, kind_line, number
from lossmap.charts.marks import BLANK, Mark, point_mark
from lossmap.charts.samples import CATEGORY_COLOURS
from lossmap.charts.views import View, sampled_view
from lossmap.landscape import Landscape
from lossmap_kernels.arrays import Array

TITLE = "Where each cell's descent ends; paler is slower"
_NAMED = 8
"""The best minima get a colour and a line of the legend."""
_GREYS = ("#707a8a", "#8c8378", "#4d5563", "#969eab", "#66605a")
_SHADES = 12


@dataclass(frozen=True)
class BasinPicture:
    view: View
    """Its cells are places among the minima, or −1."""
    steps: Array
    palette: Array
    """Rows of red, green and blue, from 0 to 255."""
    colours: Array
    """Each cell's row of the palette."""
    marks: list[Mark]
    caption: str


def basin_picture(land: Landscape, names: Sequence[str], most: int = 400) -> BasinPicture:
    assert land.basins is not None
    view, steps = (sampled_view(land, layer, names, most) for layer in (land.basins.index, land.basins.steps))
    index, slowness = view.cells.astype(int), np.log1p(steps.cells)
    hues = np.array([list(bytes.fromhex(each[1:])) for each in (*CATEGORY_COLOURS[:_NAMED], *_GREYS, BLANK)])
    paleness = np.linspace(0, 0.6, _SHADES)[:, None]
    palette = (hues[:, None] * (1 - paleness) + 255 * paleness).round().astype(np.uint8).reshape(-1, 3)
    hue = np.where(index < _NAMED, index, _NAMED + index % len(_GREYS))
    shade = ((_SHADES - 1) * (slowness / (slowness.max() or 1)) ** 2).round().astype(int)
    colours = np.where(index < 0, (len(hues) - 1) * _SHADES, hue * _SHADES + shade)
    caption = kind_line(land, names, "At the argmin of")
    return BasinPicture(view, steps.cells, palette, colours, _marks(view), caption)


def _marks(view: View) -> list[Mark]:
    minima = view.land.minima or []
    keys = [
        (colour, f"{assignments({name: each.params[name] for name in view.names})}, loss {number(each.loss)}")
        for colour, each in zip(CATEGORY_COLOURS, minima[:_NAMED], strict=False)
    ]
    keys += [(BLANK, "Did not converge")] * bool((view.cells < 0).any())
    keys += [(_GREYS[0], f"{len(minima) - _NAMED} more, in greys")] * (len(minima) > _NAMED)
    points = [point_mark("disc", view, minima[1:]), point_mark("star", view, minima[:1])]
    return points + [Mark("patch", label=label, colour=colour) for colour, label in keys]
