"""The rows that a density was fitted to, counted in bins and scaled to compare with it."""

import numpy as np

from lossmap.charts.samples import Sample
from lossmap_kernels.arrays import Array

_MOST_BINS = 60
_FAR = 6
"""In interquartile ranges beyond a quartile. Rows further out would leave the rest in one bin."""


class Histogram:
    """Of every row, however few the sample holds. The counts have a row for each group."""

    def __init__(self, sample: Sample) -> None:
        self.sample = whole = sample.whole
        self.edges, groups = histogram_edges(whole), len(whole.groups)
        bins = [np.arange(groups + 1), self.edges]
        self.counts = np.histogram2d(whole.membership, whole.observed, bins, weights=whole.weights)[0]
        totals = np.bincount(whole.membership, whole.weights, groups)  # With the rows outside the bins.
        self.totals = np.where(totals > 0, totals, 1)[:, None]
        self.densities = self.counts / self.totals / np.diff(self.edges)

    def expected(self) -> Array:
        """The counts that the fitted density would give."""
        sample, widths, parts = self.sample, np.diff(self.edges), 1 if is_counted(self.sample) else 32
        # Points that crowd towards a bin's edges, where the first may have a pole.
        angles = np.pi * (np.arange(parts) + 0.5) / parts
        within = (self.edges[:-1, None] + widths[:, None] * (1 - np.cos(angles)) / 2).ravel()
        groups = np.arange(len(sample.groups))
        columns = sample.columns(
            {sample.observed_name: np.tile(within, len(groups))}, groups.repeat(len(within))
        )
        heights = sample.land.predict(columns).reshape(*self.counts.shape, parts)
        return self.totals * np.average(heights, axis=-1, weights=np.sin(angles)) * widths


def is_counted(sample: Sample) -> bool:
    """Whether the rows are a few whole numbers, between which a distribution means nothing."""
    x = sample.observed
    return bool(not sample.log and np.ptp(x) <= 2 * _MOST_BINS and np.all(x == x.round()))


def histogram_edges(sample: Sample) -> Array:
    """As wide as Freedman and Diaconis would have them."""
    if is_counted(sample):
        return np.arange(sample.observed.min() - 0.5, sample.observed.max() + 1)
    x = np.log(sample.observed[sample.observed > 0]) if sample.log else sample.observed
    lower, upper = np.percentile(x, [25, 75])
    spread = upper - lower or np.ptp(x) or abs(upper) or 1
    low, high = max(x.min(), lower - _FAR * spread), min(x.max(), upper + _FAR * spread)
    if low == high:
        low, high = low - spread / 2, high + spread / 2
    width = 2 * spread / (len(x) / len(sample.groups)) ** (1 / 3)
    edges = np.linspace(low, high, 1 + int(np.clip(np.ceil((high - low) / width), 8, _MOST_BINS)))
    if sample.log:  # Rounding must not put the outermost rows outside.
        edges = np.exp(edges) * np.linspace(1 - 1e-13, 1 + 1e-13, len(edges))
    return edges
