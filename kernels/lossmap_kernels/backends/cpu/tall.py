"""A *tall* CPU kernel, whose lanes lie along the rows."""

from collections.abc import Sequence
from functools import partial, reduce

from lossmap_kernels.backends.cpu.expressions import Readers, Values
from lossmap_kernels.backends.cpu.nest import Nest
from lossmap_kernels.backends.cpu.scratch import Stash
from lossmap_kernels.backends.program import INNER, OUTER, ROW, RUN

_INNER_BLOCK = 32
"""How many inner points' values are stored at once."""
_MOST_VECTORS = 128
"""Of a block's rows, so that those values stay in the cache."""


class Tall(Nest):
    @property
    def block(self) -> int:
        return min(self.width * RUN, _MOST_VECTORS * self.code.lanes)

    def visit_points(self, known: Values, rows: str) -> None:
        code = self.code
        by_outer = self.stash(ROW | OUTER, self.block)
        by_inner = self.stash(ROW | INNER, _INNER_BLOCK * self.block)
        with code.loop(0, "%inners", _INNER_BLOCK) as group:
            inners = code.left(group.index, "%inners", _INNER_BLOCK)
            self.store_along_rows(by_inner, known, rows, INNER, group.index, inners)
            with code.loop(0, self.outers) as i:
                known = self.at_point(known, OUTER, i.index)
                self.store_along_rows(by_outer, known, rows, OUTER, i.index, 1)
                with code.loop(0, inners) as j:
                    inner = code.offset(group.index, j.index)
                    known = self.at_point(known, INNER, inner, OUTER | INNER)
                    stashes = self.by_row, by_outer, by_inner.at((j.index, self.block))
                    for number, vectors in enumerate(self.sums(self._totals(known, rows, stashes))):
                        self._add_lanes(vectors, self.address(number, i.index, inner))

    def _totals(self, known: Values, rows: str, stashes: Sequence[Stash]) -> list[str]:
        """The innermost loop. The last rows go first, so that only one turn has idle lanes to clear."""
        code, divisions = self.code, self.expressions.slow_divisions()
        last = code.let(f"and i64 {code.offset(rows, -1)}, {-self.width}")
        with code.loop(0, rows, self.width, self.zeros) as loop:
            row = code.let(f"sub i64 {last}, {loop.index}")
            stored: Readers = {}
            for stash in stashes:
                stored |= stash.at(row).vectors(self.copies)
            totals = self.grown(loop.carried, known, stored, divisions)
            is_first = code.let(f"icmp eq i64 {loop.index}, 0")
            loop.carried = code.unless(is_first, totals, partial(self._cleared, totals, last, rows))
        return loop.carried

    def _cleared(self, totals: Sequence[str], first: str, rows: str) -> list[str]:
        code = self.code
        is_real = [code.below(code.offset(first, copy * code.lanes), rows) for copy in range(self.copies)]
        return [
            code.let(f"select B {is_real[place % self.copies]}, T {total}, T zeroinitializer")
            for place, total in enumerate(totals)
        ]

    def _add_lanes(self, vectors: list[str], address: str) -> None:
        code = self.code
        lanes = reduce(lambda a, b: code.let(f"fadd D {a}, {b}"), vectors)
        before = code.let(f"load double, ptr {address}")
        reduction = f"llvm.vector.reduce.fadd.v{code.lanes}f64(double {before}, D {lanes})"
        code.do(f"store double {code.let(f'call reassoc double @{reduction}')}, ptr {address}")
