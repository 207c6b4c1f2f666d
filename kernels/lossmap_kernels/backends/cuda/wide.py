"""A *wide* CUDA kernel, in which a thread owns several points.

The block stages a run of rows in shared memory, with whatever depends on the row and only one kind of point.
"""

from itertools import chain, product

import numpy as np

from lossmap_kernels.backends.cuda.geometry import THREADS, WARP, points_per_thread
from lossmap_kernels.backends.cuda.writer import Known, Spot, Writer
from lossmap_kernels.backends.program import INNER, OUTER, ROW, RUN, Program
from lossmap_kernels.symbolic.graph import Node

_SHARED_BYTES = 40_000


class _Tables:
    """What a wide kernel keeps in shared memory, with room for the largest block."""

    def __init__(self, program: Program) -> None:
        self._level = program.level
        self._widths = {ROW: 1, ROW | OUTER: points_per_thread(program) * THREADS // WARP, ROW | INNER: WARP}
        self.nodes = {level: program.table(level) for level in self._widths}
        values = sum(self._widths[level] * len(nodes) for level, nodes in self.nodes.items())
        size = np.dtype(program.dtype).itemsize * values
        if size > _SHARED_BYTES:  # Too many to hoist: every thread computes them for itself.
            self.nodes, size = {level: [] for level in self._widths}, 0
        self.run = min(RUN, _SHARED_BYTES // max(size, 1))
        self._names = {node: f"table{k}" for k, node in enumerate(chain(*self.nodes.values()))}

    def declarations(self) -> list[str]:
        return [
            f"__shared__ __align__(16) real {name}[{self.run}][{self._widths[self._level(node)]}];"
            for node, name in self._names.items()
        ]

    def slot(self, node: Node, spot: Spot) -> str | None:
        along = {ROW: "0", ROW | OUTER: spot.outer, ROW | INNER: spot.inner}
        return f"{self._names[node]}[r][{along[self._level(node)]}]" if node in self._names else None

    def by_row(self, node: Node, spot: Spot) -> str | None:
        return self.slot(node, spot) if self._level(node) == ROW else None


def wide_body(program: Program) -> list[str]:
    writer, tables = Writer(program), _Tables(program)
    spots = _lay_out_block(writer, tables)
    filler = Spot("first + r", "thread % down", "thread % across")
    known: Known = {}
    for nodes in tables.nodes.values():
        writer.hoist(nodes, filler, known)
    for spot in spots:
        writer.hoist([part for part, _ in program.parts], spot, known, tables.slot)
    writer.lines += [
        f"for (long long first = start; first < stop; first += {tables.run}) {{",
        f"const int count = min({tables.run}LL, stop - first);",
    ]
    _fill(writer, tables, filler, known)
    writer.run("for (int r = 0; r < count; r++) {", spots, known, tables.slot)
    writer.lines.append("__syncthreads();\n}")
    for (p, spot), k in product(enumerate(spots), range(len(program.sums))):
        i, j = f"i + {spot.outer}", f"j + {spot.inner}"
        target = f"partial[({k} * outers + {i}) * inners + {j}]"
        writer.lines.append(f"if ({i} < outers && {j} < inners) {target} = total[{p}][{k}];")
    return writer.lines


def _lay_out_block(writer: Writer, tables: _Tables) -> list[Spot]:
    """Emit where the block lies, `down` outer by `across` inner points. Returns a thread's spots."""
    program = writer.program
    each = points_per_thread(program)
    if program.outer:  # Threads lie along the inner points, and each takes a few outer ones.
        down, across = f"{each} * blockDim.y", "blockDim.x"
        points = [(f"(int)threadIdx.y * {each} + {k}", "(int)threadIdx.x") for k in range(each)]
    else:
        down, across = "1", f"{each} * blockDim.x"
        points = [("0", f"(int)(threadIdx.x + {k} * blockDim.x)") for k in range(each)]
    writer.lines += [
        *tables.declarations(),
        f"const int down = {down}, across = {across};",
        "const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;",
        "const long long abreast = (inners + across - 1) / across;",
        "const long long i = blockIdx.x / abreast * down, j = blockIdx.x % abreast * across;",
        f"double total[{each}][{len(program.sums)}] = {{}};",
    ]
    return [Spot("first + r", *point) for point in points]


def _fill(writer: Writer, tables: _Tables, filler: Spot, known: Known) -> None:
    """The block's threads share out each table, for one run of rows."""
    for level, width in ((ROW, "1"), (ROW | OUTER, "down"), (ROW | INNER, "across")):
        if nodes := tables.nodes[level]:
            writer.lines.append(f"for (int r = thread / {width}; r < count; r += threads / {width}) {{")
            values = writer.values(nodes, filler, dict(known), None if level == ROW else tables.by_row)
            for node, value in zip(nodes, values, strict=True):
                writer.lines.append(f"{tables.slot(node, filler)} = {value};")
            writer.lines.append("}\n__syncthreads();")
