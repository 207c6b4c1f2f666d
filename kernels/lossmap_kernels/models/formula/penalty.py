"""Reading a penalty's graph: its squares, its kinks at zero, and the rest."""

from collections.abc import Iterator

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.general import without_data
from lossmap_kernels.objective.penalty_terms import Penalty
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.calculus import derivative, is_linear
from lossmap_kernels.symbolic.chains import factors, terms
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node, total


def read_penalty(graph: Node, reference: Array) -> Penalty:
    """Fixed parameters stand in the graph as constants."""
    zero = np.zeros(len(reference))
    lines, l1, rest, parts = [], zero.copy(), [], list(_weighted_terms(graph))
    squares = sum(weight > 0 and _root(part) is not None for weight, part in parts)
    for weight, part in parts:
        if weight > 0 and (root := _root(part)) and is_linear(root, root.parameters):
            line, read = np.zeros(len(zero) + 1), leaves([root], "parameter")
            line[[*read, -1]] = evaluate([*(derivative(root, k) for k in read), root], (), zero)
            lines.append(np.sqrt(weight) * line)
        elif weight > 0 and part.op == "abs" and part.args[0].op == "parameter":
            l1[part.args[0].value] += weight
        elif weight:
            rest.append(weight * part)
    table = np.reshape(lines, (-1, len(zero) + 1))
    others = without_data(total(rest), reference, np.empty(0)) if rest else None
    return Penalty(table[:, :-1], table[:, -1], l1, others, tuple(leaves(rest, "parameter")), squares)


def _weighted_terms(graph: Node, weight: float = 1) -> Iterator[tuple[float, Node]]:
    """With constant factors multiplied out, as in 0.1*(a^2 + b^2)."""
    for term in terms(graph):
        moving = [(node, power) for node, power in factors(term) if node.parameters]
        constants = [
            evaluate([node], (), ())[0] ** power for node, power in factors(term) if not node.parameters
        ]
        factor = weight * float(np.prod(constants))
        match moving:
            case [(inner, 1)] if inner.op in ("add", "sub"):
                yield from _weighted_terms(inner, factor)
            case [(inner, 1)]:
                yield factor, inner
            case [(first, 1), (second, 1)] if first is second:
                yield factor, first**2
            case _:
                yield weight, term


def _root(square: Node) -> Node | None:
    is_square = square.op == "pow" and square.args[1].op == "constant" and square.args[1].value == 2
    return square.args[0] if is_square else None
