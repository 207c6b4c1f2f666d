"""The operators that have a kink: where it lies, what is on either side of it, and rounding it off."""

from collections.abc import Callable
from typing import NamedTuple

from lossmap_kernels.symbolic.graph import ZERO, Node, apply, rewrite, walk


class Kink(NamedTuple):
    test: Node
    """It lies where this is zero."""
    above: Node
    below: Node
    bend: float
    """The value is the mean of the two sides, and so many times the size of the test."""


KINKS: dict[str, Callable[..., Kink]] = {
    "abs": lambda u: Kink(u, u, -u, 1),
    "relu": lambda u: Kink(u, u, ZERO, 0.5),
    "max": lambda u, v: Kink(u - v, u, v, 0.5),
    "min": lambda u, v: Kink(u - v, v, u, -0.5),
}


def kink_at(node: Node, moving: int = -1) -> Kink | None:
    """If it is one, and some parameters in a mask move it."""
    return KINKS[node.op](*node.args) if node.op in KINKS and node.parameters & moving else None


def tests_of(root: Node, moving: int = -1) -> tuple[Node, ...]:
    return tuple(kink.test for node in walk([root]) if (kink := kink_at(node, moving)))


def soft_size(value: Node, width: Node) -> Node:
    return apply("sqrt", value * value + width * width)


def rounded_off(root: Node, width: Node) -> Node:
    def rule(node: Node) -> Node:
        if (kink := kink_at(node)) is None:
            return node
        mean = ZERO if node.op == "abs" else 0.5 * (kink.above + kink.below)
        return mean + kink.bend * soft_size(kink.test, width)

    return rewrite([root], rule)[0]
