"""Cutting a column into panels, on each of which a model is as good as a polynomial."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.tiles import spans_of

NODES = 16
"""The rows that a panel is condensed to."""

_PARTS = 16
_LENGTHS = (16, 8, 4, 2, 1)
"""A round cuts a panel into parts, and tries every aligned run of them at once, the longest first."""
_FIRSTS = np.concatenate([np.arange(0, _PARTS, length) for length in _LENGTHS])
_SPANS = np.concatenate([np.full(_PARTS // length, length) for length in _LENGTHS])
_WITHIN = (_FIRSTS[:, None] <= _FIRSTS) & ((_FIRSTS + _SPANS)[:, None] > _FIRSTS) & (_SPANS[:, None] > _SPANS)
"""Whether one run holds another."""

_AT_ONCE = 8
_MOST_ROUNDS = 8
_MOST_OPEN = 256
_MOST_SINGULAR = 32
"""With a pole or a kink in more panels than this, it moves with the parameters and cannot be cornered."""


class Distribution(NamedTuple):
    """How a column's values lie."""

    low: float
    high: float
    sample: Array
    """Distinct and ascending."""
    rows_each: float
    """About how many distinct values each of those stands for."""

    def rows_between(self, low: Array, high: Array, otherwise: Array) -> Array:
        seen = np.searchsorted(self.sample, high, "right") - np.searchsorted(self.sample, low)
        return np.where(seen > 3, seen * self.rows_each, np.minimum(otherwise, (seen + 1) * self.rows_each))


class Panels(NamedTuple):
    edges: Array
    is_smooth: Array
    bounds: Array
    """The most of each of the judge's bounds, over the smooth panels."""
    rows: float
    """About how many the condensed rows will be."""


Judge = Callable[[Array, Array], tuple[Array, Array]]
"""From the ends of panels to their error as a share of what is allowed, and a line for each other bound."""


def _in_batches(judge: Judge, lows: Array, highs: Array) -> tuple[Array, Array]:
    parts = []
    for span in spans_of(0, len(lows), _AT_ONCE):
        check_cancelled()
        parts.append(judge(lows[span].ravel(), highs[span].ravel()))
    errors, bounds = zip(*parts, strict=True)
    return np.concatenate(errors), np.hstack(bounds)


def cut_panels(column: Distribution, judge: Judge) -> Panels:
    """Halve whatever fails, until it passes or holds so few rows that they may as well be kept."""
    low, high = np.array([column.low]), np.array([column.high])
    rows = np.array([len(column.sample) * column.rows_each])
    smooth, kept, bounds, total = [], [], [], 0.0
    for number in range(_MOST_ROUNDS):
        edges = np.linspace(low, high, _PARTS + 1).T
        lows, highs = edges[:, _FIRSTS], edges[:, _FIRSTS + _SPANS]
        errors, found = _in_batches(judge, lows, highs)
        errors = errors.reshape(lows.shape)
        is_covered = (errors <= 1) @ _WITHIN
        chosen, failed = (errors <= 1) & ~is_covered, ~(errors <= 1) & ~is_covered & (_SPANS == 1)
        held = column.rows_between(lows, highs, rows[:, None] * _SPANS / _PARTS)
        is_open = failed & (held > 3 * NODES)
        if np.count_nonzero(is_open & (errors == np.inf)) > _MOST_SINGULAR:
            is_open &= errors < np.inf
        is_open &= number + 1 < _MOST_ROUNDS and np.count_nonzero(is_open) <= _MOST_OPEN
        smooth.append(lows[chosen])
        kept.append(lows[failed & ~is_open])
        bounds.append(found[:, chosen.ravel()].max(axis=1, initial=0))
        total += np.minimum(held[chosen], NODES).sum() + held[failed & ~is_open].sum()
        low, high, rows = lows[is_open], highs[is_open], held[is_open]
        if not len(low):
            break
    lefts = np.concatenate([*smooth, *kept])
    order = np.argsort(lefts, kind="stable")
    return Panels(
        np.append(lefts[order], column.high), order < sum(map(len, smooth)), np.max(bounds, axis=0), total
    )
