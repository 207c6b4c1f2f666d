"""Parsing a formula into a graph. Python's parser reads it; nothing in it is ever run."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise
from math import isfinite, pi

import numpy as np

from lossmap_kernels.errors import InputError, LimitError, did_you_mean
from lossmap_kernels.symbolic.graph import ONE, Node, apply, constant, parameter, rewrite
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS

CONSTANTS = {"pi": constant(pi)}

_TOKEN = re.compile(
    r"(?P<space>\s+)|`(?P<quoted>[^`]+)`|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|(?P<symbol>\*\*|[<>=!]=|[-+*/^(),<>−×·])|(?P<other>.)"
)
_SPELLINGS = {"^": "**", "−": "-", "×": "*", "·": "*"}  # As XOR, ^ would bind more loosely than +.
_OPS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_OTHER_NAMES = {"ln": "log", "atan": "arctan", "minimum": "min", "maximum": "max", "pow": "**"}


@dataclass(frozen=True)
class Formula:
    """A parsed formula, whose k-th distinct name stands in the graph as parameter k until it is bound."""

    graph: Node
    names: tuple[str, ...]
    places: tuple[int, ...]
    """The column of the text, from 1, where each name first stands."""

    def bind(self, leaves: Sequence[Node]) -> Node:
        """The graph with a leaf in place of each name."""
        return rewrite([self.graph], lambda n: leaves[n.value] if n.op == "parameter" else _tidy(n))[0]


def spell(name: str) -> str:
    """A name as a formula must write it."""
    token = _TOKEN.fullmatch(name)
    return name if token and token["name"] else f"`{name}`"


@lru_cache(maxsize=256)
def parse(text: str, max_length: int = 10_000, max_depth: int = 50) -> Formula:
    if len(text) > max_length:
        raise LimitError(
            f"model: the formula has {len(text):,} characters, over the limit of {max_length:,} "
            "(LOSSMAP_MAX_FORMULA_LENGTH). Shorten it."
        )
    return _Parser(text, max_depth).formula()


def _calls(tokens: Sequence[re.Match[str]]) -> set[re.Match[str]]:
    """The names that an opening bracket follows."""
    solid = [token for token in tokens if not token["space"]]
    return {token for token, after in pairwise(solid) if token["name"] and after[0] == "("}


class _Parser:
    """Gives Python's parser one placeholder or symbol a line, so that a line number identifies a token.

    Placeholders keep `lambda`, `µ` (which Python would turn into `μ`) and backticked names intact.
    """

    def __init__(self, text: str, max_depth: int) -> None:
        self.max_depth = max_depth
        self.tokens = [token for token in _TOKEN.finditer(text) if not token["space"]]
        self.names: dict[str, int] = {}
        self.places: list[int] = []

    def formula(self) -> Formula:
        if not self.tokens:
            raise InputError("model: the formula is empty. Write one such as 'a + b*x'.")
        self._check_tokens()
        lines = [_SPELLINGS.get(token[0], token[0]) if token["symbol"] else "_" for token in self.tokens]
        try:
            tree = ast.parse("(" + "\n".join(lines) + ")", mode="eval")
        except SyntaxError as error:
            token = self.tokens[min(error.lineno or 1, len(self.tokens)) - 1]
            raise self._error(token, f"the formula is incomplete or misplaces {token[0]!r}") from None
        except (RecursionError, MemoryError):  # How Python's parser says that it is too deep.
            raise self._too_deep() from None
        graph = self._node(tree.body, 0)
        return Formula(graph, tuple(self.names), tuple(self.places))

    def _check_tokens(self) -> None:
        opened, calls = [], _calls(self.tokens)
        for before, token in zip([None, *self.tokens], self.tokens, strict=False):
            if token["other"]:
                hints = {"=": "Write only the right-hand side.", ".": "Write exp(x), not np.exp(x)."}
                hint = hints.get(token[0], "Put backticks around a name with other characters.")
                raise self._error(token, f"{token[0]!r} is not arithmetic", hint)
            ended = before is not None and before not in calls and before["symbol"] in (None, ")")
            if ended and token["symbol"] in (None, "("):
                hint = "Write products with *, and put backticks around a name with spaces."
                raise self._error(token, f"an operator is missing before {token[0]!r}", hint)
            if token[0] == "(":
                opened.append(token)
                if len(opened) > self.max_depth:
                    raise self._too_deep()
            elif token[0] == ")" and not (opened and opened.pop()):
                raise self._error(token, "a bracket closes that was never opened")
        if opened:
            raise self._error(opened[-1], "a bracket is never closed")

    def _node(self, tree: ast.expr, depth: int) -> Node:
        if depth > self.max_depth:
            raise self._too_deep()
        token = self.tokens[tree.lineno - 1]
        match tree:
            case ast.Name():
                return self._leaf(token)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                inside = self._node(operand, depth + 1)
                return -inside if isinstance(sign, ast.USub) else inside
            case ast.BinOp():
                chain = []  # A long sum leans left, and is no deeper for its length.
                while isinstance(tree, ast.BinOp):
                    chain.append(tree)
                    tree = tree.left
                node = self._node(tree, depth + 1)
                for link in reversed(chain):
                    node = apply(_OPS[type(link.op)], node, self._node(link.right, depth + 1))
                return node
            case ast.Compare(left=left, ops=ops, comparators=rest):
                sides = [self._node(side, depth + 1) for side in (left, *rest)]
                tests = [apply(_OPS[type(op)], *sides[k : k + 2]) for k, op in enumerate(ops)]
                return reduce(Node.__mul__, tests)
            case ast.Call(func=ast.Name(), args=args, keywords=[]):
                return self._call(token, [self._node(arg, depth + 1) for arg in args])
        raise self._error(token, f"what starts with {token[0]!r} is not arithmetic")

    def _leaf(self, token: re.Match[str]) -> Node:
        if token["number"]:
            if not isfinite(float(token[0])):
                raise self._error(token, f"{token[0][:30]} is too large for float64")
            return constant(float(token[0]))
        name = token["quoted"] or token[0]
        if name not in self.names:
            self.names[name] = len(self.names)
            self.places.append(token.start() + 1)
        return parameter(self.names[name])

    def _call(self, token: re.Match[str], args: list[Node]) -> Node:
        name = token[0]
        if name not in FUNCTIONS:
            hint = f" Use {_OTHER_NAMES[name]}." if name in _OTHER_NAMES else did_you_mean(name, FUNCTIONS)
            raise self._error(
                token, f"unknown function {name!r}", f"Functions: {', '.join(FUNCTIONS)}.{hint}"
            )
        if name in ("min", "max") and len(args) > 2:
            return reduce(lambda left, right: apply(name, left, right), args)
        if len(args) != (arity := OPERATORS[name].arity):
            raise self._error(token, f"{name} takes {arity} argument{'s' * (arity > 1)}, not {len(args)},")
        return apply(name, *args)

    def _error(self, token: re.Match[str], cause: str, remedy: str = "") -> InputError:
        return InputError(f"model: {cause} at column {token.start() + 1}. {remedy}".strip())

    def _too_deep(self) -> LimitError:
        return LimitError(
            f"model: the formula is nested too deeply; the limit is {self.max_depth} levels "
            "(LOSSMAP_MAX_FORMULA_DEPTH). Flatten it."
        )


def _tidy(node: Node) -> Node:
    """Fold constants, and recognise the spellings of the sigmoid, whose log-loss has an exact form."""
    function = OPERATORS[node.op].numpy if node.args else None
    if function is not None and all(arg.op == "constant" for arg in node.args):
        with np.errstate(all="ignore"):
            return constant(function(*(np.float64(arg.value) for arg in node.args)))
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
