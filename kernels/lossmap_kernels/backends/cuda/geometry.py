"""Dividing rows and points between blocks and threads. None of it changes the order of any sum."""

from dataclasses import dataclass
from math import isqrt

from lossmap_kernels.backends.program import Program

THREADS = 128
WARP = 32
_LEAST_CHUNK, _USUAL_CHUNK = 256, 4096
_MOST_CHUNKS = 2048


@dataclass(frozen=True)
class Geometry:
    """Of one launch of `sums`."""

    block: tuple[int, int]
    """Its threads along x and y."""
    covers: tuple[int, int]
    """The outer and the inner points of a block. A tall kernel's are all counted as inner."""
    groups: int
    """How many blocks cover all the points."""
    chunks: int

    @property
    def blocks(self) -> int:
        return self.groups * self.chunks


def pieces(size: int, piece: int) -> int:
    """How many pieces cover a size."""
    return -(-size // piece)


def _power_of_two(wanted: int, least: int, most: int) -> int:
    return min(most, max(least, 1 << (wanted - 1).bit_length()))


def points_per_thread(program: Program) -> int:
    """In a wide kernel: as many as registers allow."""
    cost = program.costs[program.full]
    each = 8 if cost < 60 else 4 if cost < 150 else 2 if cost < 400 else 1
    return each if program.outer else min(each, 2)


def chunk_rows(program: Program, rows: int) -> int:
    """The rows of one block. They follow neither the points nor the card, so no sum does.

    Short chunks give a small grid enough blocks. Long ones leave a large grid fewer partial sums to store.
    """
    short = _USUAL_CHUNK if program.tall else _power_of_two(4 * isqrt(rows), _LEAST_CHUNK, _USUAL_CHUNK)
    return short * pieces(rows, short * _MOST_CHUNKS)


def geometry(program: Program, rows: int, outers: int, inners: int) -> Geometry:
    """A wide kernel's block shrinks to fit a small grid, so that its threads are not idle."""
    chunks, each = pieces(rows, chunk_rows(program, rows)), points_per_thread(program)
    if program.tall:
        width = THREADS if rows > 8 * THREADS else WARP
        height = THREADS // width
        return Geometry((width, height), (1, height), pieces(outers * inners, height), chunks)
    if program.outer:  # The block's threads must be a multiple of its outer points, to fill their table.
        width = _power_of_two(inners, each, WARP)
        height = _power_of_two(pieces(outers, each), 1, THREADS // WARP)
        covers = each * height, width
    else:
        width, height = _power_of_two(pieces(inners, each), WARP, THREADS), 1
        covers = 1, each * width
    return Geometry((width, height), covers, pieces(outers, covers[0]) * pieces(inners, covers[1]), chunks)


def full_block(program: Program, rows: int) -> Geometry:
    """The geometry of a grid that is larger than any block."""
    return geometry(program, rows, THREADS**2, THREADS**2)
