"""A loss over a box of the grid, from its values at Chebyshev points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod, sqrt

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.objective import Bounds, Objective
from lossmap_kernels.objective.certificate import Ellipses, Enclosure, exponential, polynomials
from lossmap_kernels.threads import Once, once

_ELLIPSES = Ellipses([1.35, 1.5, 1.7, 2, 2.4, 3, 4, 6, 12, 40, 1e5], rectangles=7)
_LEAST_NODES, _MOST_NODES = 4, 110
"""Three hold a quadratic exactly, but some axis needs a term to spare, which shows the rounding."""
_LARGEST_TABLE = 1 << 17
_CACHED_VALUES = 8192
"""The polynomials at so many still lie in a core's cache."""
_CELLS_TO_A_TERM = 400
"""With so many, finding the singular vectors of a series takes less time than they save."""
LEBESGUE = 4
"""Interpolating at so many points enlarges an error at most this much."""

ROUNDING = 32 * EPSILON
"""Of an interpolated loss, as a share of the largest in the box."""

_Heights = Callable[[Sequence[Enclosure]], Array]


@dataclass(frozen=True)
class Span(Once):
    """An axis within a box. Where it has no `nodes`, the loss is taken at its own values."""

    values: Array
    """Distinct and ascending."""
    nodes: int = 0

    @once
    def log_sign(self) -> int:
        """Its sign, if the values are spaced more like powers than evenly. Otherwise 0."""
        low, middle, high = self.values[[0, len(self.values) // 2, -1]].tolist()
        near, far = sorted((abs(low), abs(high)))
        is_log = (
            low * high > 0 and far > 3 * near and abs(middle) < 0.7 * sqrt(near * far) + 0.15 * (near + far)
        )
        return is_log * (1 if low > 0 else -1)

    def scaled(self, values: Array) -> Array:
        """On the scale that the polynomials are in."""
        return np.log(np.abs(values)) if self.log_sign else values

    @once
    def ends(self) -> list[float]:
        return sorted(self.scaled(self.values[[0, -1]]).tolist())

    @once
    def knots(self) -> Array:
        """Where the loss is taken."""
        if not self.nodes:
            return self.values
        (low, high), angles = self.ends, np.arange(self.nodes) * np.pi / (self.nodes - 1)
        places = (low / 2 + high / 2) + (high / 2 - low / 2) * np.cos(angles)
        knots = self.log_sign * np.exp(places) if self.log_sign else places
        return np.minimum(np.maximum(knots, self.values[0]), self.values[-1])

    def basis(self, values: Array) -> Array:
        low, high = self.ends
        return polynomials((self.scaled(values) - (low / 2 + high / 2)) / (high / 2 - low / 2), self.nodes)

    @once
    def _whole_basis(self) -> Array:
        return self.basis(self.values)

    def basis_among(self, values: Array) -> Array:
        """At some of its own values. The tiles share one table, unless that would be large."""
        if len(self.values) * self.nodes > _LARGEST_TABLE:
            return self.basis(values)
        if np.array_equal(values, self.values):
            return self._whole_basis
        return self._whole_basis.take(self.places(values), 1)

    def places(self, values: Array) -> Array:
        return self.values.searchsorted(values)

    @property
    def has_room(self) -> bool:
        """For nodes that rounding leaves well apart, and that are fewer than its values."""
        low, high = self.values[[0, -1]].tolist()
        return len(self.values) > 6 and 1e-10 * max(-low, high) + 1e-290 < high - low < np.inf


def box_of(axes: list[Array]) -> Bounds:
    """Their values ascend."""
    return Bounds(*np.array([(values[0], values[-1]) for values in axes]).T)


def with_nodes(objective: Objective, heights: _Heights, axes: list[Array], error: float) -> list[Span]:
    """As many along each axis as certainly keep the loss within the error, if that is fewer than it has."""
    spans = [Span(values) for values in axes]
    tried = [k for k, span in enumerate(spans) if span.has_room]
    # An interpolant errs by twice a cut series, and condensed rows can stray twice as far as the real ones.
    share = error / (4 * max(len(tried), 1) * LEBESGUE ** (len(tried) - 1))
    quadratic = [k for k in tried if not spans[k].log_sign and objective.linear_subset([k])]
    spans = _certified(heights, spans, [k for k in tried if k not in quadratic], share)
    if not any(span.nodes for span in spans):  # So nothing has shown that the loss is finite throughout.
        return _certified(heights, spans, quadratic, share)
    return [Span(span.values, 3) if k in quadratic else span for k, span in enumerate(spans)]


def _certified(heights: _Heights, spans: list[Span], tried: list[int], error: float) -> list[Span]:
    """With nodes along those of some axes whose series can be kept within the error by few enough."""
    if not tried:
        return spans
    around = _ELLIPSES.around(*np.array([spans[k].ends for k in tried]).T)
    parameters = [Enclosure(span.values[0], span.values[-1]) for span in spans]
    for place, k in enumerate(tried):  # In each case, one axis leaves the real line.
        moved = exponential(around, spans[k].log_sign) if spans[k].log_sign else around
        is_own = np.arange(len(tried)) == place
        pairs = (moved.low, parameters[k].low), (moved.high, parameters[k].high), (moved.height, 0)
        parameters[k] = Enclosure(*(np.where(is_own, *pair).ravel() for pair in pairs))
    counts = _ELLIPSES.terms(heights(parameters).reshape(around.low.shape), error)
    spans = list(spans)
    for k, count in zip(tried, np.maximum(counts, _LEAST_NODES).tolist(), strict=True):
        if count <= min(_MOST_NODES, 0.8 * len(spans[k].values)):
            spans[k] = Span(spans[k].values, int(count))
    return spans


def series_through(spans: list[Span], table: Array) -> Array:
    """From values at the knots. Those are rounded, so the series is solved for where they lie."""
    return in_turn(table, [np.linalg.inv(span.basis(span.knots)) if span.nodes else None for span in spans])


class Interpolant:
    """A loss throughout a box, from that at its knots."""

    def __init__(self, spans: list[Span], losses: Array) -> None:
        self.spans, self.series = spans, series_through(spans, losses)
        self._mixing: Array | None = None
        # The last terms hold nothing but the rounding of the losses, however that came about.
        lasts = max(
            np.abs(self.series.take(-1, k)).max()
            for k, span in enumerate(spans)
            if span.nodes >= _LEAST_NODES
        )
        noise = lasts * sqrt(prod(span.nodes / 2 for span in spans if span.nodes))
        self.rounding = float(4 * noise + ROUNDING * np.abs(losses).max())

    def shorten(self, allowed: float) -> float:
        """Keep only a few mixtures of the last axis's polynomials. Returns the most that a loss changes.

        The product along that axis is nearly all the work of a large box.
        """
        flat = self.series.reshape(-1, self.series.shape[-1])
        cells = prod(len(span.values) for span in self.spans)
        may_gain = self.spans[-1].nodes and cells >= _CELLS_TO_A_TERM * max(flat.size, 500)
        if not (may_gain and np.isfinite(flat).all()):
            return 0
        _, sizes, directions = np.linalg.svd(flat, full_matrices=False)
        mixing = directions[: max(1, np.count_nonzero(sizes * sqrt(flat.size) > allowed))]
        shorter = flat @ mixing.T
        if len(mixing) > 0.7 * flat.shape[1] or (change := np.abs(flat - shorter @ mixing).sum()) > allowed:
            return 0
        self.series, self._mixing = shorter.reshape(*self.series.shape[:-1], -1), mixing
        return float(change)

    def __call__(self, axes: list[Array]) -> Array:
        for k, values in enumerate(axes):
            if len(values) > _CACHED_VALUES:
                parts = np.array_split(values, -(-len(values) // _CACHED_VALUES))
                return np.concatenate([self([*axes[:k], part, *axes[k + 1 :]]) for part in parts], axis=k)
        pairs, table = list(zip(self.spans, axes, strict=True)), self.series
        for k, (span, values) in enumerate(pairs):
            if not span.nodes:
                table = table.take(span.places(values), k)
        bases = [span.basis_among(values) if span.nodes else None for span, values in pairs]
        if self._mixing is not None:
            bases[-1] = self._mixing @ bases[-1]
        return in_turn(table, bases)


def in_turn(table: Array, matrices: Sequence[Array | None]) -> Array:
    """Multiply along the first dimension by each, and move it to the end, so that all take their turn."""
    for matrix in matrices:
        flat = table.reshape(len(table), -1).T
        table = (np.ascontiguousarray(flat) if matrix is None else flat @ matrix).reshape(
            *table.shape[1:], -1
        )
    return table
