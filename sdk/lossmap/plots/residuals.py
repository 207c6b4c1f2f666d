"""The panel under a fit: what the model leaves over, in standard deviations where those are known."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lossmap.charts.captions import agreement_labels
from lossmap.charts.histograms import histogram
from lossmap.charts.samples import Sample
from lossmap.plots.rows import dots, group_colours
from lossmap.plots.style import INK, STEPS, dress
from lossmap_kernels.arrays import Array


def has_residuals(sample: Sample) -> bool:
    """Classes have none, but for the chance of one under a curve."""
    return sample.has_curve or not sample.has_classes


def draw_residuals(ax: Axes, above: Axes, sample: Sample, log: bool) -> None:
    """Along the curve's x, or else against the predictions: they rise with the observed values anyway."""
    x, residuals, membership, is_scaled = _of_bins(sample, log) if sample.is_density else _of_rows(sample)
    ax.axhline(0, color=INK, linewidth=0.8, zorder=1.9)
    dots(ax, x, residuals, group_colours(sample)[membership])
    reach = 1.2 * np.abs(residuals[np.isfinite(residuals)]).max(initial=0) or 1
    ax.set_ylim(-reach, reach)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=STEPS, symmetric=True))
    across = next(iter(sample.inputs)) if sample.has_curve else agreement_labels(sample.land)[1]
    dress(ax, across, "residual / σ" if is_scaled else "residual")
    if sample.has_curve:
        above.set_xlabel("")
        above.tick_params(which="both", labelbottom=False)
        above.xaxis.offsetText.set_visible(False)


def _of_rows(sample: Sample) -> tuple[Array, Array, Array, bool]:
    fitted, outputs = sample.predict({}).ravel(), sample.observed[0].size
    x = next(iter(sample.inputs.values())).ravel() if sample.has_curve else fitted
    residuals, errors = sample.observed.ravel() - fitted, sample.errors(fitted) if outputs == 1 else None
    membership = sample.membership.repeat(outputs)
    with np.errstate(all="ignore"):
        return x, residuals if errors is None else residuals / errors, membership, errors is not None


def _of_bins(sample: Sample, log: bool) -> tuple[Array, Array, Array, bool]:
    bins, groups = histogram(sample, log), np.arange(len(sample.groups))
    return np.tile(bins.centres, len(groups)), bins.pulls({}).ravel(), groups.repeat(len(bins.centres)), True
