"""The data under a model, and the axes that suit it."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from lossmap.charts.fit_marks import axis_labels, row_marks
from lossmap.charts.samples import Sample
from lossmap.plots.marks import draw_marks
from lossmap.plots.style import dress, literal, log_ticks
from lossmap_kernels.arrays import Array


def draw_rows(ax: Axes, sample: Sample) -> list[Artist]:
    """The data sets the limits. A poor candidate leaves the picture."""
    marks = row_marks(sample)
    if sample.log:
        _log_x(ax, marks[0].places[0])
    if sample.means_of:  # They vary little, and an offset for the ticks would land on the caption.
        ax.ticklabel_format(axis="y", useOffset=False)
    entries = draw_marks(ax, marks)
    ax.margins(0.04, 0.12)
    ax.set(xlim=ax.get_xlim(), ylim=(0 if sample.is_density else ax.get_ylim()[0], ax.get_ylim()[1]))
    dress(ax, *axis_labels(sample), framed=sample.has_plane)
    if sample.has_curve and (classes := sample.land.model.classes):
        ax.set_yticks(range(len(classes)), [literal(label, 16) for label in classes])
    return entries


def _log_x(ax: Axes, x: Array) -> None:
    """A zero stands a decade or so to the left of the least other value."""
    least, most = x[x > 0].min(), x.max()
    if x.min() > 0:
        ax.set_xscale("log")
        log_ticks(ax.xaxis, least, most)
        return
    first, last = int(np.floor(np.log10(least))), int(np.ceil(np.log10(most)))
    ax.set_xscale("symlog", linthresh=10.0**first, linscale=max(0.7, (last - first) / 8))
    powers = 10.0 ** np.arange(first, last + 1, 1 + (last - first) // 9)
    ax.xaxis.set_major_locator(FixedLocator([0, *powers]))
