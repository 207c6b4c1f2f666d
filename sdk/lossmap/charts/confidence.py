"""Confidence levels as they are drawn: regions on a map, and intervals along a curve."""

from dataclasses import dataclass

import numpy as np

from lossmap.charts.captions import number, percent
from lossmap.charts.views import View


@dataclass(frozen=True)
class Region:
    loss: float
    label: str
    label_at: tuple[float, float] | None
    """None where the label would cover the region."""
    block: list[tuple[int, int]]
    """The start and stop, along each axis, of the cells that its edge runs through."""


def regions(view: View) -> list[Region]:
    # A region that holds no cell cannot be traced, and one that holds them all has no edge here.
    lowest, highest = np.nanmin(view.cells), np.nanmax(view.cells)
    shares = {level.loss: level.probability for level in view.land.confidence or ()}
    found = []
    for k, loss in enumerate(sorted(loss for loss in shares if lowest < loss < highest)):
        i, j = np.nonzero(view.cells < loss)
        edge = j.max() if k % 2 else j.min()  # Below and above by turns, so that no labels collide.
        place = view.points[0][int(np.median(i[j == edge]))], view.points[1][edge]
        roomy = np.ptp(j) > 0.1 * len(view.points[1])
        block = [(max(inside.min() - 1, 0), inside.max() + 2) for inside in (i, j)]
        found.append(Region(loss, percent(shares[loss]), place if roomy else None, block))
    return found


def regions_label(shown: list[Region]) -> str:
    return f"{', '.join(region.label for region in shown)} joint confidence"


def intervals(view: View) -> list[tuple[str, tuple[float, float]]]:
    """Each interval's label and ends. An open one runs to the end of the axis."""
    (points,), found = view.points, []
    for level in view.land.confidence or ():
        if level.interval is not None:
            low, high = level.interval
            ends = points.min() if low is None else low, points.max() if high is None else high
            words = " to ".join("beyond the grid" if end is None else number(end) for end in level.interval)
            found.append((f"{percent(level.probability)} confidence: {words}", ends))
    return found
