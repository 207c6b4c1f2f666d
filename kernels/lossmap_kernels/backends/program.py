"""What a back end compiles: some sums, with each node assigned to the outermost loop that can compute it."""

from dataclasses import dataclass
from functools import lru_cache

from lossmap_kernels.symbolic.graph import Node, mask, walk
from lossmap_kernels.symbolic.lowering import exact_nodes, expand, hoist_powers, regroup
from lossmap_kernels.symbolic.operators import OPERATORS
from lossmap_kernels.threads import once

ROW, OUTER, INNER = 1, 2, 4

RUN = 64
"""The most rows that a lane adds up before its sum moves to float64. Also, 2⁶⁴ fits in a float32."""


@dataclass(frozen=True, eq=False)
class Program:
    """Sums over the rows, at every pairing of an outer with an inner point. Build one with `program`.

    It holds no data, grid or fixed value, so one compiled kernel serves them all.
    """

    written: tuple[Node, ...]
    outer: tuple[int, ...] = ()
    inner: tuple[int, ...] = ()
    """The parameters that the outer and the inner points set. The others are scalars."""
    tall: bool = False
    """Whether lanes run along the rows and not along the inner points."""
    dtype: str = "float64"

    def level(self, node: Node) -> int:
        """The loops that a node varies in."""
        outer, inner = self._masks
        moves = node.parameters
        return ROW * node.has_rows | OUTER * bool(moves & outer) | INNER * bool(moves & inner)

    @once
    def _masks(self) -> tuple[int, int]:
        return mask(self.outer), mask(self.inner)

    @property
    def full(self) -> int:
        """The level of the innermost loop."""
        return ROW | INNER | OUTER * bool(self.outer)

    @once
    def sums(self) -> tuple[Node, ...]:
        return regroup(hoist_powers(expand(self.written), self.level), self.level)

    @once
    def parts(self) -> list[tuple[Node, bool]]:
        """What a compiled kernel accumulates, and whether each is a *factor* of the sum before it.

        Log-loss is u + log1p(e) with e in (0, 1]. Over a run of rows Σ log1p(e) is log1p(q), where
        q ← q + e + q·e, so the kernel accumulates u and the factor e, and takes one logarithm a run.
        """
        parts = []
        for term in self.sums:
            if term.op == "add" and is_tail(term.args[1]) and self.level(term.args[1]) == self.full:
                parts += [(term.args[0], False), (term.args[1].args[0], True)]
            else:
                parts.append((term, False))
        return parts

    @once
    def nodes(self) -> list[Node]:
        return walk(part for part, _ in self.parts)

    @once
    def exact(self) -> frozenset[Node]:
        return exact_nodes(self.sums)

    @once
    def columns(self) -> list[int]:
        return [node.value for node in self.nodes if node.op == "column"]

    def role(self, parameter: Node) -> tuple[str, int]:
        """Which points set a parameter that is no scalar, and by which of their lines."""
        role = "outer" if parameter.value in self.outer else "inner"
        return role, getattr(self, role).index(parameter.value)

    def at_level(self, *levels: int) -> list[Node]:
        return [node for node in self.nodes if self.level(node) in levels]

    def table(self, level: int) -> list[Node]:
        """The nodes of a level that loops further in read, and that must therefore be stored."""
        wanted = {arg for node in self.nodes if self.level(node) != level for arg in node.args}
        wanted.update(part for part, _ in self.parts)
        return [n for n in self.nodes if self.level(n) == level != self.full and n in wanted]

    @once
    def costs(self) -> list[float]:
        """The vector instructions at each level."""
        costs = [0.0] * 8
        for node in self.nodes:
            costs[self.level(node)] += OPERATORS[node.op].cost if node.args else 0
        costs[self.full] += len(self.sums)
        return costs

    def work(self, rows: int, outer: int, inner: int) -> float:
        """Instructions times lanes, for a block of rows and points."""
        by_level = self.costs
        of_point = [
            by_level[level] + rows * by_level[level | ROW] for level in (0, OUTER, INNER, OUTER | INNER)
        ]
        return of_point[0] + outer * of_point[1] + inner * (of_point[2] + outer * of_point[3])


def is_tail(node: Node) -> bool:
    """Whether a node is log1p(exp(−|z|))."""
    for op in ("log1p", "exp", "neg", "abs"):
        if node.op != op:
            return False
        node = node.args[0]
    return True


program = lru_cache(maxsize=512)(Program)
