"""The two loop nests of a CPU kernel, as LLVM text.

Both take the rows a block at a time. They store what depends on the row alone, then what depends on the row
and one kind of point, so that the innermost loop computes only what depends on all three. A *wide* kernel
lays its lanes along the inner points, and a *tall* one along the rows.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce

from lossmap_kernels.backends.cpu.assembly import Assembly, Term, Value
from lossmap_kernels.backends.cpu.functions import INLINED, MAY_OVERSHOOT, quotient
from lossmap_kernels.backends.cpu.target import Target
from lossmap_kernels.backends.cpu.vectors import Vectors
from lossmap_kernels.backends.program import INNER, OUTER, ROW, RUN, Program
from lossmap_kernels.symbolic.graph import Node
from lossmap_kernels.symbolic.operators import OPERATORS

ARGUMENTS = (
    *("ptr %columns", "ptr %scalars", "ptr %outer", "i64 %outers", "ptr %inner", "i64 %inners"),
    *("i64 %start", "i64 %stop", "ptr %sums", "ptr %scratch"),
)
_MOST_INLINED = 2000
"""In a costlier program, written-out functions would take longer to compile than they save."""

_OUTER_BLOCK = 128
_INNER_BLOCK = 32
"""How many points' values a wide and a tall kernel store at once."""

Values = dict[Node, list[str]]
"""Each known node's vectors: one for each unrolled copy, or one that they share."""
Fetched = list[str] | None
Table = dict[Node, str]
"""Where each node's values are stored."""


def copies_of(program: Program) -> int:
    """How many vectors the innermost loop takes at once: enough to hide latency, if registers allow."""
    body = program.costs[program.full]
    if len(program.parts) == 1 and 40 <= body < 130:  # One long chain of functions.
        return 8
    size = body + sum(program.costs) / 4 + 30 * len(program.sums)
    return 4 if size < 200 else 2 if size < 500 else 1


def render(program: Program, target: Target) -> tuple[str, int]:
    """The text, and the bytes of scratch memory that it needs."""
    nest = _Nest(program, Assembly(target, program.dtype))
    nest.write()
    return nest.code.text(ARGUMENTS), nest.used * nest.code.dtype.itemsize + 64


class _Nest:
    def __init__(self, program: Program, code: Assembly) -> None:
        self.program, self.code, self.used = program, code, 0
        self.inlines = code.target.has_fma and sum(program.costs) < _MOST_INLINED
        self.masks: dict[str, str] = {}
        self.copies = copies_of(program)
        self.width = self.copies * code.lanes
        self.block = min(self.width * RUN, 128 * code.lanes) if program.tall else RUN
        divisions = [n for n in program.nodes if n.op == "div" and program.level(n) == program.full]
        divider_bound = len(divisions) * OPERATORS["div"].cost > 0.6 * program.costs[program.full]
        usable = self.inlines and divider_bound and code.target.bits == 512 and code.bits == 64
        self.divisions = {node for node in divisions if usable and node not in program.exact}
        self.multiplied: set[Node] = set()

    def write(self) -> None:
        code, program = self.code, self.program
        address = code.offset(code.let("ptrtoint ptr %scratch to i64"), 63)
        self.scratch = code.let(f"inttoptr i64 {code.let(f'and i64 {address}, -64')} to ptr")
        self.by_row = self._table(ROW, self.block)
        known: Values = {}
        self._compute(self._at_level(0), known, self._scalar)
        with code.loop("%start", "%stop", self.block) as block:
            rows = code.left(block.index, "%stop", self.block)
            self._store_rows(dict(known), block.index, rows)
            (self._tall if program.tall else self._wide)(known, rows)

    def _table(self, level: int, length: int) -> Table:
        """Room for `length` values of each node that a level stores."""
        table = {}
        for node in self.program.table(level):
            table[node] = self.code.at(self.scratch, "R", self.used)
            self.used += length
        return table

    def _compute(self, roots: Sequence[Node], known: Values, fetch: Callable[[Node], Fetched]) -> None:
        """Add the roots to `known`. `fetch` gives the vectors of leaves and of stored nodes."""
        stack = list(roots)
        seen = set(known)
        while stack:
            if (node := stack.pop()) not in seen:
                seen.add(node)
                if (vectors := fetch(node)) is None:
                    stack += node.args
                else:
                    known[node] = vectors
        for node in self.program.needs(roots, known):
            copies = max(len(known[arg]) for arg in node.args)
            known[node] = self._operate(node, [known[arg] * (copies // len(known[arg])) for arg in node.args])

    def _operate(self, node: Node, args: list[list[str]]) -> list[str]:
        code, form, exact = self.code, OPERATORS[node.op].llvm, node in self.program.exact
        if node.op in INLINED and self.inlines and not (exact and node.op in MAY_OVERSHOOT):
            return list(INLINED[node.op](Vectors(code, args[0])).names)
        if node in self.multiplied:
            return list(quotient(*(Vectors(code, arg) for arg in args)).names)
        if form.startswith("@"):
            return [code.library(form[1:], operands) for operands in zip(*args, strict=True)]
        form = form.replace("FUSE", "" if exact else "contract")
        return [self._instructions(form.format(*operands)) for operands in zip(*args, strict=True)]

    def _instructions(self, text: str) -> str:
        results: list[str] = []
        for instruction in text.split(";"):
            line = re.sub(r"\$(\d)", lambda n: results[int(n[1])], instruction).strip()
            results.append(self.masks.get(line) or self.code.let(line.replace("ONES", self.code.constant(1))))
            if "ONES" in line:  # No optimiser runs, so `where` is handed a comparison's own mask.
                self.masks[f"fcmp une T {results[-1]}, zeroinitializer"] = line.split()[2].rstrip(",")
        return results[-1]

    def _double(self, pointer: str, *offset: Term) -> list[str]:
        code = self.code
        return [code.narrow(code.splat(code.load("double", pointer, *offset), "double"))]

    def _scalar(self, node: Node) -> Fetched:
        if node.op == "constant":
            return [self.code.constant(node.value)]
        return self._double("%scalars", node.value) if node.op == "parameter" else None

    def _point(self, roots: Sequence[Node], known: Values, role: str, index: str) -> None:
        """Compute the roots for one outer or inner point, the same in every lane."""
        places = getattr(self.program, role)

        def fetch(node: Node) -> Fetched:
            if node.args:
                return None
            return self._double(f"%{role}", (places.index(node.value), f"%{role}s"), index)

        self._compute(roots, known, fetch)

    def _at_level(self, *levels: int) -> list[Node]:
        return [node for node in self.program.nodes if self.program.level(node) in levels]

    def _vectors(self, table: Table, node: Node, first: Value, copies: int = 0) -> Fetched:
        if node not in table:
            return None
        code = self.code
        places = (code.at(table[node], "R", first, k * code.lanes) for k in range(copies or self.copies))
        return [code.let(f"load T, ptr {place}") for place in places]

    def _broadcast(self, table: Table, node: Node, place: Value) -> Fetched:
        return [self.code.splat(self.code.load("R", table[node], place))] if node in table else None

    def _store(self, table: Table, known: Values, first: Value) -> None:
        for node, pointer in table.items():
            for k, vector in enumerate(known[node]):
                place = self.code.at(pointer, "R", first, k * self.code.lanes)
                self.code.do(f"store T {vector}, ptr {place}")

    def _store_rows(self, known: Values, first: str, rows: str) -> None:
        code = self.code
        step = min(self.width, self.block)
        padded = code.let(f"and i64 {code.offset(rows, step - 1)}, {-step}")
        with code.loop(0, padded, code.lanes) as row:
            real = code.below(row.index, rows)

            def fetch(node: Node) -> Fetched:
                if node.args:
                    return None
                column = code.load("ptr", "%columns", node.value)
                return [code.narrow(code.load_doubles(code.at(column, "double", first, row.index), real, 1))]

            self._compute(list(self.by_row), known, fetch)
            self._store(self.by_row, known, row.index)

    def _sum_rows(self, known: Values, rows: str, fetch: Callable[[Node, str], Fetched]) -> list[list[str]]:
        """The innermost loop. Returns each sum's vectors."""
        code, copies, tall = self.code, self.copies, self.program.tall
        parts, is_factor = zip(*self.program.parts, strict=True)
        # AMD's divider is nearly as fast as multiplying, so a wide kernel gives it every second row.
        turns = 2 if self.divisions and not tall and code.target.cpu.startswith("znver") else 1
        zeros = ["zeroinitializer"] * len(parts) * copies
        with code.loop(0, rows, self.width if tall else turns, zeros) as loop:
            for turn in range(turns):
                row, values = code.offset(loop.index, turn), dict(known)
                self.multiplied = set() if turn else self.divisions
                self._compute(parts, values, lambda node, row=row: fetch(node, row))  # type: ignore[misc]
                firsts = (code.offset(row, k * code.lanes) for k in range(copies) if tall)
                real = [f"B {code.below(first, rows)}" for first in firsts]
                real += [f"i1 {code.let(f'icmp slt i64 {row}, {rows}')}"] * copies * turn
                totals = []
                for place, total in enumerate(loop.carried):
                    part, copy = divmod(place, copies)
                    value = values[parts[part]][copy % len(values[parts[part]])]
                    if is_factor[part]:
                        value = code.let(f"call T @llvm.fmuladd.V(T {total}, T {value}, T {value})")
                    grown = code.let(f"fadd contract T {total}, {value}")
                    totals.append(code.let(f"select {real[copy]}, T {grown}, T {total}") if real else grown)
                loop.carried = totals
        sums: list[list[str]] = []
        for part, factor in enumerate(is_factor):
            vectors = loop.carried[part * copies : (part + 1) * copies]
            if factor:
                logs = [code.library("log1p", [vector]) for vector in vectors]
                vectors = [code.let(f"fadd T {a}, {b}") for a, b in zip(sums.pop(), logs, strict=True)]
            sums.append(vectors)
        return sums

    def _tall(self, known: Values, rows: str) -> None:
        code = self.code
        by_outer = self._table(ROW | OUTER, self.block)
        by_inner = self._table(ROW | INNER, _INNER_BLOCK * self.block)
        with code.loop(0, "%inners", _INNER_BLOCK) as group:
            inners = code.left(group.index, "%inners", _INNER_BLOCK)
            self._store_along_rows(by_inner, dict(known), rows, "inner", group.index, inners)
            with code.loop(0, "%outers") as i:
                self._point(self._at_level(OUTER), known, "outer", i.index)
                self._store_along_rows(by_outer, dict(known), rows, "outer", i.index, 1)
                with code.loop(0, inners) as j:
                    inner = code.offset(group.index, j.index)
                    self._point(self._at_level(INNER, OUTER | INNER), known, "inner", inner)

                    def fetch(node: Node, row: str) -> Fetched:
                        if shared := self._vectors(self.by_row | by_outer, node, row):
                            return shared
                        return self._vectors(by_inner, node, code.offset((j.index, self.block), row))

                    for k, vectors in enumerate(self._sum_rows(known, rows, fetch)):
                        line = code.offset((k, "%outers"), i.index)
                        self._add_lanes(vectors, code.at("%sums", "double", (line, "%inners"), inner))

    def _add_lanes(self, vectors: list[str], place: str) -> None:
        code = self.code
        lanes = reduce(lambda a, b: code.let(f"fadd D {a}, {b}"), [code.widen(vector) for vector in vectors])
        before = code.let(f"load double, ptr {place}")
        reduction = f"llvm.vector.reduce.fadd.v{code.lanes}f64(double {before}, D {lanes})"
        code.do(f"store double {code.let(f'call reassoc double @{reduction}')}, ptr {place}")

    def _wide(self, known: Values, rows: str) -> None:
        code = self.code
        by_outer = self._table(ROW | OUTER, _OUTER_BLOCK * RUN)
        by_inner = self._table(ROW | INNER, RUN * self.width)
        with code.loop(0, "%outers", _OUTER_BLOCK) as group:
            outers = code.left(group.index, "%outers", _OUTER_BLOCK)
            self._store_along_rows(by_outer, dict(known), rows, "outer", group.index, outers)
            with code.loop(0, "%inners", self.width) as j:
                firsts = [code.offset(j.index, copy * code.lanes) for copy in range(self.copies)]
                real = [code.below(first, "%inners") for first in firsts]
                self._compute(self._at_level(INNER), known, lambda node: self._inner(node, firsts, real))
                if by_inner:
                    self._store_inner(by_inner, dict(known), rows)
                with code.loop(0, outers) as i:
                    outer = code.offset(group.index, i.index)
                    self._point(self._at_level(OUTER, OUTER | INNER), known, "outer", outer)

                    def fetch(node: Node, row: str) -> Fetched:
                        return (
                            self._broadcast(self.by_row, node, row)
                            or self._broadcast(by_outer, node, code.offset((i.index, RUN), row))
                            or self._vectors(by_inner, node, code.offset((row, self.width)))
                        )

                    for k, vectors in enumerate(self._sum_rows(known, rows, fetch)):
                        line = code.offset((k, "%outers"), outer)
                        for vector, first, mask in zip(vectors, firsts, real, strict=True):
                            place = code.at("%sums", "double", (line, "%inners"), first)
                            before = code.load_doubles(place, mask, 0)
                            total = code.let(f"fadd D {before}, {code.widen(vector)}")
                            code.store_doubles(total, place, mask)

    def _inner(self, node: Node, firsts: list[str], real: list[str]) -> Fetched:
        if node.args:
            return None
        code, line = self.code, (self.program.inner.index(node.value), "%inners")
        places = [code.at("%inner", "double", line, first) for first in firsts]
        return [code.narrow(code.load_doubles(at, mask, 1)) for at, mask in zip(places, real, strict=True)]

    def _store_along_rows(
        self, table: Table, known: Values, rows: str, role: str, first: str, count: Value
    ) -> None:
        """Fill a table for some outer or inner points, with the lanes along the rows."""
        code = self.code
        if not table:
            return
        level, copies = OUTER if role == "outer" else INNER, min(self.copies, self.block // code.lanes)
        with code.loop(0, count) as point:
            self._point(self._at_level(level), known, role, code.offset(first, point.index))
            with code.loop(0, rows, copies * code.lanes) as row:
                self._compute(list(table), known, lambda n: self._vectors(self.by_row, n, row.index, copies))
                self._store(table, known, code.offset((point.index, self.block), row.index))

    def _store_inner(self, table: Table, known: Values, rows: str) -> None:
        with self.code.loop(0, rows) as row:
            self._compute(list(table), known, lambda node: self._broadcast(self.by_row, node, row.index))
            self._store(table, known, self.code.offset((row.index, self.width)))
