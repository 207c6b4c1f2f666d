"""Taking a graph apart: its leaves, its kinks, and how it depends on a column."""

from collections.abc import Sequence

from lossmap_kernels.symbolic.calculus import derivative, is_linear
from lossmap_kernels.symbolic.graph import Node, parameter, rewrite, walk
from lossmap_kernels.symbolic.kinks import KINKS

BREAKS = (*KINKS, "sign", "floor", "lt", "le", "gt", "ge", "eq", "ne")
WAVES = ("sin", "cos", "tan")
_ARITHMETIC = ("add", "sub", "mul", "div", "neg")
_MONOTONE = (*_ARITHMETIC, "gt", "exp", "log", "log2", "log10", "sqrt", "tanh", "sigmoid")


def leaves(roots: Sequence[Node], op: str) -> list[int]:
    """The positions of the columns or of the parameters, in the order that they are written."""
    return [node.value for node in walk(roots) if node.op == op]


def slope_in_column(root: Node) -> tuple[int, Node] | None:
    """For a graph that is a straight line in one column: that column, and the slope."""
    columns, spare = leaves([root], "column"), root.parameters.bit_length()
    if len(columns) != 1:
        return None
    line = rewrite([root], lambda node: parameter(spare) if node.op == "column" else node)[0]
    return (columns[0], derivative(line, spare)) if is_linear(line, 1 << spare) else None


def has_bare_kink(root: Node, closed: Node | None = None) -> bool:
    """Whether a kink in the parameters reaches the value through arithmetic alone. `closed` is not opened."""
    nodes = walk([root], lambda node: node is not closed and node.op in _ARITHMETIC)
    kinks = (node for node in nodes if node.op in KINKS)
    return any(node.parameters and node is not closed for node in kinks)


def moves_any(root: Node, ops: Sequence[str]) -> bool:
    """Whether one of these operators is applied to something that has both rows and parameters."""
    return any(node.op in ops and node.has_rows and node.parameters for node in walk([root]))


def monotone_column(root: Node) -> int | None:
    """The one column that it reads, if it only rises or only falls with that, even as floats round."""
    while root.op in _MONOTONE:
        inner = [place for place, arg in enumerate(root.args) if arg.has_rows]
        if len(inner) != 1 or (root.op, inner) == ("div", [1]):
            return None
        root = root.args[inner[0]]
    return root.value if root.op == "column" else None
