"""Rows of many cycles of a periodic fit, laid over one another. Side by side they would be a smear."""

from dataclasses import replace

import numpy as np

from lossmap.charts.samples import Sample
from lossmap.charts.views import spread
from lossmap.landscape import Landscape
from lossmap_kernels.symbolic.anatomy import WAVES
from lossmap_kernels.symbolic.calculus import derivative, is_linear
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.formula import CONSTANTS, parse
from lossmap_kernels.symbolic.graph import walk

_MOST_CYCLES = 25
"""These can be told apart as they are."""
_PROBES = 200
_BINS = 50


def folded(sample: Sample) -> Sample:
    """The same rows with their one input taken modulo the period, where the fit has one and needs it."""
    if sample.land.model.family or not sample.has_curve or sample.is_density:
        return sample
    ((name, x),) = sample.inputs.items()
    period = _longest_period(sample.land, name)
    if period is None or np.ptp(x) <= _MOST_CYCLES * period:
        return sample
    origin = period * np.floor(x.mean() / period)
    laid = replace(sample, inputs={name: (x - origin) % period}, period=period, origin=origin)
    # A trend or a second period would not repeat.
    before, after = (each.only(spread(len(x), _PROBES)).predict({}) for each in (sample, laid))
    return laid if np.abs(after - before).max() <= 1e-3 * np.ptp(before) else sample


def hides_its_wave(sample: Sample) -> bool:
    """Whether folded rows scatter by more than the fit swings."""
    if not sample.period or sample.target_kind != "number":
        return False
    some = sample.only(spread(len(sample.observed), _PROBES))
    fitted = some.predict({})
    return bool(np.std(some.observed - fitted) > np.ptp(fitted) / 2)


def binned(sample: Sample) -> Sample:
    """Each group's weighted means in equal parts of the period."""
    assert sample.period
    ((name, x),) = sample.inputs.items()
    weights = np.ones(len(x)) if sample.weights is None else sample.weights
    weights = weights if sample.sigma is None else weights / sample.sigma**2
    parts = np.minimum((_BINS * x / sample.period).astype(int), _BINS - 1)
    bins, places = np.unique(sample.membership * _BINS + parts, return_inverse=True)
    totals = np.bincount(places, weights)
    x, observed = (np.bincount(places, weights * values) / totals for values in (x, sample.observed))
    sigma, counts = (None, totals) if sample.sigma is None else (totals**-0.5, None)
    means = replace(sample, inputs={name: x}, observed=observed, membership=bins // _BINS)
    return replace(means, sigma=sigma, weights=counts, means_of=sample)


def _longest_period(land: Landscape, column: str) -> float | None:
    """Among the formula's waves whose angles rise steadily with the column."""
    text, params = land.model.formula or "0", land.best_params
    formula = parse(text, len(text), len(text), known=[*land.model.columns, *params])
    if column not in formula.names:
        return None
    k = formula.names.index(column)
    angles = [node.args[0] for node in walk([formula.graph]) if node.op in WAVES]
    slopes = [derivative(angle, k) for angle in angles if is_linear(angle, 1 << k)]
    known = {name: node.value for name, node in CONSTANTS.items()} | params
    values = np.array([known.get(name, np.nan) for name in formula.names])
    rates = [abs(float(rate)) for rate in evaluate(slopes, [], values)]
    return max((2 * np.pi / rate for rate in rates if rate > 0), default=None)
