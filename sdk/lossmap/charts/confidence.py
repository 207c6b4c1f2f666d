"""Confidence levels as they are drawn: regions on a map, and intervals along a curve."""

from dataclasses import dataclass

import numpy as np

from lossmap.account.words import percent
from lossmap.charts.captions import number
from lossmap.charts.views import View


@dataclass(frozen=True)
class Region:
    loss: float
    label: str
    label_at: tuple[float, float] | None
    """None where the label would cover the region."""
    block: list[tuple[int, int]]
    """The start and stop, along each axis, of the cells that its edge runs through."""


_MOST_NAMED = 5
"""A legend sums up more levels than these."""


def regions(view: View) -> list[Region]:
    # A region that holds no cell cannot be traced, and one that holds them all has no edge here.
    lowest, highest = np.nanmin(view.cells), np.nanmax(view.cells)
    shares = {level.loss: level.probability for level in view.land.confidence or ()}
    found, height = [], len(view.points[1])
    labelled: list[int] = []
    for loss in sorted(loss for loss in shares if lowest < loss < highest):
        i, j = np.nonzero(view.cells < loss)
        edge = j.max() if len(labelled) % 2 else j.min()  # Below and above by turns, so that few collide.
        place = view.points[0][int(np.median(i[j == edge]))], view.points[1][edge]
        roomy = np.ptp(j) > 0.1 * height and all(abs(edge - other) > 0.035 * height for other in labelled)
        labelled += [edge] * bool(roomy)
        block = [(max(inside.min() - 1, 0), inside.max() + 2) for inside in (i, j)]
        found.append(Region(loss, percent(shares[loss]), place if roomy else None, block))
    return found


def regions_label(shown: list[Region]) -> str:
    if len(shown) > _MOST_NAMED:
        return f"Joint confidence at {len(shown)} levels, {shown[0].label} to {shown[-1].label}"
    return f"{', '.join(region.label for region in shown)} joint confidence"


def _interval_levels(view: View) -> dict[float, tuple[float | None, float | None]]:
    return {at.probability: at.interval for at in view.land.confidence or () if at.interval is not None}


def intervals(view: View) -> list[tuple[float, float]]:
    """Each one's ends. An open one runs to the end of the axis."""
    (points,) = view.points
    return [
        (points.min() if low is None else low, points.max() if high is None else high)
        for low, high in _interval_levels(view).values()
    ]


def interval_opacity(view: View) -> float:
    """However many lie over one another, the curve shows through."""
    return 0.48 / max(4, len(_interval_levels(view)))


def intervals_labels(view: View) -> list[str]:
    levels = _interval_levels(view)
    if len(levels) > _MOST_NAMED:
        return [f"Confidence at {len(levels)} levels, {percent(min(levels))} to {percent(max(levels))}"]
    bounds = view.land.model.bounds.get(view.names[0], ())

    def words(end: float | None) -> str:
        return "beyond the grid" if end is None else number(end) + " (bound)" * (end in bounds)

    return [f"{percent(at)} confidence: {words(low)} to {words(high)}" for at, (low, high) in levels.items()]
