"""The data under a model: points with their error bars or a histogram, in a colour for each group."""

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator

from lossmap.charts.histograms import Histogram
from lossmap.charts.samples import Sample
from lossmap.plots.style import MUTED, dress, literal, log_ticks
from lossmap_kernels.arrays import Array


def dots(ax: Axes, x: Array, y: Array, colour: str | Array = MUTED, label: str = "") -> Artist:
    size, alpha = (22, 0.9) if len(x) <= 200 else (7, 0.45)
    return ax.scatter(x, y, size, colour, alpha=alpha, linewidths=0, label=label, zorder=2)


def group_colours(sample: Sample, alone: str = MUTED) -> Array:
    return np.array([group.colour if sample.is_grouped else alone for group in sample.groups])


def group_keys(sample: Sample, linestyle: str = "") -> Iterator[Artist]:
    for group in sample.groups if sample.names_groups else ():
        yield Line2D([], [], c=group.colour, ls=linestyle, marker="o", ms=4, label=literal(group.label, 32))


def hold_limits(ax: Axes) -> None:
    """The data sets the limits. A poor candidate leaves the picture."""
    ax.margins(0.04, 0.12)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())


def draw_points(ax: Axes, sample: Sample, log: bool) -> None:
    (x,), y = sample.inputs.values(), sample.observed.ravel()
    x, colours = x.ravel(), group_colours(sample)[sample.membership]
    if log:
        _log_x(ax, x)
    if sample.means_of:  # They vary little, and an offset for the ticks would land on the caption.
        ax.ticklabel_format(axis="y", useOffset=False)
    dots(ax, x, y, colours)
    if (errors := sample.error_bars) is not None:
        ax.vlines(x, y - errors, y + errors, colours.tolist(), linewidth=0.8, alpha=0.8, zorder=1.8)
        # Caps, which a legend keeps clear of as it does of points.
        ends = np.concatenate([y - errors, y + errors])
        ax.scatter(np.tile(x, 2), ends, 12, np.tile(colours, 2), marker="_", linewidths=0.8, zorder=1.8)
    hold_limits(ax)
    dress(ax, sample.input_label, sample.observed_name)
    if classes := sample.land.model.classes:
        ax.set_yticks(range(len(classes)), [literal(label, 16) for label in classes])


def draw_histogram(ax: Axes, bins: Histogram, log: bool) -> None:
    sample = bins.sample
    if log:
        _log_x(ax, bins.edges)
    for colour, heights in zip(group_colours(sample), bins.densities, strict=True):
        ax.stairs(heights, bins.edges, color=colour, fill=True, alpha=0.4 / (1 + len(sample.groups)), lw=0)
        ax.stairs(heights, bins.edges, color=colour, linewidth=0.8)
    hold_limits(ax)
    ax.set_ylim(bottom=0)
    dress(ax, sample.observed_name, "probability" if bins.is_counted else "density")


def _log_x(ax: Axes, x: Array) -> None:
    """A zero stands a decade or so to the left of the least other value."""
    least, most = x[x > 0].min(), x.max()
    if x.min() > 0:
        ax.set_xscale("log")
        log_ticks(ax.xaxis, least, most)
        return
    first, last = int(np.floor(np.log10(least))), int(np.ceil(np.log10(most)))
    ax.set_xscale("symlog", linthresh=10.0**first, linscale=max(0.7, (last - first) / 8))
    ax.xaxis.set_major_locator(
        FixedLocator([0, *10.0 ** np.arange(first, last + 1, 1 + (last - first) // 9)])
    )
