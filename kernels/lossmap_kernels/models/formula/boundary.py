"""The accuracy of a classifier that cuts one column in two, by bisection in place of a pass over the rows."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node
from lossmap_kernels.threads import once


@dataclass(eq=False, kw_only=True)
class Boundary(Objective):
    """Its loss is the share of the rows that are classed rightly."""

    says_one: Node
    column: int
    """The one that it reads, and only rises or only falls with."""
    fixed: Array

    @once
    def _in_order(self) -> tuple[Array, Array, Array]:
        """The column, and the weight of the ones and of the zeros before each of its places."""
        rows = self.rows
        values = rows.take(rows.inputs[self.column - 1])
        order = np.argsort(values)
        is_one = rows.take(rows.targets, order) > 0.5
        weights = 1 if rows.weights is None else rows.take(rows.weights, order)
        ones, zeros = (np.append(0, np.cumsum(weights * members)) for members in (is_one, ~is_one))
        return values[order], ones, zeros

    def losses(self, points: Array) -> Array:
        (values, ones, zeros), parameters = self._in_order, [*points, *self.fixed]

        def says_at(places: Array) -> Array:
            return evaluate([self.says_one], {self.column: values[places]}, parameters)[0] > 0

        last = np.zeros(points.shape[1], int)  # Of the rows that are classed as the first is.
        first = says_at(last)
        for stride in 2 ** np.arange(len(values).bit_length())[::-1]:
            farther = np.minimum(last + stride, len(values) - 1)
            last = np.where(says_at(farther) == first, farther, last)
        ones, zeros, all_ones, all_zeros = ones[last + 1], zeros[last + 1], ones[-1], zeros[-1]
        return self.scale * np.where(first, ones + (all_zeros - zeros), zeros + (all_ones - ones))

    def step_seconds(self, free: Free, points: int) -> float:
        return 6e-8 * len(self.rows) + (2e-5 + 1.5e-8 * points) * len(self.rows).bit_length()
