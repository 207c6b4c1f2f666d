"""The `direct` method: every row at every cell."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.objective import Objective
from lossmap_kernels.symbolic.graph import Node
from lossmap_kernels.tiles import Tile, cut, fill_extents, mesh, tile_shape

_OUTER_POINTS = 16
_INNER_POINTS = 128
"""The least of each in a tile, so that what is hoisted out of the inner loop is well shared."""

_SWITCH = 1.5
"""How much faster another layout must be to be compiled beside the usual one."""


@dataclass(frozen=True)
class Direct:
    """The sums of some terms over a grid, whose first `outer` axes make the outer points."""

    objective: Objective
    terms: tuple[Node, ...]
    axes: list[Array]
    dtype: str
    outer: int
    tall: bool

    def sums(self, tile: Tile) -> DeviceArray:
        values = cut(self.axes, tile)
        kernel = self.objective.kernel(_program(self.terms, len(tile), self.outer, self.tall, self.dtype))
        return kernel(mesh(values[: self.outer]), mesh(values[self.outer :])).reshape(-1, *tile_shape(tile))

    def extents(self, shape: tuple[int, ...], cells: int, most: int) -> tuple[int, ...]:
        if self.tall:
            return fill_extents(shape, cells)
        return _extents(shape, self.outer, cells, get_backend(self.objective.backend).lanes(self.dtype))


def _program(terms: tuple[Node, ...], axes: int, outer: int, tall: bool, dtype: str) -> Program:
    return program(terms, tuple(range(outer)), tuple(range(outer, axes)), tall, dtype)


def _extents(shape: tuple[int, ...], outer: int, cells: int, lanes: int) -> tuple[int, ...]:
    across = max(_INNER_POINTS, lanes, cells // min(prod(shape[:outer]), 128))
    *inner, last = fill_extents(shape[outer:], across)
    last = min(shape[-1], -(-last // lanes) * lanes)
    return *fill_extents(shape[:outer], max(_OUTER_POINTS, cells // (prod(inner) * last))), *inner, last


@lru_cache(maxsize=256)
def best_layout(
    terms: tuple[Node, ...], shape: tuple[int, ...], rows: int, backend_name: str, dtype: str
) -> tuple[float, int, bool]:
    """One thread's seconds for the whole grid, with the `outer` and `tall` that achieve them."""
    backend, options = get_backend(backend_name), []
    for outer, tall in [*((outer, False) for outer in range(len(shape))), (0, True)]:
        extents = _extents(shape, outer, backend.tile_cells, backend.lanes(dtype))
        sums = _program(terms, len(shape), outer, tall, dtype)
        seconds = backend.seconds(sums, rows, prod(extents[:outer]), prod(extents[outer:]))
        options.append((seconds * prod(shape) / prod(extents), outer, tall))
    usual, best = options[len(shape) // 2], min(options)
    return best if _SWITCH * best[0] < usual[0] else usual
