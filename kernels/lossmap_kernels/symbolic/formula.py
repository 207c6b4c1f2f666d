"""A formula as it was parsed, and its graph once its names are bound."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import pi

import numpy as np

from lossmap_kernels.errors import LimitError
from lossmap_kernels.symbolic.graph import ONE, Node, apply, constant, rewrite
from lossmap_kernels.symbolic.operators import OPERATORS
from lossmap_kernels.symbolic.parser import EULER, Parser
from lossmap_kernels.symbolic.tokens import is_plain_name

CONSTANTS = {"pi": constant(pi), "π": constant(pi)}
"""What these names mean where they are neither a column nor a parameter."""


@dataclass(frozen=True)
class Formula:
    """A parsed formula, whose k-th distinct name stands in the graph as parameter k until it is bound."""

    graph: Node
    names: tuple[str, ...]
    places: tuple[int, ...]
    """The column of the text, from 1, where each name first stands."""
    quoted: frozenset[str]
    """The names that were written in backticks."""
    target: str | None
    """The name before `~` or `=`."""
    text: str
    """What follows the target, as it was written."""
    explicit: str
    """The same with `np.e` for Euler's number, which no column or parameter called `e` can then replace."""
    indexed: tuple[tuple[str, str, str], ...] = ()
    """Each name such as `top[group]`, with its two parts."""
    tests: tuple[tuple[str, str, str], ...] = ()
    """Each comparison such as `site == "north"`, which counts as a name, with its column and its text."""

    def bind(self, leaves: Sequence[Node]) -> Node:
        """The graph with a leaf in place of each name."""
        return rewrite([self.graph], lambda n: leaves[n.value] if n.op == "parameter" else _tidy(n))[0]


def spell(name: str) -> str:
    """A name as a formula must write it."""
    return name if is_plain_name(name) else f"`{name}`"


def parse(text: str, max_length: int = 10_000, max_depth: int = 50, known: Iterable[str] = ()) -> Formula:
    """The `known` names, of columns and declared parameters, settle what `e^x` and `σ²` mean."""
    if len(text) > max_length:
        raise LimitError(
            f"model: the formula has {len(text):,} characters, over the limit of {max_length:,} "
            "(LOSSMAP_MAX_FORMULA_LENGTH). Shorten it."
        )
    telling = frozenset(name for name in known if name in ("e", "E") or not name.isascii())
    return _parse(text, max_depth, telling)


@lru_cache(maxsize=256)
def _parse(text: str, max_depth: int, known: frozenset[str]) -> Formula:
    parser = Parser(text, max_depth, known)
    indexed = {token.meaning: token.parts for token in parser.tokens if token.kind == "indexed"}
    return Formula(
        graph=parser.graph,
        names=tuple(parser.names),
        places=tuple(parser.places),
        quoted=frozenset(token.meaning for token in parser.tokens if token.kind == "quoted"),
        target=parser.target,
        text=parser.written(),
        explicit=parser.written(parser.eulers),
        indexed=tuple((name, stem, inside) for name, (stem, inside) in indexed.items()),
        tests=tuple(parser.tests.values()),
    )


def _tidy(node: Node) -> Node:
    """Fold constants, and recognise the spellings of the sigmoid, whose log-loss has an exact form."""
    function = OPERATORS[node.op].numpy if node.args else None
    if function is not None and all(arg.op == "constant" for arg in node.args):
        with np.errstate(all="ignore"):
            return constant(function(*(np.float64(arg.value) for arg in node.args)))
    if node.op == "pow" and node.args[0] is EULER:
        return apply("exp", node.args[1])
    if node.op == "pow" and node.args[1] is ONE:
        return node.args[0]
    if node.op == "pow" and node.args[1] is -ONE:
        node = apply("div", ONE, node.args[0])
    if node.op == "sub" and node.args[0] is ONE and node.args[1].op == "sigmoid":
        return apply("sigmoid", -node.args[1].args[0])
    if node.op == "div" and node.args[1].op == "add" and ONE in node.args[1].args:
        above, (first, second) = node.args[0], node.args[1].args
        power = second if first is ONE else first
        if power.op == "exp":
            z = power.args[0]
            return apply("sigmoid", z) if above is power else above * apply("sigmoid", -z)
    return node
