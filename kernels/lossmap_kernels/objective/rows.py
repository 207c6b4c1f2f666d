"""The rows that a loss is taken over."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array, stable_order
from lossmap_kernels.threads import Once, once


@dataclass(frozen=True)
class Rows(Once):
    """Some rows of a table. Nothing is gathered until it is used, so the data is never held twice."""

    inputs: tuple[Array, ...]
    """What the model reads. Like the arrays below, each has an entry for every row of the table."""
    targets: Array
    weights: Array | None = None
    sigma: Array | None = None
    index: Array | None = None
    """Which of the table's rows these are; all of them if None."""

    def __len__(self) -> int:
        return len(self.targets if self.index is None else self.index)

    def take(self, column: Array, which: slice | Array = slice(None)) -> Array:
        """A column's values in these rows, or in some of them."""
        return column[which if self.index is None else self.index[which]]

    def columns(self) -> tuple[Array, ...]:
        """In these rows, as a graph numbers them: the targets, the inputs, and any sigma and weights."""
        whole = (self.targets, *self.inputs, self.sigma, self.weights)
        return tuple(self.take(values) for values in whole if values is not None)

    @once
    def orders(self) -> dict[int, Array]:
        """The rows sorted by each column that has been asked for, by its number in a graph."""
        return {}

    def order(self, input: int) -> Array:
        if input + 1 not in self.orders:
            self.orders[input + 1] = stable_order(self.take(self.inputs[input]))
        return self.orders[input + 1]

    def subset(self, which: slice | Array) -> "Rows":
        which = np.arange(*which.indices(len(self))) if isinstance(which, slice) else which
        index = which if self.index is None else self.index[which]
        return Rows(self.inputs, self.targets, self.weights, self.sigma, index)

    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.take(self.weights).sum())


def scattered(count: int, most: int) -> Array:
    """At most so many of the numbers below `count`, in no order. They keep step with no period."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * 0.6180339887498949 % 1 * count).astype(int)
