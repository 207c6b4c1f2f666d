"""The rows that a loss is taken over, handed to the device a batch at a time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray


@dataclass(frozen=True)
class Batch:
    """Rows lie along the last dimension, as in every activation: a sum over units is then vector adds."""

    inputs: DeviceArray
    """Inputs × rows."""
    targets: DeviceArray
    """Outputs × rows, or a class number for each row."""
    weights: DeviceArray | None
    sigma: DeviceArray | None


@dataclass(frozen=True)
class Rows:
    """Some rows of a table. Only a batch is ever gathered or converted, so the data is never held twice."""

    inputs: tuple[Array, ...]
    """Matrices with a row for each of the table's, which side by side are the network's inputs."""
    targets: Array
    weights: Array | None = None
    sigma: Array | None = None
    index: Array | None = None
    """Which of the table's rows these are; all of them if None."""

    def __len__(self) -> int:
        return len(self.targets if self.index is None else self.index)

    def _in_table(self, which: slice | Array) -> slice | Array:
        return which if self.index is None else self.index[which]

    def subset(self, which: Array) -> Self:
        return replace(self, index=which if self.index is None else self.index[which])

    @cached_property
    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights[self._in_table(slice(None))].sum())

    def blocks(self, most: int) -> list[slice]:
        """The fewest runs of about equal length with at most `most` rows each."""
        count = -(-len(self) // most)
        return [slice(k * len(self) // count, (k + 1) * len(self) // count) for k in range(count)]

    def batch(self, xp: Any, which: slice | Array, dtype: str, with_inputs: bool = True) -> Batch:
        which = self._in_table(which)

        def moved(column: Array | None) -> DeviceArray:
            if column is None:
                return None
            return xp.asarray(
                np.ascontiguousarray(column[which].T, None if column.dtype.kind == "i" else dtype)
            )

        inputs = xp.asarray(join_inputs(self.inputs, which, dtype)).T if with_inputs else None
        return Batch(inputs, moved(self.targets), moved(self.weights), moved(self.sigma))


def join_inputs(inputs: tuple[Array, ...], which: slice | Array, dtype: str) -> Array:
    """Some rows of the inputs as one matrix, rows × inputs."""
    if len(inputs) == 1:
        return inputs[0][which].astype(dtype, copy=False)
    return np.concatenate([part[which] for part in inputs], axis=1, dtype=dtype)
