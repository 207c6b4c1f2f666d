"""What the model leaves over, in standard deviations where those are known."""

import numpy as np

from lossmap.charts.histograms import Histogram
from lossmap.charts.marks import MUTED, Mark
from lossmap.charts.samples import Sample


def has_residuals(sample: Sample) -> bool:
    """Classes have none, but for the chance of one under a curve."""
    return sample.has_curve or not sample.has_classes


def has_telling_residuals(sample: Sample) -> bool:
    """Those of zeros and ones only trace the curve again."""
    return has_residuals(sample) and not (sample.has_classes and sample.weights is None)


def residuals(sample: Sample) -> tuple[Mark, str, float]:
    """The dots, the label of their axis, and its reach on each side of zero."""
    if sample.is_density:
        bins, groups = Histogram(sample), np.arange(len(sample.groups))
        observed, fitted = bins.counts.ravel(), bins.expected().ravel()
        centres = (bins.edges[:-1] + bins.edges[1:]) / 2
        x, membership = np.tile(centres, len(groups)), groups.repeat(len(centres))
    else:
        observed, fitted = sample.observed.ravel(), sample.predict({}).ravel()
        # Without a curve, along the predictions: residuals rise with the observed values anyway.
        x = sample.x if sample.has_curve else fitted
        membership = sample.membership.repeat(sample.observed[0].size)
    with np.errstate(all="ignore"):
        errors = np.sqrt(fitted) if sample.is_density else sample.errors(fitted)
        values = observed - fitted if errors is None else (observed - fitted) / errors
    dots = Mark("dots", [x, values], colour=sample.colours(membership, MUTED))
    reach = float(1.2 * np.abs(values[np.isfinite(values)]).max(initial=0) or 1)
    return dots, "residual" if errors is None else "residual / σ", reach
