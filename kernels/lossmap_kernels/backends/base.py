"""The one primitive: for each of many parameter points, sum some expressions over the rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.symbolic.graph import column, parameter
from lossmap_kernels.threads import cores
from lossmap_kernels.tiles import MAX_CELLS

Compiled = TypeVar("Compiled")

KERNELS_KEPT = 128
"""How many compiled kernels a back end caches."""

NO_POINTS = np.empty((0, 1))
"""The one outer point of a program that has no outer parameters."""


class Kernel(Protocol):
    def __call__(self, outer: Array, inner: Array) -> DeviceArray:
        """The K sums at each pairing of I outer with J inner points, as float64 of shape (K, I, J).

        `outer` and `inner` have a row for each parameter in that role, and a column for each point.
        """


class Backend(ABC):
    name: str
    device: str
    """The hardware, in words."""

    seconds_per_work: float
    """What one thread takes for a unit of `Program.work` in float64."""
    seconds_per_call: float

    seconds_per_cell = 2e-9
    """What a cell costs whatever the rows: storing it, and looking for the lowest."""
    tile_cells = MAX_CELLS

    failure: str | None = None
    """Set once the device has failed in a way that only a new process cures."""

    xp: Any = np
    """The namespace of the arrays that its kernels return."""

    @property
    def threads(self) -> int:
        """How many tiles are worth running at once."""
        return cores()

    @abstractmethod
    def bind(self, program: Program, columns: Sequence[DeviceArray], scalars: Array) -> Kernel:
        """The kernel for a program, over columns from `to_device`, with its fixed parameters."""

    def lanes(self, program: Program) -> int:
        """How many inner points a kernel takes at once. Fewer leave lanes idle."""
        return 1

    def seconds(self, program: Program, rows: int, outer: int, inner: int) -> float:
        """About what one thread takes over the rows, at a block of points."""
        lanes = self.lanes(program)
        if program.tall:
            work = 1.2 * program.work(rows + 2 * lanes * len(program.sums), outer, inner)
        else:
            work = program.work(rows + 4, outer, -(-inner // lanes) * lanes)
        share = 1 if program.dtype == "float64" else 0.4
        return self.seconds_per_call + work * self.seconds_per_work * share

    def run_trial(self) -> None:
        """Raise unless a small kernel compiles, runs and gives the right sum."""
        trial = program((column(0) * parameter(0),), inner=(0,), tall=True)
        with self.session():
            kernel = self.bind(trial, [self.to_device(np.array([1.0, 2.0]))], np.zeros(1))
            result = self.to_host(kernel(NO_POINTS, np.full((1, 1), 2.0))).item()
        if result != 6:
            raise RuntimeError(f"a trial kernel gave {result} for 6")

    def to_device(self, array: Array) -> DeviceArray:
        """A copy that is complete on return, so that other threads may share it."""
        return array

    def to_host(self, array: DeviceArray) -> Array:
        return array

    def session(self) -> AbstractContextManager[object]:
        """Surrounds a thread's work on the device."""
        return nullcontext()

    def memory_used(self) -> int:
        """Bytes of device memory in use."""
        return 0

    def kernel_cache(self) -> tuple[int, int, int]:
        """The hits, misses and present size of the cache of compiled kernels."""
        return 0, 0, 0


class CompilingBackend(Backend, Generic[Compiled]):
    """Keeps the kernels last used, by program: new data, grids and fixed values compile nothing."""

    def __init__(self) -> None:
        self.compiled = lru_cache(KERNELS_KEPT)(self.compile)

    @abstractmethod
    def compile(self, program: Program) -> Compiled: ...

    def kernel_cache(self) -> tuple[int, int, int]:
        info = self.compiled.cache_info()
        return info.hits, info.misses, info.currsize
