"""What the model leaves over, in standard deviations where those are known."""

from dataclasses import dataclass

import numpy as np

from lossmap.charts.histograms import histogram
from lossmap.charts.marks import MUTED, Mark
from lossmap.charts.samples import Sample
from lossmap_kernels.arrays import Array


@dataclass(frozen=True)
class Residuals:
    dots: Mark
    label: str
    reach: float
    """Of their axis, on each side of zero."""


def has_residuals(sample: Sample) -> bool:
    """Classes have none, but for the chance of one under a curve."""
    return sample.has_curve or not sample.has_classes


def has_telling_residuals(sample: Sample) -> bool:
    """Those of zeros and ones only trace the curve again."""
    return has_residuals(sample) and not (sample.has_classes and sample.weights is None)


def residuals(sample: Sample, log: bool) -> Residuals:
    x, values, membership, is_scaled = _of_bins(sample, log) if sample.is_density else _of_rows(sample)
    dots = Mark("dots", [x, values], colour=sample.colours(membership, MUTED))
    reach = float(1.2 * np.abs(values[np.isfinite(values)]).max(initial=0) or 1)
    return Residuals(dots, "residual / σ" if is_scaled else "residual", reach)


def _of_rows(sample: Sample) -> tuple[Array, Array, Array, bool]:
    """Along the curve, or else the predictions: residuals rise with the observed values anyway."""
    fitted, outputs = sample.predict({}).ravel(), sample.observed[0].size
    x = next(iter(sample.inputs.values())).ravel() if sample.has_curve else fitted
    left, errors = sample.observed.ravel() - fitted, sample.errors(fitted) if outputs == 1 else None
    with np.errstate(all="ignore"):
        values = left if errors is None else left / errors
    return x, values, sample.membership.repeat(outputs), errors is not None


def _of_bins(sample: Sample, log: bool) -> tuple[Array, Array, Array, bool]:
    bins, groups = histogram(sample, log), np.arange(len(sample.groups))
    centres = (bins.edges[:-1] + bins.edges[1:]) / 2
    return np.tile(centres, len(groups)), bins.pulls().ravel(), groups.repeat(len(centres)), True
