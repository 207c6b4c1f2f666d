"""The terms of a sum, and the factors of a product."""

from collections.abc import Callable

from lossmap_kernels.symbolic.graph import ONE, Node

Link = tuple[Node, bool]
"""A term or factor, and whether it is subtracted or divided by."""


def links_of(last: Node, is_inside: Callable[[Node], bool]) -> list[Link]:
    """Of a chain of sums and differences, or of products and quotients, from left to right."""
    links, stack = [], [(last, False)]
    while stack:
        node, inverted = stack.pop()
        if node is last or is_inside(node):
            stack += [(node.args[1], inverted != (node.op in ("sub", "div"))), (node.args[0], inverted)]
        else:
            links.append((node, inverted))
    return links


def _is_sum(node: Node) -> bool:
    return node.op in ("add", "sub")


def terms(root: Node) -> list[Node]:
    """What a chain of sums and differences adds up, each with its sign."""
    return (
        [-node if negated else node for node, negated in links_of(root, _is_sum)] if _is_sum(root) else [root]
    )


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
