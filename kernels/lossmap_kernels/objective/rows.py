"""The rows that a loss is taken over."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray, fair_order, lasting_name
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.threads import Once, holding, once

_FEW_ROWS = 1 << 13


class Residence:
    """A table's columns on a GPU. It lasts as long as one request's rows, so it cannot go stale."""

    def __init__(self) -> None:
        self._held: dict[tuple[object, ...], tuple[Sequence[Array], list[DeviceArray]]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Residence, ()

    def hold(self, backend: Backend, columns: Sequence[Array]) -> list[DeviceArray]:
        """As `Backend.hold`, but once."""
        with holding(self._lock):
            if (key := (backend, *map(id, columns))) not in self._held:
                self._held[key] = columns, backend.hold(columns)  # While they are kept, their ids are theirs.
            return self._held[key][1]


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
    residence: Residence = field(default_factory=Residence, repr=False)

    def __len__(self) -> int:
        return len(self.targets if self.index is None else self.index)

    def take(self, column: Array, which: slice | Array = slice(None)) -> Array:
        """A column's values in these rows, or in some of them."""
        return column[which if self.index is None else self.index[which]]

    def columns(self) -> tuple[Array, ...]:
        """In these rows, as a graph numbers them: the targets, the inputs, and any sigma and weights."""
        return tuple(map(self.take, self._whole))

    @property
    def _whole(self) -> list[Array]:
        return [each for each in (self.targets, *self.inputs, self.sigma, self.weights) if each is not None]

    @once
    def _gathered(self) -> dict[Backend, list[DeviceArray]]:
        return {}

    def columns_on(self, card: Backend) -> list[DeviceArray]:
        """The `columns`, sent once. Much of a stored table is gathered there, as it may be there already."""
        if self.index is None:
            return self.residence.hold(card, self._whole)
        if card not in self._gathered:
            is_much = 4 * len(self) >= len(self.targets) and all(map(lasting_name, self._whole))
            if is_much and self.table_on(card) and card.make_room(8 * len(self) * len(self._whole)):
                columns = [self.take_on(card, column) for column in self._whole]
                card.wait()
            else:
                columns = card.hold(self.columns())
            self._gathered[card] = columns
        return self._gathered[card]

    def table_on(self, card: Backend) -> dict[int, DeviceArray]:
        """The copy of each of the table's columns, by its id; none if there is no room."""
        held = self.residence.hold(card, self._whole)
        return {} if isinstance(held[0], np.ndarray) else dict(zip(map(id, self._whole), held, strict=True))

    @once
    def _index_on(self) -> dict[Backend, DeviceArray]:
        return {}

    def take_on(self, backend: Backend, column: Array, which: slice = slice(None)) -> DeviceArray:
        """As `take`, in a back end's memory."""
        if backend.xp is np or not (table := self.table_on(backend)):
            return backend.xp.asarray(self.take(column, which))
        if self.index is None:
            return table[id(column)][which]
        if len(self) <= _FEW_ROWS:  # A mini-batch's numbers are used once, and not worth waiting for.
            return table[id(column)].take(backend.xp.asarray(self.index[which]), 0)
        if backend not in self._index_on:
            self._index_on[backend] = backend.to_device(self.index)
        return table[id(column)].take(self._index_on[backend][which], 0)

    @once
    def _orders(self) -> dict[int, Array]:
        return {}

    def order(self, column: int) -> Array:
        """The rows, sorted by one of the `columns`."""
        if column not in self._orders:
            self._orders[column] = fair_order(self.take(self._whole[column]))
        return self._orders[column]

    def subset(self, which: slice | Array) -> "Rows":
        which = np.arange(*which.indices(len(self))) if isinstance(which, slice) else which
        index = which if self.index is None else self.index[which]
        return Rows(self.inputs, self.targets, self.weights, self.sigma, index, self.residence)

    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.take(self.weights).sum())


def scattered(count: int, most: int) -> Array:
    """At most so many of the numbers below `count`, in no order. They keep step with no period."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * 0.6180339887498949 % 1 * count).astype(int)
