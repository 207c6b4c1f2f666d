"""A formula's loss and its derivatives, each a call of the row-sum primitive."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend, memory_of
from lossmap_kernels.backends.base import NO_POINTS, Kernel
from lossmap_kernels.backends.fusion import MOST_FUSED
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.models.formula.certified import MOST_COMPILED, Certified
from lossmap_kernels.models.formula.compiling import backend_for, is_compiled
from lossmap_kernels.models.formula.curve import Curve
from lossmap_kernels.models.formula.direct import Direct, best_layout
from lossmap_kernels.models.formula.factoring import blocks, by_gram, gram_sums, householder, tabulate
from lossmap_kernels.models.formula.prior import FormulaPrior
from lossmap_kernels.models.formula.terms import (
    derivative_terms,
    factor_columns,
    normal_places,
    scaled_residual,
)
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.protocol import Frame, as_scores
from lossmap_kernels.objective.quadratic import reduced
from lossmap_kernels.symbolic.calculus import is_linear, jacobian, linear_subset
from lossmap_kernels.symbolic.compensated import precise_sums
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import ONE, Node, column, mask, parameter
from lossmap_kernels.symbolic.losses import LOSSES, row_loss
from lossmap_kernels.threads import once
from lossmap_kernels.tiles import Method

MAX_FUSED = 10
"""With more free parameters, their p²/2 sums no longer fit in registers and matrix products take over."""

_SAMPLE_ROWS = 512
_FEW_ROWS = 400
_SLIGHT_HESSIAN = 4000
"""Rows times points. Second derivatives are slow to compile, and seldom wanted at more."""
_HOUSEHOLDER_ROWS = 30_000


@dataclass(eq=False, kw_only=True)
class FormulaObjective(Certified):
    @once
    def values(self) -> Array:
        return np.concatenate([self.reference, self.fixed])

    @once
    def _on_device(self) -> tuple[Sequence[DeviceArray], dict[Hashable, Kernel]]:
        """The columns, and the kernels that are bound to them."""
        backend = get_backend(self.backend)
        return self.columns if backend.xp is np else self.rows.columns_on(backend), {}

    def kernel(self, sums: Program) -> Kernel:
        columns, kernels = self._on_device
        if sums not in kernels:
            kernels[sums] = get_backend(self.backend).bind(sums, columns, self.values)
        return kernels[sums]

    def sums(self, terms: tuple[Node, ...], points: DeviceArray) -> DeviceArray:
        """Each term's sum at each point, in the memory that the points are in.

        Further rows of `points` are parameters after the fixed ones.
        """
        backend = get_backend(self.backend)
        if not isinstance(points, backend.xp.ndarray):
            with backend.session():
                return backend.to_host(self.sums(terms, backend.xp.asarray(points, np.float64)))
        kernels = self._on_device[1]  # A solver's step is short enough for finding the program to count.
        if (key := (terms, len(points))) not in kernels:
            kernels[key] = self.kernel(self._program(terms, len(points) - self.moving))
        return kernels[key](NO_POINTS, points)[:, 0]

    def workplace(self, free: Free, wants_matrices: bool = False) -> str:
        return get_backend(self.backend).name if len(free) <= MAX_FUSED else super().workplace(free)

    def _program(self, terms: tuple[Node, ...], further: int = 0) -> Program:
        first = len(self.values)
        return program(terms, (), (*range(self.moving), *range(first, first + further)), True)

    def losses(self, points: Array) -> Array:
        return self.scale * self.sums((self.loss.term,), points)[0]

    def scores(self, points: Array) -> dict[str, Array]:
        return as_scores(self.scale * self.sums(self.loss.scored, points))

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        sums = self.scale * self.sums(derivative_terms(self.loss, free, 1), points)
        return sums[0], sums[1:]

    def precise_gradient(self, point: Array, free: Free) -> Array:
        terms = derivative_terms(self.loss, free, 1)[1:]
        return self.scale * precise_sums(terms, self.columns, np.append(point, self.fixed))

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        if len(free) > MAX_FUSED:
            return self._dense_normal(points, free, exact)
        is_slight = exact and isinstance(points, np.ndarray) and self._is_slight(points.shape[1])
        return (self._on_host if is_slight else self)._fused_normal(points, free, 3 if exact else 2)

    def _is_slight(self, points: int) -> bool:
        return self.backend != "numpy" and len(self.rows) * points < _SLIGHT_HESSIAN

    def _shares_kernel(self, free: Free) -> bool:
        """Whether to take the sums in every parameter, which saves compiling for each choice of them."""
        adds_little = self.backend != "numpy" and len(self.rows) <= _FEW_ROWS and 2 * len(free) > self.moving
        return self.moving <= MAX_FUSED and (adds_little or len(free) >= self.moving - 1 > 2)

    def _fused_normal(self, points: Array, free: Free, order: int) -> tuple[Array, Array, Array]:
        summed = self.everything if self._shares_kernel(free) else free
        size, sums = len(free), self.sums(derivative_terms(self.loss, summed, order), points)
        table = sums.take(normal_places(summed, free, memory_of(sums)), 0)
        table *= self.scale
        return table[0], table[1 : 1 + size], table[1 + size :].reshape(size, size, table.shape[1]).T

    def _dense_normal(self, points: Array, free: Free, exact: bool) -> tuple[Array, Array, Array]:
        loss, size, count = self.loss, len(free), points.shape[1]
        slopes = jacobian(loss.predictor, free)
        nodes = (loss.term, loss.slope, loss.curvature, *slopes)
        curved = exact and not is_linear(loss.predictor, mask(free))
        sums, matrices = np.zeros((count, 1 + size)), np.zeros((count, size, size))
        row_spans, point_spans = blocks(len(self.rows), count, size)
        for span in point_spans:
            parameters = [*points[:, span, None], *self.fixed]
            for rows in row_spans:
                table = tabulate(nodes, self.columns, parameters, rows)
                sums[span, 0] += table[:, 0].sum(axis=1)
                sums[span, 1:] += np.vecdot(table[:, 3:], table[:, 1:2])
                matrices[span] += (table[:, 3:] * table[:, 2:3]) @ table[:, 3:].mT
                for j, slope in enumerate(slopes if curved else ()):
                    second = tabulate(jacobian(slope, free), self.columns, parameters, rows)
                    matrices[span, j] += np.vecdot(second, table[:, 1:2])
        return self.scale * sums[:, 0], self.scale * sums[:, 1:].T, self.scale * matrices

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        nodes = factor_columns(self.loss, free)
        triangles, todo = np.empty((points.shape[1], len(nodes), len(nodes))), np.arange(points.shape[1])
        if self._by_gram(free, among or len(todo)):
            terms = gram_sums(nodes, len(self.values))
            passes = partial(self._sample.sums, terms), partial(self.sums, terms)
            triangles, todo = by_gram(len(nodes), points, *passes)
        if len(todo):
            triangles[todo] = householder(nodes, self.columns, self.values, points[:, todo])
        return sqrt(self.scale) * triangles

    def _by_gram(self, free: Free, points: int) -> bool:
        return len(free) <= MAX_FUSED and (points > 8 or len(self.rows) > _HOUSEHOLDER_ROWS)

    @once
    def _sample(self) -> FormulaObjective:
        return replace(self, rows=self.rows.subset(slice(None, None, max(1, len(self.rows) // _SAMPLE_ROWS))))

    def kinks(self, point: Array, free: Free) -> Iterator[Array]:
        if self.loss.sides is None:
            return
        nodes = (self.loss.predictor, *self.loss.sides, *jacobian(self.loss.predictor, free))
        for rows in blocks(len(self.rows), 1, len(nodes))[0]:
            yield tabulate(nodes, self.columns, [*point[:, None, None], *self.fixed], rows)[0]

    def from_kinks(self, point: Array) -> Array:
        tests = () if self.kind.smooth else self.loss.kink_tests
        return np.abs(np.hstack([[], *evaluate(tests, self.columns, np.append(point, self.fixed))]))

    @property
    def score_names(self) -> tuple[str, ...]:
        return ("loss", "accuracy")[: len(self.loss.scored)]

    def is_convex(self, free: Free) -> bool:
        return is_linear(self.loss.predictor, mask(free))  # Every loss is convex in its predictor.

    def linear_subset(self, candidates: Sequence[int], given: Free = ()) -> Free:
        return () if self.loss.residual is None else linear_subset(self.loss.residual, candidates, given)

    def is_quadratic(self, free: Free) -> bool:
        return self.loss.residual is not None and self.is_convex(free)

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        curve = Curve(self.loss.model, self.columns, self.fixed, self.rows.order)
        return FormulaPrior(self.rows, free, bounds, guess, curve)

    def residuals(self, point: Array) -> Array:
        residual = scaled_residual(self.loss, self.kind)
        (found,) = evaluate([residual], self.columns, np.append(point, self.fixed))
        return np.broadcast_to(np.nan_to_num(found, posinf=0, neginf=0), len(self.rows))

    def as_squares(self) -> Objective:
        if self.loss.residual is not None:
            return self
        squares = row_loss("mse", None, self.loss.model, column(0), ONE, ONE)
        return replace(self, kind=LOSSES["mse"], loss=squares)

    def softened(self, width: float) -> Objective:
        if self.kind.smooth:
            return self
        loss = self.loss.softened(parameter(len(self.values)))  # So that one kernel serves every width.
        kind = replace(self.kind, smooth=True)
        return replace(self, kind=kind, loss=loss, fixed=np.append(self.fixed, width))

    @once
    def _frames(self) -> dict[Free, Frame]:
        return {}

    def recentred(self, free: Free) -> Frame:
        written, new = (origins := self._origins).changes(free)
        if not written:
            return super().recentred(free)
        if free not in self._frames:
            shifted = replace(self, loss=self.loss.rewritten(written), fixed=origins.fixed, origins=None)
            inward, outward = partial(origins.changed, new), partial(origins.changed, written)
            self._frames[free] = Frame(shifted, inward, outward)
        return self._frames[free]

    def on(self, backend: str) -> Objective:
        source = self if backend == self.backend else replace(self, backend=backend)
        return reduced(source)

    def by_rows(self) -> Objective:
        """A few points are not worth compiling for."""
        return self._on_host if self.backend != "numpy" and len(self.rows) <= _HOUSEHOLDER_ROWS else self

    @once
    def _on_host(self) -> FormulaObjective:
        return replace(self, backend="numpy")

    def grid_method(self, shape: tuple[int, ...], dtype: str) -> Method:
        seconds, layout = best_layout(self.loss.scored, shape, len(self.rows), self.backend, dtype)
        return Direct(shape, seconds, self, self.loss.scored, dtype, layout)

    @property
    def has_kernels(self) -> bool:
        return is_compiled(self.loss.term)

    def choose_backend(self, numpy_seconds: float, kernels: int) -> str:
        return (
            backend_for(self.loss.term, numpy_seconds, kernels) if self.moving <= MOST_COMPILED else "numpy"
        )

    def _seconds(self, sums: Program, points: int, more_rows: int = 0) -> float:
        return get_backend(self.backend).seconds(sums, len(self.rows) + more_rows, 1, points)

    def step_seconds(self, free: Free, points: int) -> float:
        return self._seconds(self._program(derivative_terms(self.loss, free[:MAX_FUSED], 1)), points)

    def normal_seconds(self, free: Free, points: int) -> float:
        size = len(free)
        place = self.workplace(free, wants_matrices=True) if size <= MOST_FUSED else "numpy"
        solving = get_backend(place).solving_seconds(size, points)
        if size > MAX_FUSED:
            return solving + points * len(self.rows) * size * (3e-9 + 5e-11 * size)
        return solving + self._seconds(self._program(derivative_terms(self.loss, free, 2)), points)

    def factor_seconds(self, free: Free, points: int) -> float:
        size, rows = len(free) + 1, len(self.rows)
        if not self._by_gram(free, points):
            return 5e-5 + points * rows * size * (4e-9 + 1e-10 * size)
        sums = self._program(gram_sums(factor_columns(self.loss, free), len(self.values)), size**2)
        return 3e-4 + points * 4e-8 * size**2 + self._seconds(sums, points, min(rows, _SAMPLE_ROWS))
