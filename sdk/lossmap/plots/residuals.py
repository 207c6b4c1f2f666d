"""The panel under a fit: what the model leaves over."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lossmap.charts.captions import agreement_labels
from lossmap.charts.residuals import residuals
from lossmap.charts.samples import Sample
from lossmap.plots.rows import dots, group_colours
from lossmap.plots.style import INK, STEPS, dress


def draw_residuals(ax: Axes, above: Axes, sample: Sample, log: bool) -> None:
    left = residuals(sample, log)
    ax.axhline(0, color=INK, linewidth=0.8, zorder=1.9)
    dots(ax, left.x, left.values, group_colours(sample)[left.membership])
    ax.set_ylim(-left.reach, left.reach)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=STEPS, symmetric=True))
    dress(ax, sample.input_label if sample.has_curve else agreement_labels(sample.land)[1], left.label)
    if sample.has_curve:
        above.set_xlabel("")
        above.tick_params(which="both", labelbottom=False)
        above.xaxis.offsetText.set_visible(False)
