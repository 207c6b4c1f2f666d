"""Marks and paths on matplotlib's axes. Drawing them returns their legend entries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from lossmap.charts.marks import INK, Mark
from lossmap.charts.strokes import stroke
from lossmap.charts.tracks import Track
from lossmap.charts.views import View
from lossmap.plots.style import HATCHED, RULE, halo, legend_text, literal
from lossmap_kernels.arrays import Array

Lift = Callable[[ArrayLike], Array] | None
"""What turns a loss into a height: on a curve and in three dimensions, but not on a map."""

_POINT = {"ls": "", "mfc": "white", "mew": 0.9, "zorder": 6, "in_layout": False}
_UNDER_POINTS = {"zorder": 5.5, "path_effects": halo(3.5)}
_LINES: dict[str, Any] = {
    "star": _POINT | {"marker": "*", "ms": 14, "clip_on": False},
    "diamond": _POINT | {"marker": "D", "ms": 6.5, "clip_on": False},
    "disc": _POINT | {"marker": "o", "ms": 6.5},
    "square": _POINT | {"marker": "s", "ms": 5.5},
    "ring": _POINT | {"marker": "o", "ms": 15, "mfc": "none", "mew": 2, **_UNDER_POINTS},
    "line": {},
    "dashed": {"ls": "--"},
    "dotted": {"ls": ":"},
    "region": {"zorder": 3, "gid": "region"},
}
_KEYS: dict[str, Any] = _LINES | {
    "dots": {"ls": "", "marker": "o", "ms": 4},
    "region": {"path_effects": halo(3.5, "#440154")},
    "none": {"ls": ""},
}
_TAG = {"size": 7.5, "color": "white", "ha": "center", "va": "center", "zorder": 5}
_TAG_BOX = {"boxstyle": "round,pad=0.15", "facecolor": INK, "linewidth": 0, "alpha": 0.7}


def draw_marks(ax: Axes, marks: Sequence[Mark], lift: Lift = None) -> list[Artist]:
    for mark in marks:
        if mark.places:
            heights = [lift(mark.loss)] if lift and mark.loss is not None else []
            _draw(ax, mark, [*mark.places, *heights])
    return [_key(mark, legend_text(ax, mark.label)) for mark in marks if mark.label]


def _draw(ax: Any, mark: Mark, points: list[Array]) -> None:
    match mark.shape:
        case "dots":
            _dots(ax, mark, *points)
        case "tag":
            ax.text(*np.ravel(points), mark.text, bbox=_TAG_BOX, **_TAG)
        case "band":
            ax.axvspan(*points[0], color=mark.colour, lw=0)
        case "area":
            ax.fill_between(*points, color=mark.colour, lw=0, zorder=1.5)
        case "bars":
            ax.stairs(points[1], points[0], fill=True, fc=(mark.colour, 0.18), ec=mark.colour, lw=0.8)
        case _:
            label = literal(mark.label, 84)
            ax.plot(*points, color=mark.colour, lw=mark.width, label=label, **_LINES[mark.shape])
            if mark.text:
                _name(ax, literal(mark.text, 24), np.ravel(points))


def _dots(ax: Axes, mark: Mark, x: Array, y: Array) -> None:
    size, alpha = (22, 0.9) if len(x) <= 200 else (7, 0.45)
    ax.scatter(x, y, size, mark.colour, alpha=alpha, linewidths=0, zorder=2)
    if mark.errors is not None:
        ends = y - mark.errors, y + mark.errors
        ax.vlines(x, *ends, np.ravel(mark.colour).tolist(), linewidth=0.8, alpha=0.8, zorder=1.8)
        for end in ends:  # Caps, which a legend keeps clear of as it does of points.
            ax.scatter(x, end, 12, mark.colour, marker="_", linewidths=0.8, zorder=1.8)


def _name(ax: Any, name: str, point: Array) -> None:
    look = {"color": INK, "size": 8.5, "zorder": 7, "path_effects": halo(2.5), "in_layout": False}
    if len(point) == 3:
        ax.text(*point, f"  {name}", va="bottom", **look)
    else:
        ax.annotate(name, tuple(point), (9, 8), textcoords="offset points", **look)


def _key(mark: Mark, label: str) -> Artist:
    if mark.shape in _KEYS:
        return Line2D([], [], color=mark.colour, lw=mark.width, label=label, **_KEYS[mark.shape])
    if mark.shape == "blank":
        return Patch(label=label, **HATCHED)
    return Patch(facecolor=mark.colour, edgecolor=RULE if mark.shape == "patch" else "none", label=label)


def draw_paths(ax: Axes, paths: Sequence[Track], view: View, lift: Lift = None) -> list[Artist]:
    """A ring at the start, a dot at each step while they can be told apart, and a disc at the end.

    On a curve there are only the dots: lines between the steps would be chords across it.
    """
    entries: list[Artist] = []
    joined = len(view.names) == 2
    for track in paths:
        cut = stroke(track, view)
        points = [*cut.places, lift(cut.loss)] if lift else cut.places
        entries += ax.plot(
            *points,
            color=track.colour,
            linewidth=1.6,
            linestyle="-" if joined else "",
            marker="o" if len(track.step) <= 60 or not joined else "",
            markevery=np.flatnonzero(cut.is_step).tolist(),
            markersize=2.5 if joined else 3.5,
            path_effects=halo(2.6) if joined else [],
            label=literal(track.label),
            zorder=3.5 if track.status == "diverged" else 4,
            gid="path",
        )
        end: dict[str, Any] = {"marker": "o", "color": track.colour, "zorder": 5, "gid": "path"}
        if cut.has_start:
            ax.plot(*(c[:1] for c in points), ms=6.5, mfc="white", mew=1.6, **end)
        if cut.has_end:
            ax.plot(*(c[-1:] for c in points), ms=6, mec="white", **end)
    return entries
