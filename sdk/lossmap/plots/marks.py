"""What is drawn over a map: paths, minima and confidence regions. Each returns its legend entries."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from lossmap.charts.captions import best_label
from lossmap.charts.regions import regions
from lossmap.charts.rulers import straighten
from lossmap.charts.strokes import stroke
from lossmap.charts.tracks import Track
from lossmap.charts.views import View
from lossmap.plots.style import INK, halo, legend_text, literal
from lossmap_kernels.arrays import Array

Lift = Callable[[ArrayLike], Array] | None
"""What turns a loss into a height: on a curve and in three dimensions, but not on a map."""


def coordinates(view: View, places: Sequence[Array], loss: ArrayLike, lift: Lift) -> list[Array]:
    """Matplotlib's 3-D axes draw no log scale, so they are given logarithms."""
    if lift is None:
        return list(places)
    return [*(map(straighten, places, view.log) if len(places) == 2 else places), lift(loss)]


def mark_path(ax: Axes, track: Track, view: View, lift: Lift = None) -> Line2D:
    """A ring at the start, a dot at each step while they can be told apart, and a disc at the end.

    On a curve there are only the dots: lines between the steps would be chords across it.
    """
    before, cut, joined = len(ax.lines), stroke(track, view), len(view.names) == 2
    points = coordinates(view, cut.places, cut.loss, lift)
    (line,) = ax.plot(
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
    )
    if cut.has_start:
        ax.plot(*(c[:1] for c in points), "o", ms=6.5, mfc="white", mec=track.colour, mew=1.6, zorder=5)
    if cut.has_end:
        ax.plot(*(c[-1:] for c in points), "o", ms=6, mfc=track.colour, mec="white", zorder=5)
    for artist in list(ax.lines)[before:]:
        artist.set_gid("path")
    return line


def mark_point(ax: Axes, position: Sequence[Array], label: str, marker: str = "*") -> Line2D:
    size = 14 if marker == "*" else 6.5
    (point,) = ax.plot(*np.reshape(position, (-1, 1)), marker, ms=size, mfc="white", mec=INK, mew=0.9)
    point.set(zorder=6, label=legend_text(ax, label), clip_on=False, in_layout=False)
    return point


def mark_best(ax: Axes, view: View, lift: Lift = None) -> Line2D:
    best = view.land.optimum or view.land.argmin
    return mark_point(ax, coordinates(view, view.place(best.params), best.loss, lift), best_label(view.land))


def mark_confidence(ax: Axes, view: View, *, labelled: bool = True) -> list[Artist]:
    if not (shown := regions(view)):
        return []
    box = {"boxstyle": "round,pad=0.15", "facecolor": INK, "linewidth": 0, "alpha": 0.7}
    for region in shown.drawn:
        ax.plot(*region.edge, color="white", linewidth=1, zorder=3, gid="region")
        if labelled and (place := region.label_at):
            ax.text(*place, region.label, size=7.5, c="white", ha="center", va="center", bbox=box, zorder=5)
    key = {"linestyle": "-" if shown.drawn else "", "path_effects": halo(3.5, "#440154")}
    return [Line2D([], [], color="white", linewidth=1, label=legend_text(ax, shown.label), **key)]  # type: ignore[arg-type]
