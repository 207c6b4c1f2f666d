"""Rows as a network takes them, a batch at a time. On a GPU they are gathered from the table's copy there."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.objective import Rows


@dataclass(frozen=True)
class Batch:
    """Rows lie along the last dimension, as in every activation: a sum over units is then vector adds."""

    inputs: DeviceArray
    """Inputs × rows."""
    targets: DeviceArray
    """Outputs × rows, or a class number for each row."""
    weights: DeviceArray | None
    sigma: DeviceArray | None

    def weighted(self, terms: DeviceArray) -> DeviceArray:
        return terms if self.weights is None else terms * self.weights


def blocks(rows: Rows, most: int) -> list[slice]:
    """The fewest runs of about equal length with at most `most` rows each."""
    count = -(-len(rows) // most)
    return [slice(k * len(rows) // count, (k + 1) * len(rows) // count) for k in range(count)]


def batch(backend: Backend, rows: Rows, block: slice, dtype: str, with_inputs: bool = True) -> Batch:
    def moved(column: Array | None) -> DeviceArray:
        if column is None:
            return None
        values = rows.take_on(backend, column, block).T
        return backend.xp.ascontiguousarray(values, None if column.dtype.kind == "i" else dtype)

    inputs = None
    if with_inputs:
        inputs = side_by_side([rows.take_on(backend, matrix, block) for matrix in rows.inputs], dtype).T
    return Batch(inputs, moved(rows.targets), moved(rows.weights), moved(rows.sigma))


def side_by_side(matrices: list[DeviceArray], dtype: str) -> DeviceArray:
    if len(matrices) == 1:
        return matrices[0].astype(dtype, copy=False)
    return np.concatenate(matrices, axis=1, dtype=dtype)
