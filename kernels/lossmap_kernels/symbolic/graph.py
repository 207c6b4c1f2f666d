"""The expression graph: immutable nodes, of which equal ones are the same object."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any
from weakref import WeakValueDictionary

from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.threads import check_cancelled


class Node:
    """An operator applied to other nodes, or a leaf: a `constant`, or a `column` or `parameter` by position.

    Python's arithmetic operators build nodes and drop zeros and ones on the way, which suits derivatives.
    `apply` builds exactly what it is told, so a user's `0*log(a)` stays NaN where it is NaN.
    """

    __slots__ = ("__weakref__", "args", "has_rows", "op", "parameters", "value")
    op: str
    args: tuple[Node, ...]
    value: Any
    has_rows: bool
    parameters: int
    """Bit k is set where the node depends on parameter k."""

    def __add__(self, other: Node | float) -> Node:
        other = as_node(other)
        return other if self is ZERO else self if other is ZERO else apply("add", self, other)

    def __sub__(self, other: Node | float) -> Node:
        other = as_node(other)
        return -other if self is ZERO else self if other is ZERO else apply("sub", self, other)

    def __mul__(self, other: Node | float) -> Node:
        other = as_node(other)
        for factor, rest in ((self, other), (other, self)):
            if factor.op == "constant" and factor.value in (0, 1, -1):
                return ZERO if factor.value == 0 else rest if factor.value == 1 else -rest
        return apply("mul", self, other)

    def __truediv__(self, other: Node | float) -> Node:
        other = as_node(other)
        return self if self is ZERO or other is ONE else apply("div", self, other)

    def __pow__(self, other: Node | float) -> Node:
        other = as_node(other)
        return ONE if other is ZERO else self if other is ONE else apply("pow", self, other)

    def __neg__(self) -> Node:
        if self.op == "constant":
            return constant(0.0 - self.value)
        return self.args[0] if self.op == "neg" else apply("neg", self)

    def __radd__(self, other: float) -> Node:
        return constant(other) + self

    def __rsub__(self, other: float) -> Node:
        return constant(other) - self

    def __rmul__(self, other: float) -> Node:
        return constant(other) * self

    def __rtruediv__(self, other: float) -> Node:
        return constant(other) / self

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, since pickle would recurse as deep as a long sum is long.
        places = {node: place for place, node in enumerate(walk([self]))}
        return _restore, ([(node.op, [places[arg] for arg in node.args], node.value) for node in places],)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args)) or self.value})"


_nodes: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_lock = fork_safe_lock()


def _intern(op: str, args: tuple[Node, ...], value: Any = None) -> Node:
    check_cancelled()  # All long work on graphs makes nodes or walks them.
    key = (op, *map(id, args)) if args else (op, repr(value))
    with _lock:
        node = _nodes.get(key)
        if node is None:
            node = _nodes[key] = Node()
            node.op, node.args, node.value = op, args, value
            node.has_rows = op == "column" or any(arg.has_rows for arg in args)
            node.parameters = (
                1 << value if op == "parameter" else reduce(or_, (a.parameters for a in args), 0)
            )
        return node


def _restore(flat: list[tuple[str, list[int], Any]]) -> Node:
    nodes: list[Node] = []
    for op, places, value in flat:
        nodes.append(_intern(op, tuple(nodes[place] for place in places), value))
    return nodes[-1]


def constant(value: float) -> Node:
    return _intern("constant", (), float(value))


def column(position: int) -> Node:
    return _intern("column", (), position)


def parameter(position: int) -> Node:
    return _intern("parameter", (), position)


def as_node(value: Node | float) -> Node:
    return value if isinstance(value, Node) else constant(value)


def apply(op: str, *args: Node | float) -> Node:
    return _intern(op, tuple(map(as_node, args)))


ZERO, ONE = constant(0), constant(1)


def mask(positions: Iterable[int]) -> int:
    """A set of parameters in the form of `Node.parameters`."""
    return sum(1 << position for position in set(positions))


def walk(roots: Iterable[Node], enter: Callable[[Node], object] | None = None) -> list[Node]:
    """Every node under the roots once, arguments first. Nodes that `enter` rejects are not opened."""
    check_cancelled()
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, opened = stack.pop()
        if node in done:
            continue
        if opened or not node.args or (enter is not None and not enter(node)):
            done[node] = None
        else:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(done)


def rewrite(roots: Sequence[Node], rule: Callable[[Node], Node]) -> tuple[Node, ...]:
    """Rebuild the roots from the leaves up, passing each rebuilt node through `rule`."""
    new: dict[Node, Node] = {}
    for node in walk(roots):
        new[node] = rule(apply(node.op, *(new[arg] for arg in node.args)) if node.args else node)
    return tuple(new[root] for root in roots)


def total(terms: Sequence[Node]) -> Node:
    """A sum as a balanced tree, which stays shallow over a thousand features."""
    half = len(terms) // 2
    return total(terms[:half]) + total(terms[half:]) if half else terms[0]


def whole_power(base: Node, exponent: int) -> Node:
    """As products, by repeated squaring."""
    if exponent < 2:
        return base if exponent else ONE
    root = whole_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root
