"""A predictor that is linear in many parameters, as a logistic model's is: matrix products take it over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend, probe
from lossmap_kernels.backends.base import NO_POINTS, Backend
from lossmap_kernels.backends.program import program
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.models.formula.compiling import COMPILE_SECONDS
from lossmap_kernels.models.formula.general import GeneralObjective
from lossmap_kernels.models.formula.objective import MAX_FUSED, FormulaObjective
from lossmap_kernels.models.formula.predictor import BLOCK_ROWS, LinearPredictor, of_predictor
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.symbolic.calculus import is_linear
from lossmap_kernels.symbolic.graph import Node, mask
from lossmap_kernels.symbolic.losses import LossKind, RowLoss
from lossmap_kernels.threads import check_cancelled, cores, spread
from lossmap_kernels.tiles import spans_of

_BLOCK = 1 << 16
"""Rows times points, which lie in a core's cache."""
_LEAST_ROWS = 512
_SHARED_WORK = 4e6
"""Rows times sums. Less is done in the time that another thread takes to start."""
_SHARES = 4
"""Of the rows, for threads to take. A sum does not depend on how many threads there are."""
_WELL_CONDITIONED = 0.03
"""Of a column's length, that earlier ones must leave for the Hessian to give an accurate triangle."""


class _Block(NamedTuple):
    points: slice
    design: Array
    values: Array
    """As (term, point, row)."""


_Sums = Callable[[_Block], Array]
"""Gives a line of them for each point."""


def _plain_sums(block: _Block) -> Array:
    return block.values.sum(axis=2).T


def _slopes(block: _Block) -> Array:
    return np.column_stack([block.values[0].sum(axis=1), block.values[1] @ block.design.T])


def _normal(block: _Block) -> Array:
    weighted = (block.design * roots for roots in np.sqrt(block.values[2]))
    return np.column_stack([_slopes(block), [(each @ each.T).ravel() for each in weighted]])


@dataclass(eq=False, kw_only=True)
class DesignObjective(LinearPredictor):
    is_pointwise = False
    _latest = b"", np.empty(0)

    def _values(self, terms: tuple[Node, ...], points: Array, rows: slice, down: int) -> Iterator[_Block]:
        """Over some rows, so many at a time. The points are lines that end in a 1."""
        backend, (terms, read) = get_backend(self.backend), of_predictor(terms, self.loss.predictor)
        mapped = program(terms, (), tuple(range(1 + len(read))))
        kernel = backend.bind(mapped, [backend.to_device(np.zeros(1))], np.empty(0))
        for block in spans_of(rows.start, rows.stop, down):
            design = self._design(block)
            for span in spans_of(0, len(points), _BLOCK // down):
                check_cancelled()
                given = np.empty((1 + len(read), len(points[span]), design.shape[1]))
                np.matmul(points[span], design, out=given[0])
                for line, k in zip(given[1:], read, strict=True):
                    line[:] = self.columns[k][block]
                values = backend.to_host(kernel(NO_POINTS, given.reshape(len(given), -1)))
                yield _Block(span, design[:-1], values.reshape(-1, *given.shape[1:]))

    def _summed(self, terms: tuple[Node, ...], points: Array, size: int, sums_of: _Sums) -> Array:
        """So many sums for each point, as the loss scales them."""
        backend, rows, count = get_backend(self.backend), len(self.rows), points.shape[1]
        lines = np.vstack([points, np.ones(count)]).T
        down = int(np.clip(_BLOCK // max(count, 1), _LEAST_ROWS, BLOCK_ROWS))
        is_slight = rows * count * size < _SHARED_WORK
        shares = spans_of(0, rows, rows if is_slight else max(down, -(-rows // _SHARES)))
        totals = np.zeros((len(shares), count, size))

        def add_up(number: int) -> None:
            with backend.session(), np.errstate(all="ignore"):
                for block in self._values(terms, lines, shares[number], down):
                    totals[number, block.points] += sums_of(block)

        with one_blas_thread():
            spread(add_up, range(len(shares)), threads=min(cores(), backend.threads, len(shares)))
        return self.scale * totals.sum(axis=0)

    def _totals(self, terms: tuple[Node, ...], points: Array) -> Array:
        return self._summed(terms, points, len(terms), _plain_sums).T

    def losses(self, points: Array) -> Array:
        return self._totals((self.loss.term,), points)[0]

    def scores(self, points: Array) -> dict[str, Array]:
        return as_scores(self._totals(self.loss.scored, points))

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        sums = self._summed((self.loss.term, self.loss.slope), points, 1 + self.moving, _slopes).T
        return sums[0], sums[1:][list(free)]

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        size, chosen = self.moving, list(free)
        is_few = 0 < points.shape[1] <= 2
        sums = np.vstack([*map(self._last_normal, points.T)]) if is_few else self._normal_sums(points)
        matrices = sums[:, 1 + size :].reshape(-1, size, size)
        return sums[:, 0], sums[:, 1:][:, chosen].T, matrices[:, chosen][:, :, chosen]

    def _normal_sums(self, points: Array) -> Array:
        terms = self.loss.term, self.loss.slope, self.loss.curvature
        return self._summed(terms, points, 1 + self.moving + self.moving**2, _normal)

    def _last_normal(self, point: Array) -> Array:
        """A dozen stages each ask for that at the optimum."""
        known, sums = self._latest
        if known != point.tobytes():
            self._latest = point.tobytes(), (sums := self._normal_sums(point[:, None]))
        return sums

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        """The Hessian takes a fifth of QR's time, but squares the condition number."""
        triangles = Objective.triangles(self, points, free)
        factors = triangles[:, :-1, :-1]
        is_sound = np.abs(factors.diagonal(0, 1, 2)) > _WELL_CONDITIONED * np.linalg.norm(factors, axis=1)
        return triangles if is_sound.all() else super().triangles(points, free, among)

    def by_rows(self) -> Objective:
        return self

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


def form_for(loss: RowLoss, kind: LossKind, moving: int) -> type[FormulaObjective]:
    """The objective that makes the most of a loss without groups."""
    if loss.is_general:
        return GeneralObjective
    if loss.residual is None and kind.likelihood and is_linear(loss.predictor, mask(range(moving))):
        return DesignObjective if moving > MAX_FUSED else LinearPredictor
    return FormulaObjective
