"""Confidence intervals as they are drawn along a curve."""

from lossmap.account.words import percent
from lossmap.charts.captions import resolved
from lossmap.charts.views import View
from lossmap_kernels.arrays import Array

MOST_NAMED = 5
"""A legend sums up more levels than these."""


def _interval_levels(view: View) -> dict[float, tuple[float | None, float | None]]:
    return {at.probability: at.interval for at in view.land.confidence or () if at.interval is not None}


def intervals(view: View) -> list[Array]:
    """The places of each one's ends. An open one runs to the end of the axis."""
    (points,), (ruler,) = view.points, view.rulers
    return [
        ruler.place([points[0] if low is None else low, points[-1] if high is None else high])
        for low, high in _interval_levels(view).values()
    ]


def interval_opacity(view: View) -> float:
    """However many lie over one another, the curve shows through."""
    return 0.48 / max(4, len(_interval_levels(view)))


def intervals_labels(view: View) -> list[str]:
    levels = _interval_levels(view)
    if len(levels) > MOST_NAMED:
        return [f"Confidence at {len(levels)} levels, {percent(min(levels))} to {percent(max(levels))}"]
    bounds = view.land.model.bounds.get(view.names[0], ())
    step = float(view.points[0].max() - view.points[0].min()) / 5

    def words(end: float | None) -> str:
        return "beyond the grid" if end is None else resolved(end, step) + " (bound)" * (end in bounds)

    return [f"{percent(at)} confidence: {words(low)} to {words(high)}" for at, (low, high) in levels.items()]
