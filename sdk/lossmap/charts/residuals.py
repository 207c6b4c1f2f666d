"""What the model leaves over, in standard deviations where those are known."""

from dataclasses import dataclass

import numpy as np

from lossmap.charts.histograms import histogram
from lossmap.charts.samples import Sample
from lossmap_kernels.arrays import Array


@dataclass(frozen=True)
class Residuals:
    x: Array
    """Along the curve, or else the predictions: residuals rise with the observed values anyway."""
    values: Array
    membership: Array
    is_scaled: bool

    @property
    def label(self) -> str:
        return "residual / σ" if self.is_scaled else "residual"

    @property
    def reach(self) -> float:
        """Of their axis, on each side of zero."""
        return float(1.2 * np.abs(self.values[np.isfinite(self.values)]).max(initial=0) or 1)


def has_residuals(sample: Sample) -> bool:
    """Classes have none, but for the chance of one under a curve."""
    return sample.has_curve or not sample.has_classes


def has_telling_residuals(sample: Sample) -> bool:
    """Those of zeros and ones only trace the curve again."""
    return has_residuals(sample) and not (sample.has_classes and sample.weights is None)


def residuals(sample: Sample, log: bool) -> Residuals:
    return _of_bins(sample, log) if sample.is_density else _of_rows(sample)


def _of_rows(sample: Sample) -> Residuals:
    fitted, outputs = sample.predict({}).ravel(), sample.observed[0].size
    x = next(iter(sample.inputs.values())).ravel() if sample.has_curve else fitted
    left, errors = sample.observed.ravel() - fitted, sample.errors(fitted) if outputs == 1 else None
    membership = sample.membership.repeat(outputs)
    with np.errstate(all="ignore"):
        return Residuals(x, left if errors is None else left / errors, membership, errors is not None)


def _of_bins(sample: Sample, log: bool) -> Residuals:
    bins, groups = histogram(sample, log), np.arange(len(sample.groups))
    x, membership = np.tile(bins.centres, len(groups)), groups.repeat(len(bins.centres))
    return Residuals(x, bins.pulls({}).ravel(), membership, True)
