"""Launching the kernels, and what that costs, apart from the library that reaches the device."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends.base import CompilingBackend, Kernel
from lossmap_kernels.backends.cuda.card import Card, Rates
from lossmap_kernels.backends.cuda.geometry import THREADS, WARP, chunk_rows, full_block, geometry, pieces
from lossmap_kernels.backends.cuda.source import render
from lossmap_kernels.backends.program import Program
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.tiles import MAX_SECONDS

Function = Callable[[tuple[int, ...], tuple[int, ...], tuple[Any, ...]], None]
"""Takes the grid, the block and the arguments, whose types and strides nothing checks."""

_LAUNCH_SECONDS = 0.2
_WAVES = 4
"""How many times over a tile should fill the card, so that its last blocks leave little of it idle."""
_TILE_CELLS = 1 << 22
_ANY_TALL = Program((), tall=True)
"""All such have one geometry."""
_REFIT_LAUNCHES = 8
"""Of an iteration, besides the pass over the rows."""


class CudaBackend(CompilingBackend[tuple[Function, Function]]):
    name = "cuda"
    rates = Rates({"float64": 0, "float32": 0}, 0, 0, 0, 0, 0, {})
    """Everything is free until they have been measured."""

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card, self.device = card, card.name
        self.tile_cells = min(_TILE_CELLS, card.working_bytes // 8)

    def set_rates(self, rates: Rates) -> None:
        self.rates = rates
        self.seconds_per_cell, self.seconds_per_launch = 8 * rates.download, rates.launch

    @property
    def threads(self) -> int:
        """Each has a stream, so one tile is copied back while the next is computed."""
        return 2

    @abstractmethod
    def load(self, text: str) -> Callable[[str], Function]:
        """Compile a source for the device. The result finds its kernels by name."""

    def compile(self, program: Program) -> tuple[Function, Function]:
        find = self.load(render(program))
        return find("sums"), find("gather")

    def bind(self, program: Program, columns: Sequence[DeviceArray], scalars: Array) -> Kernel:
        return _CudaKernel(self, program, columns, scalars)

    def lanes(self, program: Program) -> int:
        return WARP if program.tall else full_block(program, 1).covers[1]

    def depth(self, program: Program) -> int:
        return full_block(program, 1).covers[0]

    def least_cells(self, program: Program, rows: int) -> int:
        shape = full_block(program, rows)
        return pieces(_WAVES * self.card.blocks, shape.chunks) * prod(shape.covers)

    def sharers(self, workers: int) -> int:
        """The host's cores do none of the work."""
        return 1

    def runs_per_tile(self, cells: int, seconds: float, workers: int, most: int, rows: int) -> int:
        """Every tile launches and waits at each step, so they are as long as may be, and fill the card."""
        least = self.least_cells(_ANY_TALL, rows)
        return min(most, max(least, int(cells * MAX_SECONDS / max(seconds, 1e-9))))

    def work(self, program: Program, rows: int, outer: int, inner: int) -> float:
        """What a launch costs, in `Program.work`: that of its idle threads and of an idle card too."""
        shape = geometry(program, rows, outer, inner)
        chunk = pieces(rows, shape.chunks)
        if program.tall:  # Its points share nothing, and their threads' sums have to be added up.
            of_block = shape.covers[1] * program.work(chunk + 2 * shape.block[0] * len(program.sums), 1, 1)
        else:
            of_block = program.work(chunk, *shape.covers)
        # Below a full block's threads on each multiprocessor, fewer blocks take no less time.
        least = self.card.multiprocessors * THREADS // max(WARP, prod(shape.block))
        return of_block * max(shape.blocks, least)

    def solving_seconds(self, size: int, points: int) -> float:
        moved = 8 * 10 * (size + 2) ** 2  # Its kernels read or write a run's state about ten times.
        of_run = moved * self.rates.memory + size**3 * self.rates.work["float64"]
        return _REFIT_LAUNCHES * self.rates.launch + points * of_run

    def upload_seconds(self, size: int) -> float:
        return size * self.rates.upload

    def seconds(self, program: Program, rows: int, outer: int, inner: int) -> float:
        computing = self.work(program, rows, outer, inner) * self.rates.work[program.dtype]
        size = 8 * rows * len(program.columns)
        streaming = self.upload_seconds(size) if size > self.card.column_bytes else 0
        return self.rates.call + computing + streaming


class _CudaKernel:
    """Columns that are still on the host are streamed: each launch is sent some whole chunks of them."""

    def __init__(
        self, backend: CudaBackend, program: Program, columns: Sequence[DeviceArray], scalars: Array
    ) -> None:
        self.backend, self.program = backend, program
        self.sums, self.gather = backend.compiled(program)
        self.columns = [columns[k] for k in program.columns]
        self.scalars = backend.to_device(np.array(scalars, np.float64))
        self.rows = self.launch_rows = len(columns[0])
        self.chunk = chunk_rows(program, self.rows)
        if streamed := sum(isinstance(column, np.ndarray) for column in self.columns):
            chunks = max(1, backend.card.working_bytes // (8 * streamed * self.chunk))
            self.launch_rows = min(self.rows, chunks * self.chunk)

    def __call__(self, outer: Array, inner: Array) -> DeviceArray:
        xp, outers, inners = self.backend.xp, outer.shape[1], inner.shape[1]
        if not outers * inners:
            return xp.empty((len(self.program.sums), outers, inners), np.float64)
        if self._is_too_large(outers, inners):
            down, across = full_block(self.program, self.rows).covers
            if outers > down:
                return xp.concatenate([self(half, inner) for half in _halves(outer, down)], axis=1)
            if inners > across:
                return xp.concatenate([self(outer, half) for half in _halves(inner, across)], axis=2)
        return self._gathered(self._partial_sums(outer, inner))

    def _is_too_large(self, outers: int, inners: int) -> bool:
        """Whether the partial sums take too much memory, or a launch too long to cancel."""
        backend, program = self.backend, self.program
        shape = geometry(program, self.rows, outers, inners)
        if 8 * shape.chunks * len(program.sums) * outers * inners > backend.card.working_bytes:
            return True
        share = self.launch_rows / self.rows
        if share * shape.blocks < 2 * backend.card.blocks:
            return False  # The halves would not fill the card.
        return share * backend.seconds(program, self.rows, outers, inners) > _LAUNCH_SECONDS

    def _partial_sums(self, outer: Array, inner: Array) -> DeviceArray:
        """Those of each chunk."""
        xp, outers, inners = self.backend.xp, outer.shape[1], inner.shape[1]
        shape = geometry(self.program, self.rows, outers, inners)
        partial = xp.empty((shape.chunks, len(self.program.sums), outers, inners), np.float64)
        points = self._sent(outer), np.int64(outers), self._sent(inner), np.int64(inners)
        for first in range(0, self.rows, self.launch_rows):
            check_cancelled()
            rows = min(self.launch_rows, self.rows - first)
            columns = [self._sent(column[first : first + rows]) for column in self.columns]
            sizes, target = (np.int64(rows), np.int64(self.chunk)), partial[first // self.chunk :]
            grid = shape.groups, pieces(rows, self.chunk)
            self.sums(grid, shape.block, (*columns, self.scalars, *points, *sizes, target))
            if first + rows < self.rows:
                self.backend.wait()  # Or the copies would pile up in pinned memory.
        return partial

    def _sent(self, array: DeviceArray) -> DeviceArray:
        xp = self.backend.xp
        if isinstance(array, np.ndarray):
            return xp.asarray(np.ascontiguousarray(array, np.float64))
        return xp.ascontiguousarray(array)

    def _gathered(self, partial: DeviceArray) -> DeviceArray:
        if len(partial) == 1:
            return partial[0]
        sums = self.backend.xp.empty(partial.shape[1:], np.float64)
        arguments = partial, np.int64(len(partial)), np.int64(sums.size), sums
        self.gather((pieces(sums.size, THREADS),), (THREADS,), arguments)
        return sums


def _halves(points: Array, multiple: int) -> list[Array]:
    return np.split(points, [multiple * pieces(points.shape[1], 2 * multiple)], axis=1)
