"""Taking a graph apart: its sums and products, and how it depends on a column."""

from collections.abc import Sequence

from lossmap_kernels.symbolic.calculus import derivative, is_linear
from lossmap_kernels.symbolic.graph import ONE, Node, parameter, rewrite, walk


def terms(root: Node) -> list[Node]:
    """What a chain of sums and differences adds up, each with its sign."""
    found, stack = [], [(root, False)]
    while stack:
        node, negated = stack.pop()
        if node.op in ("add", "sub"):
            stack += [(node.args[1], negated != (node.op == "sub")), (node.args[0], negated)]
        else:
            found.append(-node if negated else node)
    return found


def factors(root: Node) -> list[tuple[Node, int]]:
    """What a chain of products and quotients multiplies, each with the power 1 or −1."""
    found, stack = [], [(root, 1)]
    while stack:
        node, power = stack.pop()
        if node.op in ("mul", "div", "neg"):
            stack += zip(node.args, (power, -power if node.op == "div" else power), strict=False)
            found += [(-ONE, 1)] * (node.op == "neg")
        else:
            found.append((node, power))
    return found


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
    nodes = walk([root], lambda node: node is not closed and node.op in ("add", "sub", "mul", "div", "neg"))
    kinks = (node for node in nodes if node.op in ("abs", "relu", "min", "max"))
    return any(node.parameters and node is not closed for node in kinks)
