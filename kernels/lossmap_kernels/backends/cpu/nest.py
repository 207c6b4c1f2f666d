"""What the two loop nests of a CPU kernel share.

Both take the rows a block at a time. They store what depends on the row alone, then what depends on the row
and one kind of point, so that the innermost loop computes only what depends on all three.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import lru_cache

from lossmap_kernels.backends.cpu.assembly import Assembly, Operand
from lossmap_kernels.backends.cpu.expressions import Expressions, Readers, Values
from lossmap_kernels.backends.cpu.scratch import Stash
from lossmap_kernels.backends.cpu.target import Target
from lossmap_kernels.backends.program import ROW, Program
from lossmap_kernels.symbolic.graph import Node

ARGUMENTS = (
    *("ptr %columns", "ptr %scalars", "ptr %outer", "i64 %outers", "ptr %inner", "i64 %inners"),
    *("i64 %start", "i64 %stop", "ptr %sums", "ptr %scratch"),
)


@lru_cache(maxsize=512)
def copies_of(program: Program) -> int:
    """How many vectors the innermost loop takes at once: enough to hide latency, if registers allow."""
    body = program.costs[program.full]
    if len(program.parts) == 1 and 45 <= body < 130:
        return 8
    size = body + sum(program.costs) / 4 + 30 * len(program.sums)
    return 4 if size < 200 else 2 if size < 500 else 1


class Nest(ABC):
    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.copies = program, copies_of(program)
        # AVX-512 has registers to spare, and eight copies need them all.
        self.code = Assembly(target, program.dtype, pools=target.bits < 512 and self.copies < 8)
        self.expressions, self.scratch_values = Expressions(program, self.code), 0
        self.width = self.copies * self.code.lanes
        self.outers: Operand = "%outers" if program.outer else 1
        self.by_row = self.stash(ROW, self.block)
        self.zeros = ["zeroinitializer"] * len(program.parts) * self.copies

    @property
    @abstractmethod
    def block(self) -> int:
        """How many rows it takes at a time."""

    @abstractmethod
    def visit_points(self, known: Values, rows: str) -> None:
        """Add a block of rows to every point's sums."""

    def text(self) -> str:
        """In LLVM's language. Only then is the size of the scratch memory known."""
        scalars = {leaf: [self._scalar(leaf)] for leaf in self.leaves(0)}
        known = self.expressions.computed(self.program.at_level(0), scalars)
        with self.code.loop("%start", "%stop", self.block) as block:
            rows = self.code.left(block.index, "%stop", self.block)
            self._store_rows(known, block.index, rows)
            self.visit_points(known, rows)
        return self.code.text(ARGUMENTS)

    def stash(self, level: int, length: int) -> Stash:
        """Room in the scratch memory for `length` values of each of a level's stored nodes."""
        offsets = {node: self.scratch_values + k * length for k, node in enumerate(self.program.table(level))}
        self.scratch_values += len(offsets) * length
        return Stash(self.code, "%scratch", offsets)

    def leaves(self, level: int) -> list[Node]:
        return [node for node in self.program.at_level(level) if not node.args]

    def coordinate(self, parameter: Node, point: Operand) -> str:
        """The address of a parameter's value at one of its points."""
        role, line = self.program.role(parameter)
        return self.code.at(f"%{role}", "double", (line, f"%{role}s"), point)

    def address(self, number: int, outer: Operand, inner: Operand) -> str:
        """Of one sum at one point."""
        line = self.code.offset((number, "%outers"), outer)
        return self.code.at("%sums", "double", (line, "%inners"), inner)

    def _broadcast(self, address: str) -> str:
        code = self.code
        return code.narrow(code.splat(code.let(f"load double, ptr {address}"), "double"))

    def _scalar(self, leaf: Node) -> str:
        if leaf.op == "constant":
            return self.code.constant(leaf.value)
        return self._broadcast(self.code.at("%scalars", "double", leaf.value))

    def at_point(self, known: Values, level: int, point: Operand, *further: int) -> Values:
        """With the nodes of a level, and of any further ones, at one outer or inner point."""
        parameters = {leaf: [self._broadcast(self.coordinate(leaf, point))] for leaf in self.leaves(level)}
        return self.expressions.computed(self.program.at_level(level, *further), known | parameters)

    def _store_rows(self, known: Values, first: Operand, rows: str) -> None:
        code, step = self.code, min(self.width, self.block)
        padded = code.let(f"and i64 {code.offset(rows, step - 1)}, {-step}")
        with code.loop(0, padded, code.lanes) as row:
            is_real, known = code.below(row.index, rows), dict(known)
            for leaf in self.leaves(ROW):
                column = code.let(f"load ptr, ptr {code.at('%columns', 'ptr', leaf.value)}")
                doubles = code.load_or_one(code.at(column, "double", first, row.index), is_real)
                known[leaf] = [code.narrow(doubles)]
            self.by_row.at(row.index).store(self.expressions.computed(self.by_row.nodes, known))

    def store_along_rows(
        self, stash: Stash, known: Values, rows: str, level: int, first: Operand, count: Operand
    ) -> None:
        """Fill a stash for some outer or inner points, with the lanes along the rows."""
        if not stash.nodes:
            return
        code, copies = self.code, min(self.copies, self.block // self.code.lanes)
        with code.loop(0, count) as point:
            known = self.at_point(known, level, code.offset(first, point.index))
            own = stash.at((point.index, self.block))
            with code.loop(0, rows, copies * code.lanes) as row:
                by_row = self.by_row.at(row.index).vectors(copies)
                own.at(row.index).store(self.expressions.computed(stash.nodes, known, by_row))

    def grown(
        self, totals: Sequence[str], known: Values, stored: Readers, multiplied: Collection[Node] = ()
    ) -> list[str]:
        """Each part's totals, one for each copy, after another turn of the innermost loop."""
        parts, grown = self.program.parts, []
        values = self.expressions.computed([part for part, _ in parts], known, stored, multiplied)
        for place, total in enumerate(totals):
            part, is_factor = parts[place // self.copies]
            value = values[part][place % len(values[part])]
            if is_factor:
                value = self.code.let(f"call T @llvm.fmuladd.V(T {total}, T {value}, T {value})")
            grown.append(self.code.let(f"fadd contract T {total}, {value}"))
        return grown

    def sums(self, totals: Sequence[str]) -> list[list[str]]:
        """Each sum's vectors of doubles, from the parts' totals."""
        code, sums = self.code, list[Sequence[str]]()
        for number, (_, is_factor) in enumerate(self.program.parts):
            vectors = totals[number * self.copies : (number + 1) * self.copies]
            if is_factor:
                logs = [code.library("log1p", [vector]) for vector in vectors]
                vectors = [code.let(f"fadd T {a}, {b}") for a, b in zip(sums.pop(), logs, strict=True)]
            sums.append(vectors)
        return [[code.widen(vector) for vector in vectors] for vectors in sums]
