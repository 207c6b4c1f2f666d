"""Where each array of a nest of tuples and dataclasses lies among the rows of one block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.fusion.stand_ins import is_flag


@dataclass(frozen=True, eq=False)
class Packing:
    """Equal ones are the same object: make them with `packing` or `packing_of`."""

    kind: Any
    """`float` or `bool` for an array, or else the class of a nest, or None for what holds no numbers."""
    content: Any
    """The array's shape, the packings of the nest's parts, or the thing itself."""
    rows: int

    def built(self, array: Callable[["Packing", int], Any], first: int = 0) -> Any:
        """The nest, with each array made from its packing and its first row."""
        if self.kind in (float, bool):
            return array(self, first)
        if self.kind is None:
            return self.content
        parts = [part.built(array, first + start) for start, part in self.parts()]
        return tuple(parts) if self.kind is tuple else self.kind(*parts)

    def unpacked(self, table: Array) -> Any:
        """From a block in the host's memory, or from a stack of them."""

        def array(part: Packing, first: int) -> Array:
            rows = table[..., first : first + part.rows, :]
            rows = rows.reshape(table.shape[:-2] + part.content[:-1] + table.shape[-1:])
            return rows != 0 if part.kind is bool else rows

        return self.built(array)

    def parts(self) -> Iterator[tuple[int, "Packing"]]:
        start = 0
        for part in self.content:
            yield start, part
            start += part.rows


@lru_cache(maxsize=4096, typed=True)
def packing(kind: Any, content: Any) -> Packing:
    if kind in (float, bool):
        return Packing(kind, content, prod(content))
    return Packing(kind, content, sum(part.rows for part in content) if kind else 0)


def packing_of(nest: Any, arrays: list[Any]) -> Packing:
    """Its arrays and floats are appended to the list. All else, such as a `bool`, is part of the packing."""
    if isinstance(nest, np.ndarray | float):
        arrays.append(array := np.atleast_1d(nest))
        holds_flags = array.dtype == bool or (array.dtype == object and all(map(is_flag, array.flat)))
        return packing(bool if holds_flags else float, array.shape)
    kind: Any = type(nest)
    if isinstance(nest, tuple):
        return packing(kind, tuple([packing_of(part, arrays) for part in nest]))
    if is_dataclass(type(nest)):
        return packing(kind, tuple(packing_of(getattr(nest, f.name), arrays) for f in fields(nest)))
    return packing(None, nest)
