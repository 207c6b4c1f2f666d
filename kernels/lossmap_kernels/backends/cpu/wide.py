"""A *wide* CPU kernel, whose lanes lie along the inner points. Their count is a multiple of its width."""

from lossmap_kernels.backends.cpu.assembly import Operand
from lossmap_kernels.backends.cpu.expressions import Readers, Values
from lossmap_kernels.backends.cpu.nest import Nest
from lossmap_kernels.backends.cpu.scratch import Stash
from lossmap_kernels.backends.program import INNER, OUTER, ROW, RUN

_OUTER_BLOCK = 128
"""How many outer points' values are stored at once."""


class Wide(Nest):
    @property
    def block(self) -> int:
        return RUN

    def visit_points(self, known: Values, rows: str) -> None:
        code = self.code
        by_outer = self.stash(ROW | OUTER, _OUTER_BLOCK * RUN)
        by_inner = self.stash(ROW | INNER, RUN * self.width)
        with code.loop(0, self.outers, _OUTER_BLOCK) as group:
            outers = code.left(group.index, self.outers, _OUTER_BLOCK) if self.program.outer else 1
            self.store_along_rows(by_outer, known, rows, OUTER, group.index, outers)
            with code.loop(0, "%inners", self.width) as j:
                known = self._at_inner_points(known, j.index)
                self._store_along_points(by_inner, known, rows)
                with code.loop(0, outers) as i:
                    outer = code.offset(group.index, i.index)
                    known = self.at_point(known, OUTER, outer, OUTER | INNER)
                    totals = self._totals(known, rows, by_outer.at((i.index, RUN)), by_inner)
                    for number, vectors in enumerate(self.sums(totals)):
                        self._add_vectors(vectors, self.address(number, outer, j.index))

    def _at_inner_points(self, known: Values, first: Operand) -> Values:
        code, known = self.code, dict(known)
        for leaf in self.leaves(INNER):
            line = self.coordinate(leaf, first)
            known[leaf] = [code.narrow(self._doubles(code.at(line, "D", k))) for k in range(self.copies)]
        return self.expressions.computed(self.program.at_level(INNER), known)

    def _store_along_points(self, stash: Stash, known: Values, rows: str) -> None:
        if stash.nodes:
            with self.code.loop(0, rows) as row:
                values = self.expressions.computed(stash.nodes, known, self.by_row.at(row.index).broadcasts())
                stash.at((row.index, self.width)).store(values)

    def _totals(self, known: Values, rows: str, by_outer: Stash, by_inner: Stash) -> list[str]:
        """The innermost loop."""
        code, divisions = self.code, self.expressions.slow_divisions()
        # AMD's divider is nearly as fast as multiplying, so it gets every second row.
        takes_pairs = bool(divisions) and code.target.cpu.startswith("znver")

        def stored(row: Operand) -> Readers:
            shared = self.by_row.at(row).broadcasts() | by_outer.at(row).broadcasts()
            return shared | by_inner.at((row, self.width)).vectors(self.copies)

        with code.loop(0, rows, 2 if takes_pairs else 1, self.zeros) as loop:
            loop.carried = self.grown(loop.carried, known, stored(loop.index), divisions)
            if takes_pairs:
                second = code.offset(loop.index, 1)
                is_real = code.let(f"icmp slt i64 {second}, {rows}")
                pairs = zip(self.grown(loop.carried, known, stored(second)), loop.carried, strict=True)
                loop.carried = [code.let(f"select i1 {is_real}, T {new}, T {old}") for new, old in pairs]
        return loop.carried

    def _doubles(self, address: str) -> str:
        return self.code.let(f"load D, ptr {address}, align 8")

    def _add_vectors(self, vectors: list[str], address: str) -> None:
        code = self.code
        for copy, vector in enumerate(vectors):
            place = code.at(address, "D", copy)
            code.do(f"store D {code.let(f'fadd D {self._doubles(place)}, {vector}')}, ptr {place}, align 8")
