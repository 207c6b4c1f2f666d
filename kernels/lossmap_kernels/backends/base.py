"""The one primitive: for each of many parameter points, sum some expressions over the rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.threads import Pending, cores
from lossmap_kernels.tiles import MAX_CELLS, cells_per_tile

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
    seconds_per_launch = 0.0
    """For a kernel whose inputs are on the device already, and whose results stay there."""

    compile_seconds = 0.0
    """The least that a kernel has taken to compile in this process."""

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
        """The kernel for a program, over columns from `hold`, with its fixed parameters."""

    def lanes(self, program: Program) -> int:
        """How many inner points a kernel takes at once. Fewer leave lanes idle."""
        return 1

    def depth(self, program: Program) -> int:
        """Likewise, how many outer points."""
        return 1

    def least_cells(self, program: Program, rows: int) -> int:
        """A tile of fewer would leave part of the device idle."""
        return 1

    def sharers(self, workers: int) -> int:
        """Among how many to cut a sweep, where there are so many threads to run its tiles."""
        return workers

    def runs_per_tile(self, cells: int, seconds: float, workers: int, most: int, rows: int) -> int:
        """Like `cells_per_tile`, where a solver that keeps its state here runs from every cell."""
        return cells_per_tile(cells, seconds, workers, most)

    def seconds(self, program: Program, rows: int, outer: int, inner: int) -> float:
        """About what one thread takes over the rows, at a block of points."""
        lanes = self.lanes(program)
        if program.tall:
            work = 1.2 * program.work(rows + 2 * lanes * len(program.sums), outer, inner)
        else:
            work = program.work(rows + 4, outer, -(-inner // lanes) * lanes)
        share = 1 if program.dtype == "float64" else 0.4
        return self.seconds_per_call + work * self.seconds_per_work * share

    def solving_seconds(self, size: int, points: int) -> float:
        """For an iteration of a refit in so many parameters, but for its passes over the rows."""
        seconds = 2e-4 + points * (2e-7 + 2e-8 * size**2)
        return seconds if self.name == "numpy" else seconds / 2

    def upload_seconds(self, size: int) -> float:
        """For so many bytes."""
        return 0

    def to_device(self, array: Array) -> DeviceArray:
        """A copy that is complete on return, so that other threads may share it."""
        return array

    def hold(self, columns: Sequence[Array]) -> list[DeviceArray]:
        """A table's columns as `bind` takes them: on the device, if there is room."""
        return [self.to_device(column) for column in columns]

    def make_room(self, size: int) -> bool:
        """Whether so many more bytes fit on the device, and leave enough for the work."""
        return True

    def wait(self) -> None:  # noqa: B027
        """Return once the device has done what this thread asked of it."""

    def to_host(self, array: DeviceArray) -> Array:
        return array

    def session(self) -> AbstractContextManager[object]:
        """Surrounds a thread's work on the device."""
        return nullcontext()

    def facts(self) -> dict[str, str]:
        """What a report should say of it."""
        return {"device": self.device}

    def memory_used(self) -> int:
        """Bytes of device memory in use."""
        return 0

    def kernel_cache(self) -> tuple[int, int, int]:
        """The hits, misses and present size of the cache of compiled kernels."""
        return 0, 0, 0


class CompilingBackend(Backend, Generic[Compiled]):
    """Keeps the kernels last used, by program: new data, grids and fixed values compile nothing."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._entries = lru_cache(KERNELS_KEPT)(partial(Pending, self._timed_compile))

    @abstractmethod
    def compile(self, program: Program) -> Compiled: ...

    def compiled(self, sums: Program) -> Compiled:
        with self._lock:  # By its fields, since two threads may each have built the same program.
            entry = self._entries(sums.written, sums.outer, sums.inner, sums.tall, sums.dtype)
        return entry.value

    def _timed_compile(self, *fields: Any) -> Compiled:
        start = perf_counter()
        compiled = self.compile(program(*fields))
        taken = perf_counter() - start
        self.compile_seconds = min(taken, self.compile_seconds or taken)
        return compiled

    def facts(self) -> dict[str, str]:
        return super().facts() | {"compiling": f"{1e3 * self.compile_seconds:.0f} ms a kernel, or more"}

    def kernel_cache(self) -> tuple[int, int, int]:
        info = self._entries.cache_info()
        return info.hits, info.misses, info.currsize
