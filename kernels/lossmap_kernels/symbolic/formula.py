"""A formula as it was parsed, and its graph once its names are bound."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import pi

import numpy as np

from lossmap_kernels.errors import LimitError
from lossmap_kernels.symbolic.graph import ONE, Node, apply, constant, parameter, rewrite, walk
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS
from lossmap_kernels.symbolic.parser import EULER, Parser
from lossmap_kernels.symbolic.syntax import check_order, split_target
from lossmap_kernels.symbolic.tokens import Token, is_plain_name, tokenise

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
    indexed: tuple[tuple[str, ...], ...]
    """Each name such as `top[group]`, with its two parts."""
    tests: tuple[tuple[str, ...], ...]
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
    target, tokens = split_target(list(tokenise(text, known)))
    check_order(tokens, max_depth)
    parsed = Parser(tokens, max_depth)
    eulers = _eulers(parsed, known)
    names: dict[str, int] = {}
    places: dict[str, int] = {}

    def named(node: Node) -> Node:
        if node.op != "column":
            return node
        if (word := parsed.words[node.value]).kind == "text":
            remedy = 'Compare it with a column alone, as in a*(site == "north"). Names go in backticks.'
            raise word.error(f"the text {word.text[:40]} is not arithmetic", remedy)
        if word in eulers:
            return EULER
        places.setdefault(word.meaning, word.start + 1)
        return parameter(names.setdefault(word.meaning, len(names)))

    def with_parts(kind: str) -> tuple[tuple[str, ...], ...]:
        return tuple(dict.fromkeys((word.meaning, *word.parts) for word in parsed.words if word.kind == kind))

    graph = rewrite([parsed.graph], named)[0]
    cuts = [tokens[0].start if target else 0, *sorted(word.start for word in eulers), len(text)]
    return Formula(
        graph=graph,
        names=tuple(names),
        places=tuple(places.values()),
        quoted=frozenset(word.meaning for word in parsed.words if word.kind == "quoted"),
        target=target,
        text=text[cuts[0] :],
        explicit="np.".join(text[start:end] for start, end in pairwise(cuts)),
        indexed=with_parts("indexed"),
        tests=with_parts("test"),
    )


def _eulers(parsed: Parser, known: frozenset[str]) -> set[Token]:
    """Each `e` that is Euler's number: the base of a power, where no column or parameter is called so.

    But e to a plain number gives way to any other `e`, as in the ellipse a*(1 - e^2)/(1 + e*cos(t)).
    """
    letters = {word for word in parsed.words if word.text == "e"}
    if not letters or "e" in known:
        return set()
    powers = (node.args for node in walk([parsed.graph]) if node.op == "pow")
    exponents = {parsed.words[base.value]: exponent for base, exponent in powers if base.op == "column"}
    bases = letters & exponents.keys()
    may_be_a_column = "E" in known and all(word.meaning != "E" for word in parsed.words)
    if bases != letters or may_be_a_column:
        named = ("column", *FUNCTIONS)
        return {base for base in bases if any(node.op in named for node in walk([exponents[base]]))}
    return bases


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
