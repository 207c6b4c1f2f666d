"""What is drawn over a map: paths, minima and confidence regions. Each returns its legend entries."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from lossmap.charts.captions import best_label
from lossmap.charts.confidence import regions, regions_label
from lossmap.charts.tracks import Track
from lossmap.charts.views import View
from lossmap.plots.style import INK, halo, literal
from lossmap_kernels.arrays import Array


def mark_path(ax: Axes, track: Track, coordinates: Sequence[Array], *, joined: bool = True) -> Line2D:
    """A ring at the start, a dot at each step while they can be told apart, and a disc at the end."""
    before = len(ax.lines)
    (line,) = ax.plot(
        *coordinates,
        color=track.colour,
        linewidth=1.6,
        linestyle="-" if joined else "",
        marker="o" if len(track.step) <= 60 or not joined else "",
        markersize=2.5 if joined else 3.5,
        path_effects=halo(2.6) if joined else [],
        label=literal(track.label),
        zorder=3.5 if track.status == "diverged" else 4,
    )
    ax.plot(*(c[:1] for c in coordinates), "o", ms=6.5, mfc="white", mec=track.colour, mew=1.6, zorder=5)
    if track.status != "diverged":
        ax.plot(*(c[-1:] for c in coordinates), "o", ms=6, mfc=track.colour, mec="white", zorder=5)
    for artist in list(ax.lines)[before:]:
        artist.set_gid("path")
    return line


def mark_point(ax: Axes, position: Sequence[float], label: str, marker: str = "*") -> Line2D:
    size = 14 if marker == "*" else 6.5
    (point,) = ax.plot(*np.reshape(position, (-1, 1)), marker, ms=size, mfc="white", mec=INK, mew=0.9)
    point.set(zorder=6, label=literal(label, 84), clip_on=False, in_layout=False)
    return point


def mark_best(ax: Axes, view: View, floor: float = 0) -> Line2D:
    """On a curve the mark is at its loss, but not below `floor`."""
    best = view.land.optimum or view.land.argmin
    place = [*(best.params[name] for name in view.names), max(best.loss, floor)]
    return mark_point(ax, place[:2], best_label(view.land, best, view.names))


def mark_confidence(ax: Axes, view: View, *, labelled: bool = True) -> list[Artist]:
    if not (shown := regions(view)):
        return []
    levels = [region.loss for region in shown]
    ax.contour(*view.points, view.cells.T, levels, colors="white", linewidths=1, zorder=3)
    box = {"boxstyle": "round,pad=0.15", "facecolor": INK, "linewidth": 0, "alpha": 0.7}
    for region in shown:
        if labelled and (place := region.label_at):
            ax.text(*place, region.label, size=7.5, c="white", ha="center", va="center", bbox=box, zorder=5)
    label = regions_label(shown)
    return [Line2D([], [], color="white", linewidth=1, path_effects=halo(3.5, "#440154"), label=label)]
