"""The rows that a density was fitted to, counted in bins and scaled to compare with it."""

from dataclasses import dataclass

import numpy as np

from lossmap.charts.samples import Sample
from lossmap_kernels.arrays import Array

_MOST_BINS = 60
_FAR = 6
"""In interquartile ranges beyond a quartile. Rows further out would leave the rest in one bin."""


@dataclass(frozen=True)
class Histogram:
    sample: Sample
    edges: Array
    counts: Array
    """A row for each group."""
    totals: Array
    """Of each group, with its rows outside the bins."""
    is_counted: bool

    @property
    def densities(self) -> Array:
        return self.counts / self.totals[:, None] / np.diff(self.edges)

    @property
    def caption(self) -> str:
        x = self.sample.observed
        outside = np.count_nonzero((x < self.edges[0]) | (x > self.edges[-1]))
        return self.sample.caption + (f", {outside:,} of them beyond the picture" if outside else "")

    def pulls(self) -> Array:
        """How many standard deviations each count lies above the density's."""
        sample, widths, parts = self.sample, np.diff(self.edges), 1 if self.is_counted else 32
        # Points that crowd towards a bin's edges, where the first may have a pole.
        angles = np.pi * (np.arange(parts) + 0.5) / parts
        within = (self.edges[:-1, None] + widths[:, None] * (1 - np.cos(angles)) / 2).ravel()
        groups = np.arange(len(sample.groups))
        columns = sample.columns(
            {sample.observed_name: np.tile(within, len(groups))}, groups.repeat(len(within))
        )
        heights = sample.land.predict(columns).reshape(*self.counts.shape, parts)
        density = np.average(heights, axis=-1, weights=np.sin(angles))
        expected = self.totals[:, None] * density * widths
        with np.errstate(all="ignore"):
            return (self.counts - expected) / np.sqrt(expected)


def histogram(sample: Sample, log: bool = False) -> Histogram:
    """Of every row, however few the sample holds."""
    whole, groups = sample.whole, len(sample.groups)
    edges, rows = histogram_edges(whole, log), (whole.membership, whole.observed)
    counts = np.histogram2d(*rows, [np.arange(groups + 1), edges], weights=whole.weights)[0]
    totals = np.bincount(whole.membership, whole.weights, groups)
    return Histogram(whole, edges, counts, np.where(totals > 0, totals, 1), is_counted(whole, log))


def is_counted(sample: Sample, log: bool) -> bool:
    """Whether the rows are a few whole numbers, between which a distribution means nothing."""
    x = sample.observed
    return bool(not log and np.ptp(x) <= 2 * _MOST_BINS and np.all(x == x.round()))


def histogram_edges(sample: Sample, log: bool) -> Array:
    """As wide as Freedman and Diaconis would have them."""
    if is_counted(sample, log):
        return np.arange(sample.observed.min() - 0.5, sample.observed.max() + 1)
    x = np.log(sample.observed[sample.observed > 0]) if log else sample.observed
    lower, upper = np.percentile(x, [25, 75])
    spread = upper - lower or np.ptp(x) or abs(upper) or 1
    low, high = max(x.min(), lower - _FAR * spread), min(x.max(), upper + _FAR * spread)
    if low == high:
        low, high = low - spread / 2, high + spread / 2
    width = 2 * spread / (len(x) / len(sample.groups)) ** (1 / 3)
    edges = np.linspace(low, high, 1 + int(np.clip(np.ceil((high - low) / width), 8, _MOST_BINS)))
    if log:  # Rounding must not put the outermost rows outside.
        edges = np.exp(edges) * np.linspace(1 - 1e-13, 1 + 1e-13, len(edges))
    return edges
