"""A program's nodes as LLVM instructions."""

import re
from collections.abc import Callable, Collection, Sequence

from lossmap_kernels.backends.cpu.assembly import Assembly
from lossmap_kernels.backends.cpu.functions import (
    IN_FLOAT32,
    INLINED,
    MAY_OVERSHOOT,
    log1p_of_fraction,
    quotient,
)
from lossmap_kernels.backends.cpu.vectors import Vectors
from lossmap_kernels.backends.program import Program, is_tail
from lossmap_kernels.symbolic.graph import Node, walk
from lossmap_kernels.symbolic.operators import OPERATORS

_MOST_INLINED = 2000
"""In a costlier program, written-out functions would take longer to compile than they save."""

Values = dict[Node, list[str]]
"""Each known node's vectors: one for each unrolled copy, or one that they share."""
Readers = dict[Node, Callable[[], list[str]]]
"""For each stored node, what loads its vectors."""


class Expressions:
    def __init__(self, program: Program, code: Assembly) -> None:
        self._program, self._code = program, code
        self._inlines = code.target.has_fma and sum(program.costs) < _MOST_INLINED
        self._masks: dict[str, str] = {}

    def slow_divisions(self) -> list[Node]:
        """Those of an innermost loop that would wait on the divider, if `quotient` can take them over."""
        program, code = self._program, self._code
        divisions = [node for node in program.at_level(program.full) if node.op == "div"]
        waits = len(divisions) * OPERATORS["div"].cost > 0.6 * program.costs[program.full]
        if waits and self._inlines and code.target.bits == 512 and code.bits == 64:
            return [node for node in divisions if node not in program.exact]
        return []

    def computed(
        self,
        roots: Sequence[Node],
        known: Values,
        stored: Readers | None = None,
        multiplied: Collection[Node] = (),
    ) -> Values:
        """What is known, with the roots and all that they need. `multiplied` are some `slow_divisions`."""
        values, stored = dict(known), stored or {}
        for node in walk(roots, lambda node: node not in known and node not in stored):
            if node in known or node in stored:
                values[node] = known.get(node) or stored[node]()
                continue
            copies = max(len(values[arg]) for arg in node.args)
            args = [Vectors(self._code, values[arg] * (copies // len(values[arg]))) for arg in node.args]
            values[node] = list((quotient(*args) if node in multiplied else self._applied(node, args)).names)
        return values

    def _applied(self, node: Node, args: list[Vectors]) -> Vectors:
        form, is_exact = OPERATORS[node.op].llvm, node in self._program.exact
        if self._inlines and is_tail(node):
            return log1p_of_fraction(*args)
        if node.op in IN_FLOAT32 and self._inlines and self._code.bits == 32 and not is_exact:
            return IN_FLOAT32[node.op](*args)
        if node.op in INLINED and self._inlines and not (is_exact and node.op in MAY_OVERSHOOT):
            return INLINED[node.op](*args)
        if form.startswith("@"):
            return args[0].library(form[1:], *args[1:])
        form = form.replace("FUSE", "" if is_exact else "contract")
        operands = zip(*(arg.names for arg in args), strict=True)
        return Vectors(self._code, [self._instructions(form.format(*names)) for names in operands])

    def _instructions(self, text: str) -> str:
        """Write an operator's LLVM form, and return its last result."""
        code, results = self._code, list[str]()
        for instruction in text.split(";"):
            line = re.sub(r"\$(\d)", lambda n: results[int(n[1])], instruction).strip()
            results.append(self._masks.get(line) or code.let(line.replace("ONES", code.constant(1))))
            if "ONES" in line:  # No optimiser runs, so `where` is handed a comparison's own mask.
                self._masks[f"fcmp une T {results[-1]}, zeroinitializer"] = line.split()[2].rstrip(",")
        return results[-1]
