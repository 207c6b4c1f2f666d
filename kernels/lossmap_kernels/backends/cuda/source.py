"""The two CUDA kernels, as source text.

Both give each block one chunk of the rows and write that chunk's sums, which `gather` then adds in order.
In a *wide* kernel a thread owns several points. The block stages a run of rows in shared memory, together
with whatever depends on the row and only one kind of point. In a *tall* kernel the threads share the rows.
The shape of a block is left to the launch: see `geometry`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count, product
from math import isfinite

import numpy as np

from lossmap_kernels.backends.program import INNER, OUTER, ROW, RUN, Program
from lossmap_kernels.symbolic.graph import Node, walk
from lossmap_kernels.symbolic.operators import OPERATORS

THREADS = 128
WARP = 32
_SHARED_BYTES = 40_000

_GATHER = """
extern "C" __global__ void gather(const double* partial, long long chunks, long long size, double* sums) {
  const long long place = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (place >= size) return;
  double total = partial[place];
  for (long long chunk = 1; chunk < chunks; chunk++) total += partial[chunk * size + place];
  sums[place] = total;
}"""


def points_per_thread(program: Program) -> int:
    """In a wide kernel: as many as registers allow."""
    cost = program.costs[program.full]
    each = 8 if cost < 60 else 4 if cost < 150 else 2 if cost < 400 else 1
    return each if program.outer else min(each, 2)


def render(program: Program) -> str:
    writer = _Writer(program)
    if program.tall:
        writer.tall()
    else:
        writer.wide()
    columns = "".join(f"const double* __restrict__ column{k}, " for k in program.columns)
    head = f"""typedef {"double" if program.dtype == "float64" else "float"} real;
extern "C" __global__ void __launch_bounds__({THREADS}, {1 if program.tall else 3}) sums(
    {columns}const double* __restrict__ scalars,
    const double* __restrict__ outer, long long outers, const double* __restrict__ inner, long long inners,
    long long rows, long long chunk, double* __restrict__ partial) {{
const long long start = blockIdx.y * chunk, stop = min(start + chunk, rows);
partial += blockIdx.y * ({len(program.sums)} * outers * inners);"""
    return "\n".join([head, *writer.lines, "}", _GATHER])


@dataclass(frozen=True)
class _Place:
    """Where a value is wanted, in C: the row, and the points counted from the block's first, i and j."""

    row: str = ""
    outer: str = ""
    inner: str = ""


Known = dict[tuple[Node, _Place], str]
Stored = Callable[[Node, _Place], str | None]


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

    def slot(self, node: Node, place: _Place) -> str | None:
        along = {ROW: "0", ROW | OUTER: place.outer, ROW | INNER: place.inner}
        return f"{self._names[node]}[r][{along[self._level(node)]}]" if node in self._names else None

    def by_row(self, node: Node, place: _Place) -> str | None:
        return self.slot(node, place) if self._level(node) == ROW else None


class _Writer:
    def __init__(self, program: Program) -> None:
        self.program, self._names = program, count()
        self.lines: list[str] = []

    def _key(self, node: Node, place: _Place) -> tuple[Node, _Place]:
        level = self.program.level(node)
        parts = (place.row, ROW), (place.outer, OUTER), (place.inner, INNER)
        return node, _Place(*(at if level & bit else "" for at, bit in parts))

    def _values(
        self, roots: list[Node], place: _Place, known: Known, stored: Stored | None = None
    ) -> list[str]:
        """Emit what is not yet known of the roots. `stored` reads the nodes that are in shared memory."""

        def is_computed(node: Node) -> bool:
            return self._key(node, place) not in known and not (stored and stored(node, place))

        for node in walk(roots, is_computed):
            if (key := self._key(node, place)) not in known:
                text = (stored and stored(node, place)) or self._expression(node, place, known)
                known[key] = f"v{next(self._names)}"
                self.lines.append(f"const real {known[key]} = {text};")
        return [known[self._key(root, place)] for root in roots]

    def _expression(self, node: Node, place: _Place, known: Known) -> str:
        program = self.program
        if node.op == "constant":
            bits = np.float64(node.value).view(np.int64)
            return repr(node.value) if isfinite(node.value) else f"__longlong_as_double({bits}LL)"
        if node.op == "column":
            return f"column{node.value}[{place.row}]"
        if node.op == "parameter":
            roles = (
                ("outer", program.outer, f"i + {place.outer}"),
                ("inner", program.inner, f"j + {place.inner}"),
            )
            for role, positions, point in roles:
                if node.value in positions:  # Threads past the last point repeat it, and store nothing.
                    return f"{role}[{positions.index(node.value)} * {role}s + min({point}, {role}s - 1)]"
            return f"scalars[{node.value}]"
        args = [known[self._key(arg, place)] for arg in node.args]
        if node.op == "mul" and node in program.exact:  # The intrinsic is never fused into an addition.
            return f"__{'d' if program.dtype == 'float64' else 'f'}mul_rn({args[0]}, {args[1]})"
        return OPERATORS[node.op].cuda.format(*args)

    def _hoist(self, roots: list[Node], place: _Place, known: Known, stored: Stored | None = None) -> None:
        """Emit all that the roots need which does not depend on the row."""
        nodes = walk(roots, lambda node: node.has_rows and not (stored and stored(node, place)))
        self._values([node for node in nodes if not node.has_rows], place, known)

    def _run(self, loop: str, places: list[_Place], known: Known, stored: Stored | None = None) -> None:
        """A loop over a run of rows in the kernel's precision, whose sums then join the float64 totals."""
        parts, known = self.program.parts, dict(known)
        self.lines += [f"real run[{len(places)}][{len(parts)}] = {{}};", loop]
        for p, place in enumerate(places):
            for k, value in enumerate(self._values([part for part, _ in parts], place, known, stored)):
                self.lines.append(f"run[{p}][{k}] += {value}{f' + run[{p}][{k}] * {value}' * parts[k][1]};")
        self.lines.append("}")
        for p in range(len(places)):
            term = -1
            for k, (_, is_factor) in enumerate(parts):
                term += not is_factor
                self.lines.append(f"total[{p}][{term}] += {'log1p' * is_factor}(run[{p}][{k}]);")

    def tall(self) -> None:
        sums, place = len(self.program.sums), _Place("row", "0", "0")
        known: Known = {}
        self.lines += [
            f"__shared__ double shares[{THREADS}];",
            "const long long point = blockIdx.x * (long long)blockDim.y + threadIdx.y;",
            "const long long i = point / inners, j = point % inners;",
            f"double total[1][{sums}] = {{}};",
        ]
        self._hoist([part for part, _ in self.program.parts], place, known)
        self.lines += [
            f"for (long long first = start + threadIdx.x; first < stop; first += {RUN} * blockDim.x) {{",
            f"const long long last = min(stop, first + {RUN} * blockDim.x);",
        ]
        self._run("for (long long row = first; row < last; row += blockDim.x) {", [place], known)
        self.lines.append(f"""}}
double* const mine = shares + threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
for (int k = 0; k < {sums}; k++) {{
  *mine = total[0][k];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half; half /= 2) {{
    if (threadIdx.x < half) *mine += mine[half];
    __syncthreads();
  }}
  if (threadIdx.x == 0 && i < outers) partial[k * outers * inners + point] = *mine;
}}""")

    def wide(self) -> None:
        program, tables = self.program, _Tables(self.program)
        places = self._lay_out_block(tables)
        filler = _Place("first + r", "thread % down", "thread % across")
        known: Known = {}
        for nodes in tables.nodes.values():
            self._hoist(nodes, filler, known)
        for place in places:
            self._hoist([part for part, _ in program.parts], place, known, tables.slot)
        self.lines += [
            f"for (long long first = start; first < stop; first += {tables.run}) {{",
            f"const int count = min({tables.run}LL, stop - first);",
        ]
        self._fill(tables, filler, known)
        self._run("for (int r = 0; r < count; r++) {", places, known, tables.slot)
        self.lines.append("__syncthreads();\n}")
        for (p, place), k in product(enumerate(places), range(len(program.sums))):
            i, j = f"i + {place.outer}", f"j + {place.inner}"
            target = f"partial[({k} * outers + {i}) * inners + {j}]"
            self.lines.append(f"if ({i} < outers && {j} < inners) {target} = total[{p}][{k}];")

    def _lay_out_block(self, tables: _Tables) -> list[_Place]:
        """Emit where the block lies, `down` outer by `across` inner points. Returns a thread's places."""
        each = points_per_thread(self.program)
        if self.program.outer:  # Threads lie along the inner points, and each takes a few outer ones.
            down, across = f"{each} * blockDim.y", "blockDim.x"
            points = [(f"(int)threadIdx.y * {each} + {k}", "(int)threadIdx.x") for k in range(each)]
        else:
            down, across = "1", f"{each} * blockDim.x"
            points = [("0", f"(int)(threadIdx.x + {k} * blockDim.x)") for k in range(each)]
        self.lines += [
            *tables.declarations(),
            f"const int down = {down}, across = {across};",
            "const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;",
            "const long long abreast = (inners + across - 1) / across;",
            "const long long i = blockIdx.x / abreast * down, j = blockIdx.x % abreast * across;",
            f"double total[{each}][{len(self.program.sums)}] = {{}};",
        ]
        return [_Place("first + r", *point) for point in points]

    def _fill(self, tables: _Tables, filler: _Place, known: Known) -> None:
        """The block's threads share out each table, for one run of rows."""
        for level, width in ((ROW, "1"), (ROW | OUTER, "down"), (ROW | INNER, "across")):
            if nodes := tables.nodes[level]:
                self.lines.append(f"for (int r = thread / {width}; r < count; r += threads / {width}) {{")
                values = self._values(nodes, filler, dict(known), None if level == ROW else tables.by_row)
                for node, value in zip(nodes, values, strict=True):
                    self.lines.append(f"{tables.slot(node, filler)} = {value};")
                self.lines.append("}\n__syncthreads();")
