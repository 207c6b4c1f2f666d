"""Launching the kernels: their geometry and arguments, apart from the library that reaches the device."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends.base import CompilingBackend, Kernel
from lossmap_kernels.backends.cuda.source import THREADS, WARP, Source, render
from lossmap_kernels.backends.program import Program
from lossmap_kernels.threads import check_cancelled

Function = Callable[[tuple[int, ...], tuple[int, ...], tuple[Any, ...]], None]
"""Takes the grid, the block and the arguments, whose types and strides nothing checks."""

_CHUNK_ROWS = 4096
_MOST_CHUNKS = 2048
"""The rows are split over blocks by their number alone, so no sum depends on how many points there are."""

_PARTIAL_VALUES = 1 << 24
_LAUNCH_SECONDS = 0.2


@dataclass(frozen=True)
class Module:
    source: Source
    sums: Function
    gather: Function


class CudaBackend(CompilingBackend[Module]):
    name = "cuda"
    # From a data-centre card's float64 rate on paper; they steer tile sizes and estimates only.
    seconds_per_work = 2e-13
    seconds_per_call = 1e-4
    seconds_per_cell = 1e-9
    tile_cells = 1 << 22

    @property
    def threads(self) -> int:
        """Each has a stream, so one tile is copied back while the next is computed."""
        return 2

    @abstractmethod
    def load(self, text: str) -> Callable[[str], Function]:
        """Compile a source for the device. The result finds its kernels by name."""

    def compile(self, program: Program) -> Module:
        source = render(program)
        find = self.load(source.text)
        return Module(source, find("sums"), find("gather"))

    def bind(self, program: Program, columns: Sequence[DeviceArray], scalars: Array) -> Kernel:
        return _CudaKernel(self, program, columns, scalars)

    def seconds(self, program: Program, rows: int, outer: int, inner: int) -> float:
        if program.tall and program.outer:  # Its threads share nothing between points.
            return outer * super().seconds(program, rows, 1, 1) * inner
        return super().seconds(program, rows, outer, inner)

    def lanes(self, program: Program) -> int:
        return WARP if program.outer or program.tall else 2 * THREADS


class _CudaKernel:
    def __init__(
        self, backend: CudaBackend, program: Program, columns: Sequence[DeviceArray], scalars: Array
    ) -> None:
        self.backend, self.program, self.module = backend, program, backend.compiled(program)
        self.data = (*(columns[k] for k in program.columns), backend.to_device(np.array(scalars, np.float64)))
        self.rows = len(columns[0])
        self.chunk = _CHUNK_ROWS * -(-self.rows // (_CHUNK_ROWS * _MOST_CHUNKS))
        self.chunks = -(-self.rows // self.chunk)

    def __call__(self, outer: Array, inner: Array) -> DeviceArray:
        """Halves the points until a launch is short enough to cancel and its partial sums are few enough."""
        outers, inners, source = outer.shape[1], inner.shape[1], self.module.source
        large = self.chunks * len(self.program.sums) * outers * inners > _PARTIAL_VALUES
        if large or self.backend.seconds(self.program, self.rows, outers, inners) > _LAUNCH_SECONDS:
            if outers > source.outer:
                halves = [self(half, inner) for half in _halves(outer, source.outer)]
                return self.backend.xp.concatenate(halves, axis=1)
            if inners > source.inner:
                halves = [self(outer, half) for half in _halves(inner, source.inner)]
                return self.backend.xp.concatenate(halves, axis=2)
        check_cancelled()
        return self._launch(outer, inner)

    def _launch(self, outer: Array, inner: Array) -> DeviceArray:
        xp, source, outers, inners = self.backend.xp, self.module.source, outer.shape[1], inner.shape[1]
        partial = xp.empty((self.chunks, len(self.program.sums), outers, inners), np.float64)
        if not partial.size:
            return partial[0]
        if self.program.tall:
            block: tuple[int, ...] = (THREADS, 1) if self.rows > 8 * THREADS else (WARP, THREADS // WARP)
            blocks = -(-outers * inners // block[1])
        else:
            block, blocks = (THREADS,), -(-outers // source.outer) * -(-inners // source.inner)
        on_device = [xp.asarray(np.ascontiguousarray(points, np.float64)) for points in (outer, inner)]
        points = on_device[0], np.int64(outers), on_device[1], np.int64(inners)
        rows = np.int64(self.rows), np.int64(self.chunk)
        self.module.sums((blocks, self.chunks), block, (*self.data, *points, *rows, partial))
        if self.chunks == 1:
            return partial[0]
        sums = xp.empty(partial.shape[1:], np.float64)
        arguments = partial, np.int64(self.chunks), np.int64(sums.size), sums
        self.module.gather((-(-sums.size // THREADS),), (THREADS,), arguments)
        return sums


def _halves(points: Array, multiple: int) -> list[Array]:
    return np.split(points, [multiple * -(-points.shape[1] // (2 * multiple))], axis=1)
