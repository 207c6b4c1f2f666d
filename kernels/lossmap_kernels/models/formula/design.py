"""A predictor that is linear in many parameters, as a logistic model's is: matrix products take it over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend, probe
from lossmap_kernels.backends.base import NO_POINTS, Backend
from lossmap_kernels.backends.program import program
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.models.formula.compiling import COMPILE_SECONDS
from lossmap_kernels.models.formula.objective import FormulaObjective
from lossmap_kernels.models.formula.settling import Verdicts
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.evaluation import enclose, evaluate
from lossmap_kernels.symbolic.graph import Node, apply, column, parameter, rewrite
from lossmap_kernels.threads import check_cancelled, cores, once, spread

_BLOCK = 1 << 16
"""Rows times points, which lie in a core's cache."""
_BLOCK_ROWS = (512, 2048)
_SHARES = 4
"""Of the rows, for threads to take. A sum does not depend on how many threads there are."""
_WELL_CONDITIONED = 0.03
"""Of a column's length, that earlier ones must leave for the Hessian to give an accurate triangle."""
_KEPT_VALUES = 1 << 23
"""A larger design matrix is made afresh on each pass, a block of rows at a time."""

_OverBlock = Callable[[Array, Array], Array]
"""From a block's design matrix, and its values as (term, point, row), to a line of sums for each point."""


def _spans(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


@lru_cache(maxsize=64)
def _of_predictor(terms: tuple[Node, ...], predictor: Node) -> tuple[tuple[Node, ...], list[int]]:
    """The terms of one row, whose parameters are a value of the predictor and of these columns."""
    terms = rewrite(terms, lambda node: column(-1) if node is predictor else node)
    read = [k for k in leaves(terms, "column") if k >= 0]
    places = {column(k): parameter(place) for place, k in enumerate([-1, *read])}
    return rewrite(terms, lambda node: places.get(node, node)), read


def _slopes(design: Array, values: Array) -> Array:
    return np.column_stack([values[0].sum(axis=1), values[1] @ design.T])


def _normal(design: Array, values: Array) -> Array:
    weighted = (design * roots for roots in np.sqrt(values[2]))
    return np.column_stack([_slopes(design, values), [(each @ each.T).ravel() for each in weighted]])


@dataclass(eq=False, kw_only=True)
class DesignObjective(FormulaObjective):
    is_pointwise = False
    _latest = b"", np.empty(0)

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
        return map(self._design, _spans(0, len(self.rows), _BLOCK_ROWS[1]))

    def _summed(self, terms: tuple[Node, ...], points: Array, size: int, over_block: _OverBlock) -> Array:
        """So many sums for each point, as the loss scales them."""
        backend, (terms, read) = get_backend(self.backend), _of_predictor(terms, self.loss.predictor)
        mapped = program(terms, (), tuple(range(1 + len(read))))
        points = np.vstack([points, np.ones(points.shape[1])]).T
        down = int(np.clip(_BLOCK // max(len(points), 1), *_BLOCK_ROWS))
        shares = _spans(0, len(self.rows), max(down, -(-len(self.rows) // _SHARES)))
        totals = np.zeros((len(shares), len(points), size))

        def add_up(number: int) -> None:
            with backend.session(), np.errstate(all="ignore"):
                kernel = backend.bind(mapped, [backend.to_device(np.zeros(1))], np.empty(0))
                for rows in _spans(shares[number].start, shares[number].stop, down):
                    design = self._design(rows)
                    for span in _spans(0, len(points), _BLOCK // down):
                        check_cancelled()
                        given = np.empty((1 + len(read), len(points[span]), design.shape[1]))
                        np.matmul(points[span], design, out=given[0])
                        for line, k in zip(given[1:], read, strict=True):
                            line[:] = self.columns[k][rows]
                        values = backend.to_host(kernel(NO_POINTS, given.reshape(len(given), -1)))
                        totals[number, span] += over_block(design[:-1], values.reshape(-1, *given.shape[1:]))

        with one_blas_thread():
            spread(add_up, range(len(shares)), threads=min(cores(), backend.threads, len(shares)))
        return self.scale * totals.sum(axis=0)

    def _totals(self, terms: tuple[Node, ...], points: Array) -> Array:
        return self._summed(terms, points, len(terms), lambda _, values: values.sum(axis=2).T).T

    def losses(self, points: Array) -> Array:
        return self._totals((self.loss.term,), points)[0]

    def scores(self, points: Array) -> dict[str, Array]:
        return as_scores(self._totals(self.loss.scored, points))

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        sums = self._summed((self.loss.term, self.loss.slope), points, 1 + self.moving, _slopes).T
        return sums[0], sums[1:][list(free)]

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        size, chosen = self.moving, list(free)
        sums = self._last_normal(points.tobytes()) if points.shape[1] == 1 else self._normal_sums(points)
        matrices = sums[:, 1 + size :].reshape(-1, size, size)
        return sums[:, 0].copy(), sums[:, 1:][:, chosen].T, matrices[:, chosen][:, :, chosen]

    def _normal_sums(self, points: Array) -> Array:
        terms = self.loss.term, self.loss.slope, self.loss.curvature
        return self._summed(terms, points, 1 + self.moving + self.moving**2, _normal)

    def _last_normal(self, point: bytes) -> Array:
        """A dozen stages each ask for that at the optimum."""
        known, sums = self._latest
        if known != point:
            self._latest = point, (sums := self._normal_sums(np.frombuffer(point)[:, None]))
        return sums

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        """The Hessian takes a fifth of QR's time, but squares the condition number."""
        triangles = Objective.triangles(self, points, free)
        factors = triangles[:, :-1, :-1]
        is_sound = np.abs(factors.diagonal(0, 1, 2)) > _WELL_CONDITIONED * np.linalg.norm(factors, axis=1)
        return triangles if is_sound.all() else super().triangles(points, free, among)

    def by_rows(self) -> Objective:
        return self

    def heights_along(self, directions: Array, reaches: Array, heights: Array) -> tuple[Array, Array]:
        """As `LinearPredictor` asks."""
        moves, offset, sizes = np.zeros(len(directions)), 0.0, np.zeros(self.moving)
        with one_blas_thread():
            for block in self._blocks():
                moves = np.maximum(moves, np.abs(directions @ block[:-1]).max(axis=1))
                offset, sizes = np.maximum(offset, np.abs(block[-1]).max()), sizes + np.abs(block[:-1]).sum(1)
        predictor = Enclosure(-(offset + moves @ reaches), offset + moves @ reaches, moves @ heights)
        terms, read = _of_predictor((self.loss.slope,), self.loss.predictor)
        columns = [Enclosure(self.columns[k].min(), self.columns[k].max()) for k in read]
        slope = enclose(terms, {}, [predictor, *columns])[0]
        term = np.where(slope.certain_height < np.inf, predictor.height * slope.farthest, np.inf)
        return self.scale * len(self.rows) * term, self.scale * np.outer(sizes, slope.certain_height)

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

    def choose_backend(self, numpy_seconds: float, kernels: int) -> str:
        """The products run on the host, so a GPU would only add copies."""
        compiles = numpy_seconds > 8 * COMPILE_SECONDS and isinstance(probe("cpu"), Backend)
        return "cpu" if compiles else "numpy"

    def step_seconds(self, free: Free, points: int) -> float:
        by_value = 6e-9 if self.backend == "cpu" else 3e-8
        return 2e-4 + len(self.rows) * (1e-9 * self.moving + points * (by_value + 1.2e-10 * self.moving))

    def normal_seconds(self, free: Free, points: int) -> float:
        products = points * len(self.rows) * len(free) * (1e-9 + 4e-11 * len(free))
        return 2 * self.step_seconds(free, points) + products
