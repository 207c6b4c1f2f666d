"""The loss over some rows as a function of the parameters, with its derivatives, at many points at once.

*Points* are an array with a row for each moving parameter and a column for each point. `free` names the
parameters to differentiate by. A matrix for each point has the points as its first dimension.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from math import sqrt
from typing import Any, Generic, TypeVar

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray, dots
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import NO_POINTS, Kernel
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.symbolic.calculus import derivative, is_linear, jacobian
from lossmap_kernels.symbolic.graph import Node, apply, mask
from lossmap_kernels.symbolic.losses import LossKind, RowLoss
from lossmap_kernels.triangles import (
    blocks,
    by_gram,
    eliminate,
    gram_sums,
    householder,
    tabulate,
    upper_factor,
)

Free = tuple[int, ...]
Value = TypeVar("Value")

MAX_FUSED = 10
"""With more free parameters, their p²/2 sums no longer fit in registers and matrix products take over."""

_SAMPLE_ROWS = 512
_HOUSEHOLDER_ROWS = 30_000


class _once(Generic[Value]):
    """Like `cached_property`, whose lock in Python 3.11 would let one request's rows hold up all others."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self.make = make

    def __get__(self, objective: Objective, _: type) -> Value:
        with objective._lock:
            if self.make.__name__ not in vars(objective):
                vars(objective)[self.make.__name__] = self.make(objective)
        return vars(objective)[self.make.__name__]


@dataclass(eq=False)
class Objective:
    loss: RowLoss
    kind: LossKind
    columns: tuple[Array, ...]
    values: Array
    """Every parameter: first the moving ones (axes, then profiled) at a reference point, then the fixed."""
    moving: int
    scale: float
    """What turns the sum over the rows into the loss."""
    backend: str
    _kernels: dict[Program, Kernel] = field(default_factory=dict, init=False, repr=False)
    _lock: threading.RLock = field(default_factory=threading.RLock, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def rows(self) -> int:
        return len(self.columns[0])

    @property
    def everything(self) -> Free:
        return tuple(range(self.moving))

    def on(self, backend: str) -> Objective:
        """The same on a back end, in the form that takes the fewest passes over the rows."""
        form = Quadratic if self.is_quadratic(self.everything) else Objective
        return form(self.loss, self.kind, self.columns, self.values, self.moving, self.scale, backend)

    def over(self, rows: Array | slice) -> Objective:
        """An unbiased estimate of the loss from some of the rows."""
        columns = tuple(np.ascontiguousarray(column[rows]) for column in self.columns)
        scale = self.scale * self.rows / len(columns[0])
        return Objective(self.loss, self.kind, columns, self.values, self.moving, scale, self.backend)

    def thinned(self, rows: int) -> Objective:
        """The estimate from at most this many rows, drawn the same way each time."""
        if self.rows <= rows:
            return self
        return self.over(np.sort(np.random.default_rng(0).choice(self.rows, rows, replace=False)))

    def complete(self, cells: Array, rest: Array | None = None) -> Array:
        """Points from the axes' values and the profiled parameters', which default to the reference."""
        points = np.empty((self.moving, cells.shape[1]))
        points[: len(cells)] = cells
        points[len(cells) :] = self.values[len(cells) : self.moving, None] if rest is None else rest
        return points

    def is_quadratic(self, free: Free) -> bool:
        return self.loss.residual is not None and is_linear(self.loss.residual, mask(free))

    @_once
    def _on_device(self) -> list[DeviceArray]:
        return [get_backend(self.backend).to_device(column) for column in self.columns]

    def kernel(self, sums: Program) -> Kernel:
        if sums not in self._kernels:
            self._kernels[sums] = get_backend(self.backend).bind(sums, self._on_device, self.values)
        return self._kernels[sums]

    def sums(self, terms: tuple[Node, ...], points: Array) -> Array:
        """Each term's sum at each point. Further rows of `points` are parameters after the fixed ones."""
        backend, further = get_backend(self.backend), len(self.values)
        inner = (*range(self.moving), *range(further, further + len(points) - self.moving))
        with backend.session():
            kernel = self.kernel(program(terms, (), inner, True))
            return backend.to_host(kernel(NO_POINTS, points))[:, 0]

    def seconds(self, terms: tuple[Node, ...], points: int) -> float:
        """About what `sums` takes one thread."""
        return get_backend(self.backend).seconds(
            program(terms, (), self.everything, True), self.rows, 1, points
        )

    def step_seconds(self, free: Free, points: int) -> float:
        """About what `slopes` takes one thread."""
        return self.seconds(_terms(self.loss, free[:MAX_FUSED], 1), points)

    def normal_seconds(self, free: Free, points: int) -> float:
        """About what `normal` takes one thread, with the solve that follows it."""
        size = len(free)
        solving = 2e-4 + points * (2e-7 + 2e-8 * size**2)
        if size > MAX_FUSED:
            return solving + points * self.rows * size * (3e-9 + 5e-11 * size)
        return solving + self.seconds(_terms(self.loss, free, 2), points)

    def factor_seconds(self, free: Free, points: int) -> float:
        """About what `triangles` takes one thread."""
        size = len(free) + 1
        if not self._by_gram(free, points):
            return 5e-5 + points * self.rows * size * (4e-9 + 1e-10 * size)
        terms = gram_sums(_factor_columns(self.loss, free), len(self.values))
        sums = program(
            terms, (), (*self.everything, *range(len(self.values), len(self.values) + size**2)), True
        )
        rows = self.rows + min(self.rows, _SAMPLE_ROWS)
        return 3e-4 + points * 4e-8 * size**2 + get_backend(self.backend).seconds(sums, rows, 1, points)

    def _by_gram(self, free: Free, points: int) -> bool:
        return len(free) <= MAX_FUSED and (points > 8 or self.rows > _HOUSEHOLDER_ROWS)

    def losses(self, points: Array) -> Array:
        return self.scale * self.sums((self.loss.term,), points)[0]

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        """The loss and its gradient."""
        sums = self.scale * self.sums(_terms(self.loss, free, 1), points)
        return sums[0], sums[1:]

    def gradient_alone(self, free: Free) -> Callable[[Array], Array] | None:
        """A function for the gradient, where it comes much cheaper without the loss."""
        return None

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        """The loss, its gradient, and the Gauss-Newton matrix or, if `exact`, the Hessian."""
        size = len(free)
        if size > MAX_FUSED:
            return self._dense_normal(points, free, exact)
        sums = self.scale * self.sums(_terms(self.loss, free, 3 if exact else 2), points)
        return sums[0], sums[1 : 1 + size], sums[1 + size :].T[:, _symmetric(size)]

    def _dense_normal(self, points: Array, free: Free, exact: bool) -> tuple[Array, Array, Array]:
        loss, size, count = self.loss, len(free), points.shape[1]
        slopes = jacobian(loss.predictor, free)
        curved = exact and not is_linear(loss.predictor, mask(free))
        sums, matrices = np.zeros((count, 1 + size)), np.zeros((count, size, size))
        row_spans, point_spans = blocks(self.rows, count, size)
        for span in point_spans:
            parameters = [*points[:, span, None], *self.values[self.moving :]]
            for rows in row_spans:
                table = tabulate(
                    (loss.term, loss.slope, loss.curvature, *slopes), self.columns, parameters, rows
                )
                sums[span, 0] += table[:, 0].sum(axis=1)
                sums[span, 1:] += np.vecdot(table[:, 3:], table[:, 1:2])
                matrices[span] += (table[:, 3:] * table[:, 2:3]) @ table[:, 3:].mT
                for j, slope in enumerate(slopes if curved else ()):
                    second = tabulate(jacobian(slope, free), self.columns, parameters, rows)
                    matrices[span, j] += np.vecdot(second, table[:, 1:2])
        return self.scale * sums[:, 0], self.scale * sums[:, 1:].T, self.scale * matrices

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        """At each point the R for which the loss, a step d away, is ‖R·(d, 1)‖² up to a constant.

        That is Gauss-Newton's model of it. For a squared loss that is linear in `free` it is exact.
        Points that are a tile's part of `among` in all are treated alike whatever the tile's size.
        """
        nodes = _factor_columns(self.loss, free)
        triangles, todo = np.empty((points.shape[1], len(nodes), len(nodes))), np.arange(points.shape[1])
        if self._by_gram(free, among or len(todo)):
            terms = gram_sums(nodes, len(self.values))
            passes = partial(self._sample.sums, terms), partial(self.sums, terms)
            triangles, todo = by_gram(len(nodes), points, *passes)
        if len(todo):
            triangles[todo] = householder(nodes, self.columns, self.values, points[:, todo])
        return sqrt(self.scale) * triangles

    @_once
    def _sample(self) -> Objective:
        return self.over(slice(None, None, max(1, self.rows // _SAMPLE_ROWS)))

    def newton(self, points: Array, free: Free) -> tuple[Array, Array]:
        """The Gauss-Newton step and what it should gain, accurate however ill-conditioned the problem."""
        triangles = self.triangles(points, free)
        coefficients = eliminate(triangles, len(free))[0]
        explained = triangles[:, :, :-1] @ coefficients
        return -coefficients[:, :, 0].T, (explained * explained).sum(axis=(1, 2))

    def prepare(self) -> None:
        """Do now, on every core, what all the tiles would otherwise wait for."""

    def by_rows(self) -> Objective:
        """The same without shortcuts or compiling, for a few points that must be right to the last digit."""
        return replace(
            self.over(slice(None)), backend="numpy" if self.rows <= _HOUSEHOLDER_ROWS else self.backend
        )


class Quadratic(Objective):
    """A squared loss, linear in all that moves. After one factorisation nothing touches the rows."""

    @_once
    def _factor(self) -> tuple[Array, Array, Array]:
        reference = self.values[: self.moving, None]
        triangle = super().triangles(reference, self.everything)[0]
        return np.ascontiguousarray(triangle[:, :-1]), triangle[:, -1:], reference

    def prepare(self) -> None:
        self._bases(self.everything)

    def _residuals(self, points: Array) -> Array:
        basis, offset, reference = self._factor
        return basis.dot(points - reference) + offset

    @_once
    def _bases(self) -> Callable[[Free], Array]:
        basis = self._factor[0]
        return lru_cache(8)(lambda free: basis[:, list(free)])

    @_once
    def _solvers(self) -> Callable[[Free], Array]:
        bases = self._bases

        @lru_cache(8)
        def solver(free: Free) -> Array:
            """The matrix that takes the residuals to their least-squares coefficients."""
            size, basis = len(free), bases(free)
            triangle = np.zeros((size + len(basis),) * 2)
            triangle[: len(basis)] = upper_factor(np.hstack([basis, np.eye(len(basis))]))
            return eliminate(triangle[None], size)[0][0]

        return solver

    def step_seconds(self, free: Free, points: int) -> float:
        return 5e-6 + points * (2e-8 + 2e-10 * self.moving**2)

    def losses(self, points: Array) -> Array:
        residuals = self._residuals(points)
        return dots(residuals, residuals)

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        residuals = self._residuals(points)
        return dots(residuals, residuals), 2 * self._bases(free).T.dot(residuals)

    def gradient_alone(self, free: Free) -> Callable[[Array], Array]:
        at_zero = self.slopes(np.zeros((self.moving, 1)), free)[1]
        hessian = 2 * self._bases(free).T @ self._factor[0]
        return lambda points: hessian.dot(points) + at_zero

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        hessian = 2 * self._bases(free).T @ self._bases(free)
        return *self.slopes(points, free), np.tile(hessian, (points.shape[1], 1, 1))

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        table = np.empty((points.shape[1], self.moving + 1, len(free) + 1))
        table[:, :, :-1], table[:, :, -1] = self._bases(free), self._residuals(points).T
        return table if free == self.everything else upper_factor(table)

    def newton(self, points: Array, free: Free) -> tuple[Array, Array]:
        step = -self._solvers(free).dot(self._residuals(points))
        explained = self._bases(free).dot(step)
        return step, dots(explained, explained)


@lru_cache(maxsize=256)
def _terms(loss: RowLoss, free: Free, order: int) -> tuple[Node, ...]:
    """The loss and its gradient; from order 2 an upper triangle: Gauss-Newton's, or at 3 the Hessian's."""
    slopes = jacobian(loss.predictor, free)
    gradient = [loss.slope * slope for slope in slopes]
    pairs = list(zip(*np.triu_indices(len(free) if order > 1 else 0), strict=True))
    if order == 3:
        matrix = [apply("nan_to_zero", derivative(gradient[j], free[k])) for j, k in pairs]
    else:
        matrix = [loss.curvature * slopes[j] * slopes[k] for j, k in pairs]
    return loss.term, *gradient, *matrix


@lru_cache(maxsize=64)
def _symmetric(size: int) -> Array:
    """For each entry of a symmetric matrix, its place in the upper triangle."""
    places = np.zeros((size, size), int)
    places[np.triu_indices(size)] = range(size * (size + 1) // 2)
    return np.maximum(places, places.T)


@lru_cache(maxsize=256)
def _factor_columns(loss: RowLoss, free: Free) -> tuple[Node, ...]:
    if loss.residual is not None:
        linear = is_linear(loss.residual, mask(free))  # Then a NaN in a slope is the model's own, and stays.
        return *(
            [derivative(loss.residual, k) for k in free] if linear else jacobian(loss.residual, free)
        ), loss.residual
    root = apply("sqrt", 0.5 * loss.curvature + 1e-300)
    return *(root * slope for slope in jacobian(loss.predictor, free)), 0.5 * loss.slope / root
