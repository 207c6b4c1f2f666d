"""Derivatives of a graph, and which parameters it is linear in."""

from collections.abc import Sequence
from functools import lru_cache

from lossmap_kernels.symbolic.graph import ONE, ZERO, Node, apply, mask, parameter, walk
from lossmap_kernels.symbolic.operators import OPERATORS

_SINGULAR = ("div", "log", "log2", "log10", "log1p", "lgamma")
_STEEP = ("sqrt", "arcsin", "arccos", "arctan2")


def derivative(root: Node, position: int) -> Node:
    """∂root/∂θ for the parameter at `position`."""
    bit, slopes = 1 << position, {parameter(position): ONE}
    for node in walk([root], lambda node: node.parameters & bit):
        if node.args and node.parameters & bit:
            slopes[node] = _chain(node, [slopes.get(arg, ZERO) for arg in node.args])
    return slopes.get(root, ZERO)


def _chain(node: Node, inner: list[Node]) -> Node:
    if node.op == "where":  # Select, never multiply by a mask: the other branch may be NaN.
        return ZERO if inner[1] is inner[2] is ZERO else apply("where", node.args[0], inner[1], inner[2])
    if node.op == "nan_to_zero":
        return inner[0] if inner[0] is ZERO else apply("nan_to_zero", inner[0])
    result = ZERO
    for outer, slope in zip(OPERATORS[node.op].slopes(node, *node.args), inner, strict=True):
        if slope.has_rows and _can_be_steep(node):
            result += apply("times", outer, slope)  # sqrt(a*x) does not move with a in a row where x = 0.
        else:
            result += outer * slope
    return result


def _can_be_steep(node: Node) -> bool:
    """Whether there is a point where its value is finite and its slope is not."""
    power = node.op == "pow" and not (node.args[1].op == "constant" and node.args[1].value >= 1)
    return power or node.op in _STEEP


@lru_cache(maxsize=256)
def jacobian(root: Node, positions: tuple[int, ...]) -> tuple[Node, ...]:
    """The derivatives by several parameters, for fitting.

    In a row where the value passes through infinity to a finite limit, as exp(-a/x) does at x = 0, the
    chain rule gives 0·∞. The value no longer moves there, so the derivative is taken as 0.
    """
    slopes = [derivative(root, position) for position in positions]
    singular = any(_can_blow_up(node) for node in walk([root]))
    return tuple(apply("nan_to_zero", s) if singular and s.has_rows else s for s in slopes)


def _can_blow_up(node: Node) -> bool:
    if _can_be_steep(node):
        return node.has_rows
    return node.op in _SINGULAR and node.args[-1].has_rows


@lru_cache(maxsize=1024)
def is_linear(root: Node, parameters: int) -> bool:
    """Whether the graph is affine in all the parameters of the mask at once, however it is spelt."""
    for node in walk([root], lambda node: node.parameters & parameters):
        moving = [bool(arg.parameters & parameters) for arg in node.args]
        if any(moving) and not (
            node.op in ("add", "sub", "neg")
            or (node.op == "mul" and not all(moving))
            or (node.op == "div" and not moving[1])
            or (node.op == "where" and not moving[0])
        ):
            return False
    return True


def linear_subset(root: Node, candidates: Sequence[int], given: Sequence[int] = ()) -> tuple[int, ...]:
    """As many candidates as the graph is jointly linear in along with `given`, preferring earlier ones."""
    if is_linear(root, mask([*given, *candidates])):
        return tuple(candidates)
    chosen: list[int] = []
    for candidate in candidates:
        if is_linear(root, mask([*given, *chosen, candidate])):
            chosen.append(candidate)
    return tuple(chosen)
