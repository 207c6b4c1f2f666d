"""The model as a line over its one input column: a curve for each group, end to end in one array."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from lossmap.charts.histograms import histogram_edges, is_counted
from lossmap.charts.samples import RowGroup, Sample
from lossmap_kernels.arrays import Array

BandKind = Literal["confidence", "prediction"]

_POINTS, _LEAST_POINTS = 300, 60


@dataclass(frozen=True)
class ModelCurves:
    sample: Sample
    x: Array
    pieces: list[tuple[RowGroup, slice]]
    """Where each group's curve is in `x`."""
    columns: dict[str, Array]
    """What the model is given."""
    order: Array | slice
    """Which of its answers belongs to each `x`."""

    def values(self, params: Mapping[str, float]) -> Array:
        return self.sample.land.predict(self.columns, params).ravel()[self.order]

    def band(self, level: float, kind: BandKind) -> tuple[Array, Array]:
        sizes = self._sizes() if kind == "prediction" else {}
        low, high = self.sample.land.band(sizes | self.columns, level, kind)
        return low[self.order], high[self.order]

    def _sizes(self) -> dict[str, Array]:
        """A new row's error and weight are taken to lie between those of its neighbours."""
        sample, model, sizes = self.sample.means_of or self.sample, self.sample.land.model, {}
        for name, known in ((model.sigma, sample.sigma), (model.weights, sample.weights)):
            if name and known is not None:
                between = np.empty(len(self.x))
                for place, (_, piece) in enumerate(self.pieces):
                    own = sample.membership == place
                    rows = own if own.any() else ~own
                    places, repeats = np.unique(sample.x[rows], return_inverse=True)
                    means = np.bincount(repeats, known[rows]) / np.bincount(repeats)
                    between[piece] = np.interp(self.x[piece], places, means)
                sizes[name] = np.empty(len(self.x))
                sizes[name][self.order] = between
        return sizes


def has_band(sample: Sample) -> bool:
    """Whether there is one, and the groups are few enough to tell their bands apart."""
    optimum = sample.land.optimum
    is_known = optimum is not None and optimum.covariance is not None and optimum.statistics is not None
    return is_known and (sample.names_groups or not sample.is_grouped)


def model_curves(sample: Sample) -> ModelCurves:
    curves = _curves_at(sample, _even_places(sample.whole, _POINTS))
    if sample.land.model.family == "function":
        return curves if _makes_sense_between_rows(curves) else _from_row_to_row(sample.whole)
    if sample.is_density or _passes_through_rows(curves):
        return curves
    # Those places step over a narrow peak, or show a fast wave as a slow one.
    x, finer = sample.x, _even_places(sample.whole, 8 * _POINTS)
    return _curves_at(sample, [np.union1d(even, x[sample.membership == k]) for k, even in enumerate(finer)])


def _even_places(whole: Sample, most: int) -> list[Array]:
    """For each group's curve, across its own rows. Over ten groups share the points of ten."""
    x, log, groups = whole.x, whole.log, len(whole.groups)
    points = int(np.clip(10 * most // groups, _LEAST_POINTS, most))
    if whole.is_density:
        edges = histogram_edges(whole)
        return [edges[1:] - 0.5 if is_counted(whole) else _between(edges, points, log)] * groups
    own = (x[whole.membership == place] for place in range(groups))
    return [_between(each if len(each) and np.ptp(each) else x, points, log) for each in own]


def _curves_at(sample: Sample, places: list[Array]) -> ModelCurves:
    """From the places of each group's curve."""
    (name,), lengths, across = sample.inputs, list(map(len, places)), np.concatenate(places)
    pieces = [slice(*ends) for ends in pairwise([0, *np.cumsum(lengths).tolist()])]
    columns = sample.columns({name: across}, np.repeat(np.arange(len(places)), lengths))
    return ModelCurves(sample, across, list(zip(sample.groups, pieces, strict=True)), columns, slice(None))


def _from_row_to_row(whole: Sample) -> ModelCurves:
    order = np.argsort(whole.x, kind="stable")
    return ModelCurves(whole, whole.x[order], [(whole.groups[0], slice(None))], whole.inputs, order)


def _between(x: Array, points: int, log: bool) -> Array:
    if not log or x.max() <= 0:
        return np.linspace(x.min(), x.max(), points)
    least = x[x > 0].min()
    from_zero = np.linspace(0, least, points // 10 * (x.min() == 0), endpoint=False)
    return np.append(from_zero, np.geomspace(least, x.max(), points))


def _passes_through_rows(curves: ModelCurves) -> bool:
    """Whether the lines come near the model's own value at each of the rows that are drawn."""
    sample, values = curves.sample, curves.values({})
    x, fitted = sample.x, sample.predict({}).ravel()
    drawn = np.empty(len(x))
    for place, (_, piece) in enumerate(curves.pieces):
        own = sample.membership == place
        drawn[own] = np.interp(x[own], curves.x[piece], values[piece], np.nan, np.nan)
    return not np.any(np.abs(drawn - fitted) > 0.02 * np.ptp(fitted) + 1e-9 * np.abs(fitted).max())


def _makes_sense_between_rows(curves: ModelCurves) -> bool:
    """A Python function, such as a running sum, may make sense only of the rows that it was fitted to."""
    try:
        return bool(np.isfinite(curves.values({})).all()) and _passes_through_rows(curves)
    except Exception:  # The user's code may refuse other rows in any way.
        return False
