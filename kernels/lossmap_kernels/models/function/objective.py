"""The loss of a Python function, which is called at one point after another. Slopes are differences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.terms import factor_columns
from lossmap_kernels.objective import Bounds, Free, Objective, Rows
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node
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
    def _columns(self) -> list[Array]:
        rows = self.rows
        whole = (rows.targets, *rows.inputs, rows.sigma, rows.weights)
        return [rows.take(values) for values in whole if values is not None]

    def _predicted(self, point: Array) -> Array:
        check_cancelled()
        if not (np.isfinite(point).all() and self.bounds.hold(point)):
            return np.full(len(self.rows), np.nan)
        return self.rows.take(self.function(np.append(point, self.fixed)))

    def _by_row(self, nodes: tuple[Node, ...], point: Array, predicted: Array) -> Array:
        table = np.empty((len(nodes), len(predicted)))
        for line, values in zip(
            table, evaluate(nodes, self._columns, [*point, *self.fixed, predicted]), strict=True
        ):
            line[:] = values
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

    def _tables(self, points: Array, free: Free, share: float) -> Iterator[tuple[float, Array]]:
        """At each point the loss, and the columns whose triangle is Gauss-Newton's model of it."""
        nodes = (self.loss.term, *factor_columns(self.loss, (self.moving + len(self.fixed),)))
        for point in points.T:
            terms, weights, residuals = self._by_row(nodes, point, predicted := self._predicted(point))
            table = np.tile(residuals, (len(free) + 1, 1))
            for line, k in zip(table, free if np.isfinite(residuals).all() else (), strict=False):
                line[:] = weights * self._slope(point, k, predicted, share)
            yield self.scale * terms.sum(), np.sqrt(self.scale) * table

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        return super().slopes(points, free) if self.loss.is_general else self.normal(points, free)[:2]

    def precise_gradient(self, point: Array, free: Free) -> Array:
        triangle = self.triangles(point[:, None], free)[0]
        return 2 * triangle[:, :-1].T @ triangle[:, -1]

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        """Gauss-Newton's matrix stands for the Hessian: second differences of a solver are noise."""
        if self.loss.is_general:
            return super().normal(points, free, exact)
        losses, products = (
            np.empty(points.shape[1]),
            np.empty((points.shape[1], len(free) + 1, len(free) + 1)),
        )
        for number, (loss, table) in enumerate(self._tables(points, free, _FORWARD)):
            losses[number], products[number] = loss, 2 * table @ table.T
        return losses, products[:, :-1, -1].T, products[:, :-1, :-1]

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        if self.loss.is_general:
            return super().triangles(points, free)
        padding = ((0, 0), (0, len(free) + 1))  # There may be fewer rows than parameters.
        return np.array(
            [upper_factor(np.pad(table, padding).T) for _, table in self._tables(points, free, _CENTRAL)]
        )

    def least_size(self, k: int) -> float:
        return float(1e-2 * self.sizes[k])

    @property
    def score_names(self) -> tuple[str, ...]:
        return ("loss", "accuracy")[: len(self.loss.scored)]

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        return CautiousPrior(self.rows, free, bounds, guess)

    def residuals(self, point: Array) -> Array:
        if self.loss.is_general:
            return super().residuals(point)
        return np.nan_to_num(next(self._tables(point[:, None], (), _FORWARD))[1][0] / np.sqrt(self.scale))

    def on(self, backend: str) -> Objective:
        return self

    def thinned(self, rows: int) -> Self:
        """Never, since the function is given every row all the same."""
        return self

    @property
    def calls(self) -> int:
        return 4 * self.moving

    def step_seconds(self, free: Free, points: int) -> float:
        return (1 + len(free) * (1 + self.loss.is_general)) * points * (self.seconds + 3e-5)

    def normal_seconds(self, free: Free, points: int) -> float:
        return self.step_seconds(free, points) * (1 + 2 * len(free) * self.loss.is_general)


class CautiousPrior(Prior):
    """Few draws, and no wild ones: a function may be slow, and an ODE solver more so at extreme rates."""

    draws_at_cells = False

    def __init__(self, rows: Rows, free: Free, bounds: Bounds, guess: Guess) -> None:
        super().__init__(rows, free, bounds, guess)
        self.effort = 1 / 16 if {*free} <= {*guess} else 1 / 6

    def draw(self, points: Array, redrawn: Array, random: np.random.Generator, residuals: Array) -> Array:
        points, count = points.copy(), points.shape[1]
        for k in self.free:
            values = self._scaled_values(random, count, signs=[1] if self.rows.inputs else [1, -1])
            if k in self.guess:
                scatter = random.normal(size=count) * random.choice([0.1, 0.4, 1], count)
                values = self.guess[k] * np.exp(scatter) if self.guess[k] else scatter
            points[k] = np.where(redrawn[k], self._bounded(k, values, random), points[k])
        return points
