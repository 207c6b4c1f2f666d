"""What runs a fused step, and how it holds a block of the runs' numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray, address
from lossmap_kernels.backends.fusion.source import Listing, as_cuda, as_llvm, as_python

Block = Any
StepKernel = Callable[..., Block]
"""From the block of shared values, and one for each input."""

_THREADS = 64
"""Few, since a step may want every register that a thread can have."""


class Machine(ABC):
    def __init__(self, backend: Any) -> None:
        self.backend = backend

    @abstractmethod
    def load(self, listing: Listing) -> StepKernel: ...

    def block(self, array: DeviceArray) -> Block:
        return self.backend.xp.asarray(array, np.float64, "C")

    def array(self, block: Block) -> DeviceArray:
        """With a row for each number, and a column for each run."""
        return block

    def to_host(self, block: Block) -> Array:
        return self.backend.to_host(block)

    def stacked(self, blocks: list[Block]) -> Array:
        """On the host."""
        return self.backend.to_host(self.backend.xp.stack(blocks))


class Python(Machine):
    """For a single run, since an operation on Python's floats takes a thirtieth of a call of NumPy."""

    def load(self, listing: Listing) -> StepKernel:
        names: dict[str, Any] = {"inf": math.inf, "nan": math.nan, "sqrt": math.sqrt}
        exec(as_python(listing), names)
        return names["step"]

    def block(self, array: Array) -> Block:
        return array.ravel().tolist()

    def array(self, block: Block) -> Array:
        return np.array(block, np.float64)[:, None]

    to_host = array

    def stacked(self, blocks: list[Block]) -> Array:
        return np.fromiter(chain.from_iterable(blocks), np.float64).reshape(len(blocks), -1, 1)


class Native(Machine):
    def load(self, listing: Listing) -> StepKernel:
        function, rows = self.backend.target.compile(as_llvm(listing), listing.inputs + 3), listing.rows

        def step(*blocks: Array) -> Array:
            output = np.empty((rows, runs := blocks[1].shape[-1]))
            if runs:
                function(runs, *map(address, blocks), address(output))
            return output

        return step


class Cuda(Machine):
    def load(self, listing: Listing) -> StepKernel:
        function, rows = self.backend.load(as_cuda(listing))("step"), listing.rows

        def step(*blocks: DeviceArray) -> DeviceArray:
            output = self.backend.xp.empty((rows, runs := blocks[1].shape[-1]))
            if runs:
                function((-(-runs // _THREADS),), (_THREADS,), (np.int64(runs), *blocks, output))
            return output

        return step
