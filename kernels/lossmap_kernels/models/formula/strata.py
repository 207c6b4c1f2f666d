"""Rows seen as one continuous column, in *strata* by the values of any other columns, which must be few."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import hypot, prod

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.models.formula.panels import Distribution
from lossmap_kernels.models.formula.quadrature import Weighted, gauss_rows
from lossmap_kernels.objective import Rows
from lossmap_kernels.objective.rows import scattered

Extremes = dict[int, tuple[float, float]]

_SAMPLE = 1024
_MOST_STRATA = 32
_BINS = 80
_PANELS, _PANEL_NODES = 20, 8


class Strata:
    """Columns go by their numbers in the graph. Sigma and the weights become one weight."""

    def __init__(
        self, rows: Rows, columns: tuple[Array, ...], samples: dict[int, Array], extremes: Extremes
    ) -> None:
        self.columns, self.inputs, self.extremes = columns, len(rows.inputs), extremes
        *others, self.variable = sorted(samples, key=lambda k: len(samples[k]))
        self.few_valued = {k: samples[k] for k in others}
        weights = None if rows.weights is None else columns[-1]
        if rows.sigma is not None:
            weights = columns[1 + self.inputs] ** -2.0 * (1 if weights is None else weights)
        self.rows = Weighted(columns[self.variable], columns[0], weights)
        self.total_weight = len(rows) if weights is None else float(weights.sum())
        sample = samples[self.variable]
        self.column = Distribution(
            *extremes[self.variable], sample, _distinct(len(sample), len(rows)) / len(sample)
        )
        _, targets, weights = self.rows.of(scattered(len(rows), _SAMPLE))
        self.spread = float(targets.std())
        self.size = float(np.sqrt(np.average(targets**2, weights=weights)))
        """The root mean square of the target."""

    @classmethod
    def of(cls, rows: Rows, columns: tuple[Array, ...], read: list[int], extremes: Extremes) -> Strata | None:
        """For a model that reads these columns."""
        if not 0 < len(read) <= _MOST_STRATA.bit_length():
            return None
        picks = scattered(len(rows), _SAMPLE)
        samples = {k: np.unique(columns[k][picks]) for k in read}
        count = prod(sorted(map(len, samples.values()))[:-1])
        return cls(rows, columns, samples, extremes) if count <= _MOST_STRATA else None

    def __len__(self) -> int:
        return prod(map(len, self.few_valued.values()))

    def _each(self) -> Iterator[tuple[dict[int, Array | float], Weighted, bool]]:
        """Its values of the few-valued columns, its rows, and whether they have the same ones."""
        if not self.few_valued:
            yield {}, self.rows, True
            return
        is_left = np.ones(len(self.rows.x), bool)
        for values in product(*self.few_valued.values()):
            held = dict(zip(self.few_valued, values, strict=True))
            is_in = np.logical_and.reduce([self.columns[k] == value for k, value in held.items()])
            is_left &= ~is_in
            if is_in.any():
                yield held, self.rows.of(is_in), True
        # Those with a value that the sample missed.
        yield {k: self.columns[k][is_left] for k in self.few_valued}, self.rows.of(is_left), False

    def condensed(self, edges: Array, is_smooth: Array, nodes: int) -> tuple[Rows, float]:
        """A few weighted rows, and how far rounding may have moved their targets, as a root mean square."""
        parts, rounding = [], 0.0
        for held, rows, is_alike in self._each():
            x, y, weights = rows
            if is_alike:
                with one_blas_thread():
                    (x, y, weights), own = gauss_rows(rows, edges, is_smooth, nodes)
                rounding = hypot(rounding, own)
            part = np.zeros((self.inputs + 2, len(x)))
            for k, values in {0: y, self.variable: x, **held, -1: 1 if weights is None else weights}.items():
                part[k] = values
            parts.append(part)
        targets, *inputs, weights = np.hstack(parts)
        return Rows(tuple(inputs), targets, weights), rounding / self.total_weight**0.5

    def binned(self) -> Rows:
        """The means of bins that are narrow both in their span and in their share of the rows."""
        return self._between(self._even_edges(_BINS), 1)

    def finely_ruled(self) -> Rows:
        """Gauss rules on such panels, and on ever smaller ones at both ends, where a steep curve acts."""
        low, high, *_ = self.column
        margins = (high - low) * 0.25 ** np.arange(3, 11)
        edges = np.union1d(self._even_edges(_PANELS), [low + margins, high - margins])
        return self._between(edges, _PANEL_NODES)

    def _even_edges(self, count: int) -> Array:
        low, high, sample, _ = self.column
        return np.union1d(np.linspace(low, high, count + 1), sample[:: -(-len(sample) // count)])

    def _between(self, edges: Array, nodes: int) -> Rows:
        edges = np.r_[self.column.low, edges[1:-1], self.column.high]
        return self.condensed(edges, np.ones(len(edges) - 1, bool), nodes)[0]


def _distinct(found: int, rows: int) -> float:
    """About how many distinct values the rows have, if their sample has so many."""
    if rows <= _SAMPLE:
        return found
    repeats = _SAMPLE - found
    return min(rows, found + found**2 / (2 * repeats + 1e-9) * (found / _SAMPLE))
