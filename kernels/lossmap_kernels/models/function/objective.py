"""The loss of a Python function, which is called at one point after another. Slopes are differences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.terms import (
    derivative_terms,
    factor_columns,
    scaled_residual,
    symmetric_places,
)
from lossmap_kernels.models.function.prior import CautiousPrior
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.objective.systems import upward
from lossmap_kernels.symbolic.calculus import derivative
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node, constant
from lossmap_kernels.symbolic.losses import RowLoss
from lossmap_kernels.threads import check_cancelled, once
from lossmap_kernels.triangles import upper_factor

_FORWARD, _CENTRAL = 3e-8, 6e-6
"""The share of itself by which a difference should change the prediction."""


@dataclass(eq=False, kw_only=True)
class FunctionObjective(Objective):
    function: Callable[[Array], Array]
    """From the moving and fixed parameters to a prediction for every row of the table, in order."""
    loss: RowLoss
    """In its graph, the prediction is the parameter after the fixed ones."""
    fixed: Array
    sizes: Array
    """A typical size of each moving parameter."""
    seconds: float
    """For one call."""

    farthest = 100

    @once
    def _columns(self) -> tuple[Array, ...]:
        return self.rows.columns()

    def _predicted(self, point: Array) -> Array:
        check_cancelled()
        if not (np.isfinite(point).all() and self.bounds.hold(point)):
            return np.full(len(self.rows), np.nan)
        return self.rows.take(self.function(np.append(point, self.fixed)))

    def _by_row(self, nodes: tuple[Node, ...], point: Array, predicted: Array) -> Array:
        table = np.empty((len(nodes), len(predicted)))
        for place, values in enumerate(evaluate(nodes, self._columns, [*point, *self.fixed, predicted])):
            table[place] = values
        return table

    def scores(self, points: Array) -> dict[str, Array]:
        sums = [
            self._by_row(self.loss.scored, point, self._predicted(point)).sum(axis=1) for point in points.T
        ]
        return as_scores(self.scale * np.reshape(sums, (-1, len(self.loss.scored))).T)

    def losses(self, points: Array) -> Array:
        return self.scores(points)["loss"]

    def _slope(self, point: Array, k: int, predicted: Array, share: float) -> Array:
        """The step is a share of the parameter, unless that changes the prediction far too much or little."""
        step, size = share * max(abs(point[k]), self.least_size(k)), np.abs(predicted).max()
        for is_last in (False, True):
            step *= -1 if point[k] + step > self.bounds.high[k] else 1
            moved = point + step * (np.arange(len(point)) == k)
            change = self._predicted(moved) - predicted
            seen = np.abs(change).max() / size / share
            if is_last or not (0 < seen < 1e-3 or 1e2 < seen < np.inf):
                break
            step = np.clip(abs(step) / seen, 100 * np.spacing(abs(point[k])), 1e3 * abs(step))
        if share == _CENTRAL and self.bounds.hold(mirrored := 2 * point - moved):
            change = (change + predicted - self._predicted(mirrored)) / 2
        return change / (moved[k] - point[k])

    def _jacobian(self, point: Array, free: Free, predicted: Array, share: float) -> Array:
        slopes = np.full((len(free), len(predicted)), np.nan)
        for place, k in enumerate(free if np.isfinite(predicted).all() else ()):
            slopes[place] = self._slope(point, k, predicted, share)
        return slopes

    def _table(self, point: Array, free: Free) -> Array:
        """The columns whose triangle is Gauss-Newton's model of the sum."""
        nodes, predicted = factor_columns(self.loss, (self.moving + len(self.fixed),)), self._predicted(point)
        weights, residuals = self._by_row(nodes, point, predicted)
        return np.vstack([weights * self._jacobian(point, free, predicted, _CENTRAL), residuals])

    def _chained(self, point: Array, free: Free, share: float) -> tuple[float, Array, Array]:
        """The loss, its gradient, and its Hessian without the prediction's own, by the chain rule."""
        read, predicted = [k for k in free if self.loss.term.parameters >> k & 1], self._predicted(point)
        size, order = 1 + len(read), 4 if self.loss.is_general else 2
        nodes = derivative_terms(self.loss, (self.moving + len(self.fixed), *read), order)
        table = self.scale * self._by_row(nodes, point, predicted)
        first, second = table[1 : 1 + size], table[1 + size :][symmetric_places(size)]
        # How the prediction, and then each parameter that the loss reads, moves with each parameter.
        chain = np.empty((size, len(free), len(predicted)))
        chain[0] = self._jacobian(point, free, predicted, share)
        chain[1:] = np.equal.outer(read, free)[:, :, None]
        hessian = (np.einsum("abr,ajr->bjr", second, chain) @ chain.mT).sum(axis=0)
        return table[0].sum(), np.einsum("ar,ajr->j", first, chain), hessian

    def _normal(self, points: Array, free: Free, share: float) -> tuple[Array, Array, Array]:
        count, size = points.shape[1], len(free)
        losses, gradient, matrices = np.empty(count), np.empty((size, count)), np.empty((count, size, size))
        for number, point in enumerate(points.T):
            losses[number], gradient[:, number], matrices[number] = self._chained(point, free, share)
        return losses, gradient, matrices

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        if not self.rows.inputs:
            return super().slopes(points, free)
        return self._normal(points, free, _CENTRAL if self.loss.is_general else _FORWARD)[:2]

    def precise_gradient(self, point: Array, free: Free) -> Array:
        return self._normal(point[:, None], free, _CENTRAL)[1][:, 0]

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        """Second differences of a solver's output are noisy, so they serve only where there is no target."""
        if not self.rows.inputs or (exact and self.kind.target == "none"):
            return super().normal(points, free, exact)
        loss, gradient, matrices = self._normal(points, free, _CENTRAL if exact else _FORWARD)
        if self.loss.is_general and not exact:
            matrices = upward(matrices, gradient, points[list(free)])
        return loss, gradient, matrices

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        if self.loss.is_general:
            return super().triangles(points, free)
        tables = np.array([np.sqrt(self.scale) * self._table(point, free).T for point in points.T])
        return upper_factor(np.pad(tables, ((0, 0), (0, len(free)), (0, 0))))  # There may be too few rows.

    def kinks(self, point: Array, free: Free) -> Iterator[Array]:
        if self.loss.sides is not None:
            residual, predicted = self.loss.predictor, self._predicted(point)
            nodes = residual, *self.loss.sides, derivative(residual, self.moving + len(self.fixed))
            *lines, by_prediction = self._by_row(nodes, point, predicted)
            yield np.vstack([*lines, by_prediction * self._jacobian(point, free, predicted, _CENTRAL)])

    def from_kinks(self, point: Array) -> Array:
        tests = () if self.kind.smooth else self.loss.kink_tests
        return np.abs(self._by_row(tests, point, self._predicted(point))).ravel()

    def softened(self, width: float) -> Objective:
        if self.kind.smooth:
            return self
        return replace(self, kind=replace(self.kind, smooth=True), loss=self.loss.softened(constant(width)))

    def least_size(self, k: int) -> float:
        return float(1e-2 * self.sizes[k])

    @property
    def score_names(self) -> tuple[str, ...]:
        return ("loss", "accuracy")[: len(self.loss.scored)]

    def only(self, score: str) -> Objective:
        term = self.loss.scored[self.score_names.index(score)]
        return replace(self, loss=replace(self.loss, term=term, hit=None))

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        fits_target = bool(self.rows.inputs) and self.kind.target in ("number", "count")
        return CautiousPrior(self.rows, free, bounds, guess, self._predicted if fits_target else None)

    def residuals(self, point: Array) -> Array:
        if self.loss.is_general:
            return super().residuals(point)
        residual = scaled_residual(self.loss, self.kind)
        return np.nan_to_num(self._by_row((residual,), point, self._predicted(point))[0])

    def on(self, backend: str) -> Objective:
        return self

    def thinned(self, rows: int) -> Self:
        """Never, since the function is given every row all the same."""
        return self

    @property
    def calls(self) -> int:
        return 4 * self.moving

    def step_seconds(self, free: Free, points: int) -> float:
        return (1 + len(free)) * points * (self.seconds + 3e-5)

    def normal_seconds(self, free: Free, points: int) -> float:
        return self.step_seconds(free, points) * (1 if self.rows.inputs else 4 * len(free))
