"""A predictor that is linear in many parameters, as a logistic model's is: matrix products take it over."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend, probe
from lossmap_kernels.backends.base import NO_POINTS, Backend
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.models.formula.compiling import COMPILE_SECONDS
from lossmap_kernels.models.formula.objective import FormulaObjective
from lossmap_kernels.models.formula.settling import Verdicts
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node, apply, column, parameter, rewrite
from lossmap_kernels.threads import check_cancelled, once

_BLOCK_ROWS = 512
_BLOCK_POINTS = 128
_KEPT_VALUES = 1 << 23
"""A larger design matrix is made afresh on each pass, a block of rows at a time."""


def _spans(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]


@lru_cache(maxsize=64)
def _elementwise(terms: tuple[Node, ...], predictor: Node) -> tuple[Program, list[int]]:
    """A program of one row, whose points are a value of the predictor and of these columns."""
    terms = rewrite(terms, lambda node: column(-1) if node is predictor else node)
    read = [k for k in leaves(terms, "column") if k >= 0]
    places = {column(k): parameter(place) for place, k in enumerate([-1, *read])}
    return program(rewrite(terms, lambda node: places.get(node, node)), (), tuple(range(len(places)))), read


@dataclass(eq=False, kw_only=True)
class DesignObjective(FormulaObjective):
    is_pointwise = False

    @once
    def _row_spans(self) -> list[slice]:
        return _spans(len(self.rows), _BLOCK_ROWS)

    def _block(self, rows: slice) -> Array:
        """The predictor's slope in each parameter, and its value where they are all zero."""
        nodes = (*jacobian(self.loss.predictor, self.everything), self.loss.predictor)
        columns = [values[rows] for values in self.columns]
        lines = evaluate(nodes, columns, [*np.zeros(self.moving), *self.fixed])
        return np.array(np.broadcast_arrays(columns[0], *lines)[1:])

    @once
    def _kept(self) -> list[Array] | None:
        return [*map(self._block, self._row_spans)] if len(self.rows) * self.moving <= _KEPT_VALUES else None

    def _blocks(self) -> Iterable[Array]:
        return self._kept or map(self._block, self._row_spans)

    def _values(self, terms: tuple[Node, ...], points: Array) -> Iterator[tuple[slice, Array, Array]]:
        """A block at a time: its points, its rows' slopes, and the terms as (term, point, row)."""
        backend, (mapped, read) = get_backend(self.backend), _elementwise(terms, self.loss.predictor)
        points = np.vstack([points, np.ones(points.shape[1])]).T
        with backend.session(), one_blas_thread():
            kernel = backend.bind(mapped, [backend.to_device(np.zeros(1))], np.empty(0))
            for rows, block in zip(self._row_spans, self._blocks(), strict=True):
                for span in _spans(len(points), _BLOCK_POINTS):
                    check_cancelled()
                    given = np.empty((1 + len(read), len(points[span]), block.shape[1]))
                    np.matmul(points[span], block, out=given[0])
                    for line, k in zip(given[1:], read, strict=True):
                        line[:] = self.columns[k][rows]
                    values = backend.to_host(kernel(NO_POINTS, given.reshape(len(given), -1)))
                    yield span, block[:-1], values.reshape(len(terms), *given.shape[1:])

    def _totals(self, terms: tuple[Node, ...], points: Array) -> Array:
        totals = np.zeros((len(terms), points.shape[1]))
        for span, _, values in self._values(terms, points):
            totals[:, span] += values.sum(axis=2)
        return self.scale * totals

    def losses(self, points: Array) -> Array:
        return self._totals((self.loss.term,), points)[0]

    def scores(self, points: Array) -> dict[str, Array]:
        return as_scores(self._totals(self.loss.scored, points))

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        loss, gradient = np.zeros(points.shape[1]), np.zeros(points.shape[::-1])
        for span, design, (terms, slopes) in self._values((self.loss.term, self.loss.slope), points):
            loss[span] += terms.sum(axis=1)
            gradient[span] += slopes @ design.T
        return self.scale * loss, self.scale * gradient.T[list(free)]

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        matrices = np.zeros((points.shape[1], len(free), len(free)))
        for span, design, (curvatures,) in self._values((self.loss.curvature,), points):
            chosen = design if free == self.everything else design[list(free)]
            for matrix, roots in zip(matrices[span], np.sqrt(curvatures), strict=True):
                weighted = chosen * roots
                matrix += weighted @ weighted.T
        return *self.slopes(points, free), self.scale * matrices

    def _verdicts(self, cut: Node) -> Verdicts | None:
        return self._verdicts_in if cut is apply("gt", self.loss.predictor, 0) else None

    def _verdicts_in(self, box: Bounds) -> Array:
        middle, half = np.append(box.low / 2 + box.high / 2, 1), np.append(box.high / 2 - box.low / 2, 0)
        half += 1e-12 * np.abs(middle)  # For the rounding of the products.
        with one_blas_thread():
            ranges = np.hstack([[middle @ block, half @ np.abs(block)] for block in self._blocks()])
        return np.where(np.abs(ranges[0]) > ranges[1], ranges[0] > 0, -1)

    def workplace(self, free: Free, wants_matrices: bool = False) -> str:
        return Objective.workplace(self, free)

    def choose_backend(self, numpy_seconds: float, stages: int) -> str:
        """The products run on the host, so a GPU would only add copies."""
        compiles = numpy_seconds > 8 * COMPILE_SECONDS and isinstance(probe("cpu"), Backend)
        return "cpu" if compiles else "numpy"

    def step_seconds(self, free: Free, points: int) -> float:
        by_value = 6e-9 if self.backend == "cpu" else 3e-8
        return 2e-4 + len(self.rows) * (1e-9 * self.moving + points * (by_value + 1.2e-10 * self.moving))

    def normal_seconds(self, free: Free, points: int) -> float:
        products = points * len(self.rows) * len(free) * (1e-9 + 4e-11 * len(free))
        return 2 * self.step_seconds(free, points) + products
