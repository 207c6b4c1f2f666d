"""The `numpy` back end: broadcasting in cache-sized blocks. It runs anywhere and compiles nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.base import Backend, Kernel
from lossmap_kernels.backends.host import HostKernel
from lossmap_kernels.backends.program import INNER, OUTER, ROW, Program
from lossmap_kernels.symbolic.evaluation import Operation, run, schedule
from lossmap_kernels.symbolic.graph import Node, walk

_BLOCK = 1 << 17
_BLOCK_ROWS = 1 << 13
_FEW_ROWS = 32
"""Below this the rows go first, so that NumPy's inner loops run along the points and are not short."""


@dataclass(frozen=True)
class _Schedule:
    terms: list[tuple[int, tuple[Node, ...]]]
    """What to add to each sum, by its number: one node's total, or the dot product of two."""
    leaves: list[Node]
    by_rows: list[Operation]
    by_inner: list[Operation]
    by_outer: list[Operation]


@lru_cache(maxsize=256)
def _schedule(program: Program) -> _Schedule:
    terms = [
        (k, part.args if part.op == "mul" and all(arg.has_rows for arg in part.args) else (part,))
        for k, total in enumerate(program.sums)
        for part in (total.args if total.op == "add" else (total,))  # Two totals save adding row by row.
    ]
    factors = [factor for _, term in terms for factor in term]
    nodes = walk(factors)
    stages: list[list[Node]] = [[], [], []]
    for node in nodes:
        if node.args:
            stages[2 if program.level(node) & OUTER else 1 if program.level(node) & INNER else 0].append(node)
    steps = []
    for number, stage in enumerate(stages):
        read_later = [arg for later in stages[number + 1 :] for node in later for arg in node.args]
        steps.append(schedule(stage, factors + read_later, program.level))
    return _Schedule(terms, [node for node in nodes if not node.args], *steps)


class _NumpyKernel(HostKernel):
    least_share = 1e-3  # Threads pass the GIL back and forth at every operation.

    def __init__(self, program: Program, columns: Sequence[Array], scalars: Array) -> None:
        super().__init__(program, len(columns[0]), NumpyBackend.seconds_per_work)
        self.schedule = _schedule(program)
        self.rows_first = self.rows < _FEW_ROWS
        real = np.dtype(program.dtype).type
        leaves = self.schedule.leaves
        self.columns = [(n, columns[n.value]) for n in leaves if n.op == "column"]
        self.outer = [(n, program.outer.index(n.value)) for n in leaves if program.level(n) == OUTER]
        self.inner = [(n, program.inner.index(n.value)) for n in leaves if program.level(n) == INNER]
        held = [n for n in leaves if not program.level(n)]
        with np.errstate(over="ignore"):
            self.scalars = {n: real(n.value if n.op == "constant" else scalars[n.value]) for n in held}

    def piece(self, outer: Array, inner: Array, start: int, stop: int) -> Array:
        dtype, schedule, outers, inners = self.program.dtype, self.schedule, outer.shape[1], inner.shape[1]
        sums = np.zeros((len(self.program.sums), outers, inners))
        # With outer points, short blocks leave room for many inner ones, over which hoisting pays.
        rows = min(stop - start, _BLOCK_ROWS // 8 if self.program.outer else _BLOCK_ROWS)
        across = max(1, min(inners, _BLOCK // rows))
        down = _BLOCK // (rows * across)
        row_shape = (-1, 1, 1) if self.rows_first else (1, 1, -1)
        outer_shape, inner_shape = ((-1, 1), (-1,)) if self.rows_first else ((-1, 1, 1), (-1, 1))
        values: dict[Node, Any] = dict(self.scalars)
        with np.errstate(all="ignore"):
            outer, inner = outer.astype(dtype, copy=False), inner.astype(dtype, copy=False)
            for row in range(start, stop, rows):
                end = min(row + rows, stop)
                for node, column in self.columns:
                    values[node] = column[row:end].astype(dtype, copy=False).reshape(row_shape)
                run(schedule.by_rows, values)
                for j in range(0, inners, across):
                    for node, place in self.inner:
                        values[node] = inner[place, j : j + across].reshape(inner_shape)
                    run(schedule.by_inner, values)
                    for i in range(0, outers, down):
                        for node, place in self.outer:
                            values[node] = outer[place, i : i + down].reshape(outer_shape)
                        run(schedule.by_outer, values)
                        for k, term in schedule.terms:
                            sums[k, i : i + down, j : j + across] += self._sum(term, values, end - row)
        return sums

    def _sum(self, term: tuple[Node, ...], values: dict[Node, Any], rows: int) -> Any:
        first = values[term[0]]
        if not self.program.level(term[0]) & ROW:
            return rows * (first if self.rows_first or not np.ndim(first) else first[..., 0])
        if len(term) == 1:
            return np.add.reduce(first, axis=0 if self.rows_first else -1)
        if self.rows_first:
            return np.einsum("r...,r...->...", first, values[term[1]])
        return np.vecdot(first, values[term[1]])


class NumpyBackend(Backend):
    name = "numpy"
    device = "NumPy"
    seconds_per_work = 3e-10
    seconds_per_call = 2e-5

    def seconds(self, program: Program, rows: int, outer: int, inner: int) -> float:
        return super().seconds(program, rows, outer, inner) + 1e-6 * len(program.nodes)  # A call for each.

    def bind(self, program: Program, columns: Sequence[Array], scalars: Array) -> Kernel:
        return _NumpyKernel(program, columns, scalars)


def start() -> Backend:
    # glibc keeps freed memory up to the size of the largest block yet freed. Below a few blocks' worth, it
    # would hand the temporaries back to the system, and fault them in again, on every turn of the loop.
    np.empty(16 << 20, np.uint8)
    return NumpyBackend()
