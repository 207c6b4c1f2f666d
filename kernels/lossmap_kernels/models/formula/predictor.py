"""A predictor that is linear in all that moves. Its design matrix bounds it over any box or sheet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.models.formula.objective import FormulaObjective
from lossmap_kernels.objective import Bounds
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.evaluation import enclose, evaluate
from lossmap_kernels.symbolic.graph import Node, apply, column, parameter, rewrite
from lossmap_kernels.symbolic.losses import says_one
from lossmap_kernels.threads import once
from lossmap_kernels.tiles import spans_of

BLOCK_ROWS = 4096
_KEPT_VALUES = 1 << 23
"""A larger design matrix is made afresh on each pass, a block of rows at a time."""


@lru_cache(maxsize=64)
def of_predictor(terms: tuple[Node, ...], predictor: Node) -> tuple[tuple[Node, ...], list[int]]:
    """The terms of one row, whose parameters are a value of the predictor and of these columns."""
    terms = rewrite(terms, lambda node: column(-1) if node is predictor else node)
    read = [k for k in leaves(terms, "column") if k >= 0]
    places = {column(k): parameter(place) for place, k in enumerate([-1, *read])}
    return rewrite(terms, lambda node: places.get(node, node)), read


@dataclass(eq=False, kw_only=True)
class LinearPredictor(FormulaObjective):
    """Under a likelihood that is not of squares, as in logistic or Poisson regression."""

    def _block(self, rows: slice) -> Array:
        """The predictor's slope in each parameter, and its value where they are all zero."""
        nodes = (*jacobian(self.loss.predictor, self.everything), self.loss.predictor)
        columns = [values[rows] for values in self.columns]
        lines = evaluate(nodes, columns, [*np.zeros(self.moving), *self.fixed])
        return np.array(np.broadcast_arrays(columns[0], *lines)[1:])

    @once
    def _kept(self) -> Array | None:
        return self._block(slice(None)) if len(self.rows) * self.moving <= _KEPT_VALUES else None

    def _design(self, rows: slice) -> Array:
        return self._block(rows) if self._kept is None else self._kept[:, rows]

    def _blocks(self) -> Iterator[Array]:
        return map(self._design, spans_of(0, len(self.rows), BLOCK_ROWS))

    def heights_along(self, directions: Array, reaches: Array, heights: Array) -> tuple[Array, Array]:
        """As `AlongSheets` asks."""
        moves, offset, sizes = np.zeros(len(directions)), 0.0, np.zeros(self.moving)
        with one_blas_thread():
            for block in self._blocks():
                moves = np.maximum(moves, np.abs(directions @ block[:-1]).max(axis=1))
                offset, sizes = np.maximum(offset, np.abs(block[-1]).max()), sizes + np.abs(block[:-1]).sum(1)
        predictor = Enclosure(-(offset + moves @ reaches), offset + moves @ reaches, moves @ heights)
        terms, read = of_predictor((self.loss.slope,), self.loss.predictor)
        columns = [Enclosure(self.columns[k].min(), self.columns[k].max()) for k in read]
        slope = enclose(terms, {}, [predictor, *columns])[0]
        term = np.where(slope.certain_height < np.inf, predictor.height * slope.farthest, np.inf)
        return self.scale * len(self.rows) * term, self.scale * np.outer(sizes, slope.certain_height)

    def _verdicts(self, box: Bounds) -> Array:
        if says_one(self.loss.model) is not apply("gt", self.loss.predictor, 0):
            return super()._verdicts(box)
        middle, half = np.append(box.low / 2 + box.high / 2, 1), np.append(box.high / 2 - box.low / 2, 0)
        with one_blas_thread():
            ranges = np.hstack([[middle @ block, half @ np.abs(block)] for block in self._blocks()])
        return np.where(np.abs(ranges[0]) > ranges[1], ranges[0] > 0, -1)
