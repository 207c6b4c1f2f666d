"""Confidence intervals as they are drawn along a curve."""

from math import ceil

from lossmap.account.words import percent
from lossmap.charts.captions import resolved
from lossmap.charts.marks import ACCENT, Mark
from lossmap.charts.views import View

MOST_NAMED = 5
"""A legend sums up more levels than these."""


def interval_marks(view: View) -> list[Mark]:
    """An open one runs to the end of the axis."""
    levels = {at.probability: at.interval for at in view.land.confidence or () if at.interval is not None}
    (name,), (points,), (ruler,) = view.names, view.points, view.rulers

    def words(end: float | None) -> str:
        if end is None:
            return "beyond the grid"
        is_bound = end in view.land.model.bounds.get(name, ())
        return resolved(end, float(points[-1] - points[0]) / 5) + " (bound)" * is_bound

    # However many lie over one another, the curve shows through.
    colour = f"{ACCENT}{ceil(120 / max(4, len(levels))):02x}"
    bands, labels = [], []
    for probability, (low, high) in levels.items():
        ends = points[0] if low is None else low, points[-1] if high is None else high
        bands.append(Mark("band", [ruler.place(ends)], colour=colour))
        labels.append(f"{percent(probability)} confidence: {words(low)} to {words(high)}")
    if len(levels) > MOST_NAMED:
        labels = [f"Confidence at {len(levels)} levels, {percent(min(levels))} to {percent(max(levels))}"]
    return bands + [Mark("band", label=label, colour=colour) for label in labels]
