"""A program's nodes as lines of CUDA C."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import isfinite

import numpy as np

from lossmap_kernels.backends.program import INNER, OUTER, ROW, Program
from lossmap_kernels.symbolic.graph import Node, walk
from lossmap_kernels.symbolic.operators import OPERATORS


@dataclass(frozen=True)
class Spot:
    """Where a value is wanted, in C: the row, and the points counted from the block's first, i and j."""

    row: str = ""
    outer: str = ""
    inner: str = ""


Known = dict[tuple[Node, Spot], str]
Lookup = Callable[[Node, Spot], str | None]
"""Where a node lies in shared memory, if it does."""


class Writer:
    def __init__(self, program: Program) -> None:
        self.program, self._names = program, count()
        self.lines: list[str] = []

    def _key(self, node: Node, spot: Spot) -> tuple[Node, Spot]:
        level = self.program.level(node)
        parts = (spot.row, ROW), (spot.outer, OUTER), (spot.inner, INNER)
        return node, Spot(*(at if level & bit else "" for at, bit in parts))

    def values(self, roots: list[Node], spot: Spot, known: Known, stored: Lookup | None = None) -> list[str]:
        """Emit what is not yet known of the roots. Returns their names."""

        def is_computed(node: Node) -> bool:
            return self._key(node, spot) not in known and not (stored and stored(node, spot))

        for node in walk(roots, is_computed):
            if (key := self._key(node, spot)) not in known:
                text = (stored and stored(node, spot)) or self._expression(node, spot, known)
                known[key] = f"v{next(self._names)}"
                self.lines.append(f"const real {known[key]} = {text};")
        return [known[self._key(root, spot)] for root in roots]

    def _expression(self, node: Node, spot: Spot, known: Known) -> str:
        program = self.program
        if node.op == "constant":
            bits = np.float64(node.value).view(np.int64)
            return repr(node.value) if isfinite(node.value) else f"__longlong_as_double({bits}LL)"
        if node.op == "column":
            return f"column{node.value}[{spot.row}]"
        if node.op == "parameter" and not program.level(node):
            return f"scalars[{node.value}]"
        if node.op == "parameter":  # Threads past the last point repeat it, and store nothing.
            role, line = program.role(node)
            point = f"i + {spot.outer}" if role == "outer" else f"j + {spot.inner}"
            return f"{role}[{line} * {role}s + min({point}, {role}s - 1)]"
        args = [known[self._key(arg, spot)] for arg in node.args]
        if node.op == "mul" and node in program.exact:  # The intrinsic is never fused into an addition.
            return f"__{'d' if program.dtype == 'float64' else 'f'}mul_rn({args[0]}, {args[1]})"
        return OPERATORS[node.op].cuda.format(*args)

    def hoist(self, roots: list[Node], spot: Spot, known: Known, stored: Lookup | None = None) -> None:
        """Emit all that the roots need which does not depend on the row."""
        nodes = walk(roots, lambda node: node.has_rows and not (stored and stored(node, spot)))
        self.values([node for node in nodes if not node.has_rows], spot, known)

    def run(self, loop: str, spots: list[Spot], known: Known, stored: Lookup | None = None) -> None:
        """A loop over a run of rows in the kernel's precision, whose sums then join the float64 totals."""
        parts, known = self.program.parts, dict(known)
        self.lines += [f"real run[{len(spots)}][{len(parts)}] = {{}};", loop]
        for p, spot in enumerate(spots):
            for k, value in enumerate(self.values([part for part, _ in parts], spot, known, stored)):
                self.lines.append(f"run[{p}][{k}] += {value}{f' + run[{p}][{k}] * {value}' * parts[k][1]};")
        self.lines.append("}")
        for p in range(len(spots)):
            term = -1
            for k, (_, is_factor) in enumerate(parts):
                term += not is_factor
                self.lines.append(f"total[{p}][{term}] += {'log1p' * is_factor}(run[{p}][{k}]);")
