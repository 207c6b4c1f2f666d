"""The model as a line over its one input column: a curve for each group, end to end in one array."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from lossmap.charts.histograms import histogram_edges, is_counted
from lossmap.charts.samples import RowGroup, Sample
from lossmap.landscape import Landscape
from lossmap_kernels.arrays import Array

BandKind = Literal["confidence", "prediction"]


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
        low, high = self.sample.land.band(self.columns | sizes, level, kind)
        return low[self.order], high[self.order]

    def _sizes(self) -> dict[str, Array]:
        """A new row's error and weight are taken to lie between those of its neighbours."""
        sample, sizes = self.sample, {}
        (x,), model = map(np.ravel, sample.inputs.values()), sample.land.model
        for name, known in ((model.sigma, sample.sigma), (model.weights, sample.weights)):
            if name and known is not None:
                between = np.empty(len(self.x))
                for place, (_, piece) in enumerate(self.pieces):
                    own = sample.membership == place
                    rows = own if own.any() else ~own
                    places, repeats = np.unique(x[rows], return_inverse=True)
                    means = np.bincount(repeats, known[rows]) / np.bincount(repeats)
                    between[piece] = np.interp(self.x[piece], places, means)
                sizes[name] = np.empty(len(self.x))
                sizes[name][self.order] = between
        return {name: values for name, values in sizes.items() if name not in self.columns}


def has_band(sample: Sample) -> bool:
    """Whether there is one, and the groups are few enough to tell their bands apart."""
    optimum = sample.land.optimum
    is_known = optimum is not None and optimum.covariance is not None and optimum.statistics is not None
    return is_known and (sample.names_groups or not sample.is_grouped)


def band_level(land: Landscape) -> float:
    return (land.optimum.interval_level if land.optimum else None) or 0.95


def spans_decades(sample: Sample) -> bool:
    """Whether the input's values are spread more evenly on a log axis. A zero among them is a blank dose."""
    (x,) = sample.inputs.values()
    values = np.unique(x[x > 0])
    if sample.is_density or x.min() < 0 or len(values) < 3 or values[-1] / 99 < values[0]:
        return False
    middles = [(np.median(each) - each[0]) / np.ptp(each) for each in (np.log(values), values)]
    return bool(abs(middles[0] - 0.5) < abs(middles[1] - 0.5) and middles[1] < 0.25)


def model_curves(sample: Sample, log: bool) -> ModelCurves:
    ((name, x),), whole = sample.whole.inputs.items(), sample.whole
    x, points = x.ravel(), int(np.clip(3000 // len(sample.groups), 60, 300))
    if sample.is_density:
        edges = histogram_edges(whole, log)
        places = [edges[1:] - 0.5 if is_counted(whole, log) else _between(edges, points, log)] * len(
            sample.groups
        )
    else:
        own = (x[whole.membership == place] for place in range(len(sample.groups)))
        places = [_between(each if len(each) and np.ptp(each) else x, points, log) for each in own]
    lengths, across = list(map(len, places)), np.concatenate(places)
    pieces = [slice(*ends) for ends in pairwise([0, *np.cumsum(lengths).tolist()])]
    columns = sample.columns({name: across}, np.repeat(np.arange(len(places)), lengths))
    curves = ModelCurves(sample, across, list(zip(sample.groups, pieces, strict=True)), columns, slice(None))
    if sample.land.model.family != "function" or _passes_through_rows(curves, x):
        return curves
    order = np.argsort(x, kind="stable")
    return ModelCurves(whole, x[order], [(sample.groups[0], slice(0, len(x)))], whole.inputs, order)


def _between(x: Array, points: int, log: bool) -> Array:
    if not log or x.max() <= 0:
        return np.linspace(x.min(), x.max(), points)
    least = x[x > 0].min()
    from_zero = np.linspace(0, least, points // 10 * (x.min() == 0), endpoint=False)
    return np.append(from_zero, np.geomspace(least, x.max(), points))


def _passes_through_rows(curves: ModelCurves, x: Array) -> bool:
    """A Python function, such as a running sum, may make sense only of the rows that it was fitted to."""
    fitted, shown = curves.sample.whole.predict({}), (curves.x[0] <= x) & (x <= curves.x[-1])
    try:
        drawn = np.interp(x, curves.x, curves.values({}))
    except Exception:  # The user's code may refuse other rows in any way.
        return False
    return bool(np.all(np.abs(drawn - fitted)[shown] <= 0.02 * np.ptp(fitted) + 1e-9 * np.abs(fitted).max()))
