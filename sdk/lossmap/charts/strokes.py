"""A path as it is drawn over a view: cut at the edges, however far beyond them it swings."""

from dataclasses import dataclass

import numpy as np

from lossmap.charts.tracks import Track
from lossmap.charts.views import View
from lossmap_kernels.arrays import Array

_HUGE = np.finfo(float).max / 4


@dataclass(frozen=True)
class Stroke:
    """The steps inside the view, and the points where the path leaves or comes back. NaN lifts the pen."""

    places: list[Array]
    """Along each axis."""
    loss: Array
    step: Array
    """That by which the path has got there."""
    is_step: Array
    has_start: bool
    has_end: bool
    """Whether the first point is the run's start, and the last its end. A diverged run has none."""


def stroke(track: Track, view: View) -> Stroke:
    values = np.array([track.params[name] for name in view.names]).clip(-_HUGE, _HUGE)
    low, high = (np.array([[points[end]] for points in view.points]) for end in (0, -1))
    inside = np.all((low <= values) & (values <= high), axis=0)
    # A diverged run is dropped once it has left for good: its ever wider swings would stripe the picture.
    diverged = track.status == "diverged"
    count = np.flatnonzero(inside).max(initial=0) + 2 if diverged else len(inside)
    inside, step = inside[:count], track.step[:count]
    points = np.vstack([values, np.nan_to_num(track.loss, nan=_HUGE).clip(-_HUGE, _HUGE)])[:, :count]

    # The segment that leads to each point may come in, and may go out, after which the pen is lifted.
    before = np.column_stack([points[:, 0], points[:, :-1]])
    entries, comes_in = _exits(points, before, low, high)
    exits, goes_out = _exits(before, points, low, high)
    slots = np.stack([entries, exits, np.full_like(points, np.nan), points], axis=-1)
    used = np.column_stack([comes_in, goes_out, goes_out, inside])
    *kept, loss = slots[:, used]
    point, slot = np.nonzero(used)
    places = [ruler.place(each) for ruler, each in zip(view.rulers, kept, strict=True)]
    return Stroke(places, loss, step[point], slot == 3, bool(inside[0]), bool(inside[-1]) and not diverged)


def _exits(starts: Array, stops: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Where each segment leaves the box, and whether it does. The last row, the loss, is carried along."""
    with np.errstate(all="ignore"):
        moves = stops - starts
        start, move = starts[:-1], moves[:-1]
        ahead, behind = np.where(move < 0, low, high), np.where(move < 0, high, low)
        is_between = (low <= start) & (start <= high)
        leaving = np.where(move == 0, np.where(is_between, np.inf, -np.inf), (ahead - start) / move)
        entering = np.where(move == 0, -np.inf, (behind - start) / move)
        share = leaving.min(axis=0)
        exits = starts + share * moves
    # Rounding would put an exit far from the low end of a log axis.
    exits[:-1] = np.where(leaving == share, ahead, exits[:-1]).clip(low, high)
    ends_outside = np.any((stops[:-1] < low) | (stops[:-1] > high), axis=0)
    return exits, ends_outside & (share <= 1) & (share >= entering.max(axis=0, initial=0))
