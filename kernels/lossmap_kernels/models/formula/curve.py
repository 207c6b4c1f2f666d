"""A formula's prediction together with its rows, for reading it at a few points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lossmap_kernels.arrays import Array
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node


@dataclass(frozen=True)
class Curve:
    model: Node
    columns: Sequence[Array]
    """The target first."""
    fixed: Array
    order: Callable[[int], Array]
    """The rows, sorted by a column."""

    def ascending(self, column: int) -> Array:
        return self.columns[column][self.order(column)]

    def at(self, nodes: Sequence[Node], points: Array, rows: Array | slice = slice(None)) -> list[Array]:
        return evaluate(nodes, [column[rows] for column in self.columns], [*points, *self.fixed])
