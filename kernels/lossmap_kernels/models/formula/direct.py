"""The `direct` method: every row at every cell."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from math import prod
from typing import NamedTuple, Protocol

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import Backend, Kernel
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.models.formula.compiling import COMPILE_SECONDS
from lossmap_kernels.objective import Rows
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.symbolic.graph import Node
from lossmap_kernels.tiles import Method, Tiling, cells_per_tile, fill_extents, mesh

_OUTER_POINTS = 16
_INNER_POINTS = 128
"""The least of each in a tile, so that what is hoisted out of the inner loop is well shared."""

_SWITCH = 0.25
"""Another layout than the usual one must save this share of the time, or all that compiling it takes."""
_SEARCH_SECONDS = 0.005
"""For a grid that takes longer, every split of the axes is tried."""


class Layout(NamedTuple):
    outer: tuple[int, ...]
    inner: tuple[int, ...]
    """The axes that make each kind of point."""
    tall: bool = False

    @property
    def is_in_order(self) -> bool:
        return not self.outer or self.outer[-1] == len(self.outer) - 1

    def extents(self, shape: tuple[int, ...], cells: int, backend: Backend, sums: Program) -> tuple[int, ...]:
        lanes, depth = backend.lanes(sums), backend.depth(sums)
        outer, inner = ([shape[k] for k in axes] for axes in (self.outer, self.inner))
        least, lanes = (_OUTER_POINTS, 1) if self.tall else (max(_INNER_POINTS, lanes), lanes)
        across = _box(inner, max(least, cells // min(prod(outer), 128)), lanes)
        down = _box(outer, max(_OUTER_POINTS, cells // prod(across)), depth)
        by_axis = dict(zip(self.outer + self.inner, (*down, *across), strict=True))
        return tuple(by_axis[k] for k in range(len(shape)))


def _box(shape: list[int], points: int, multiple: int) -> tuple[int, ...]:
    """Of about so many points, with its last side rounded up to what a kernel takes at once."""
    if not shape:
        return ()
    *others, last = fill_extents(shape, points)
    return *others, min(shape[-1], -(-last // multiple) * multiple)


class _Compiling(Protocol):
    backend: str
    rows: Rows
    scale: float

    def kernel(self, sums: Program) -> Kernel: ...


@dataclass(eq=False)
class Direct(Method):
    objective: _Compiling
    terms: tuple[Node, ...]
    dtype: str
    layout: Layout

    @property
    def _program(self) -> Program:
        return program(self.terms, *self.layout, self.dtype)

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        outer, inner, _ = self.layout
        kernel = self.objective.kernel(self._program)
        sums = kernel(mesh([axes[k] for k in outer]), mesh([axes[k] for k in inner]))
        sums = sums.reshape(-1, *(len(axes[k]) for k in outer + inner))
        if not self.layout.is_in_order:
            sums = sums.transpose(0, *(1 + (outer + inner).index(k) for k in range(len(axes)))).copy()
        sums *= self.objective.scale
        return as_scores(sums)

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        backend, sums = get_backend(self.objective.backend), self._program
        cells = cells_per_tile(prod(self.shape), seconds, backend.sharers(workers), most)
        least = min(most, backend.least_cells(sums, len(self.objective.rows)))
        return self.layout.extents(self.shape, max(cells, least), backend, sums)


@lru_cache(maxsize=256)
def best_layout(
    terms: tuple[Node, ...], shape: tuple[int, ...], rows: int, backend_name: str, dtype: str
) -> tuple[float, Layout]:
    """The layout that takes one thread the least time over the whole grid, and that time."""
    backend, axes = get_backend(backend_name), tuple(range(len(shape)))

    def timed(layout: Layout) -> tuple[float, Layout]:
        sums = program(terms, *layout, dtype)
        cells = max(prod(shape) // 8, backend.least_cells(sums, rows))  # Threads want several tiles.
        extents = layout.extents(shape, min(backend.tile_cells, cells), backend, sums)
        points = (prod(extents[k] for k in role) for role in (layout.outer, layout.inner))
        seconds = backend.seconds(sums, rows, *points) * len(Tiling(shape, extents))
        # Points are written out for each tile, and a result out of order has to be transposed.
        copies = len(layout.inner) * (not layout.outer) / 2 + (not layout.is_in_order)
        return seconds + copies * prod(shape) * backend.seconds_per_cell / 2, layout

    usual = timed(Layout(axes[: len(axes) // 2], axes[len(axes) // 2 :]))
    if usual[0] < _SEARCH_SECONDS / 10:
        return usual
    outers = {axes[:count] for count in axes}
    if usual[0] > _SEARCH_SECONDS:
        sizes = axes if len(axes) <= 4 else (1, len(axes) - 1)
        outers |= {outer for size in sizes for outer in combinations(axes, size)}
    splits = [(outer, tuple(k for k in axes if k not in outer)) for outer in outers]
    best = min(timed(Layout(*split, tall)) for split in splits for tall in (False, True)[: 1 + (rows > 100)])
    return best if usual[0] - best[0] > min(_SWITCH * usual[0], COMPILE_SECONDS) else usual
