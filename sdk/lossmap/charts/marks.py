"""What is drawn on a chart and named in its legend. `plots.marks` and `web/marks.js` draw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lossmap.charts.views import View
from lossmap_kernels.arrays import Array

INK, MUTED, BLANK, ACCENT = "#1b2230", "#5d6778", "#eceef2", "#31688e"

Point = Literal["star", "diamond", "disc", "square", "ring", "dots", "tag"]
"""A tag is only its text."""
Line = Literal["line", "dashed", "dotted", "region", "boundary"]
"""A boundary is where the last of its places, a probability, crosses a half. Only the page draws one."""
Shade = Literal["band", "area", "bars"]
"""A band lies between two x, an area between a low and a high y at each x, and bars between their edges."""
Key = Literal["patch", "blank", "none"]


@dataclass(frozen=True)
class Mark:
    """Without places it is only in the legend, and without a label only on the chart."""

    shape: Point | Line | Shade | Key
    places: Sequence[Array] = ()
    """Along each axis but that of the loss."""
    loss: Array | None = None
    label: str = ""
    colour: Any = INK
    """Dots may have one each."""
    width: float = 1.5
    """Of a line, in points."""
    text: str = ""
    errors: Array | None = None


def point_mark(shape: Point, view: View, points: Sequence[Any], **look: Any) -> Mark:
    """At some of a landscape's points, which each have `params` and a `loss`."""
    places = view.place({name: [point.params[name] for point in points] for name in view.names})
    return Mark(shape, places, np.array([point.loss for point in points], dtype=float), **look)
