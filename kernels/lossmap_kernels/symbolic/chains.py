"""The terms of a sum, and the factors of a product."""

from lossmap_kernels.symbolic.graph import ONE, Node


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
