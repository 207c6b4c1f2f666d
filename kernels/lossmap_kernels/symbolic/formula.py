"""Parsing a formula into a graph. Python's parser reads it; nothing in it is ever run."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from math import e, isfinite, pi

import numpy as np

from lossmap_kernels.errors import LimitError
from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.symbolic.graph import ONE, Node, apply, constant, parameter, rewrite
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS
from lossmap_kernels.symbolic.slips import function_hint
from lossmap_kernels.symbolic.syntax import check_order, split_target, too_deep, too_tall
from lossmap_kernels.symbolic.tokens import Token, is_plain_name, tokenise

CONSTANTS = {"pi": constant(pi), "π": constant(pi)}
"""What these names mean where they are neither a column nor a parameter."""

_parsing = fork_safe_lock()
"""Python 3.11 counts a tree's depth in state that its threads share."""

_EULER = constant(e)
_QUALIFIED = {"pi": constant(pi), "e": _EULER}
_OPS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_CALLS = {
    **{name: name for name in FUNCTIONS},
    **{"ln": "log", "pow": "pow", "power": "pow", "minimum": "min", "maximum": "max"},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"},
    **{"fabs": "abs", "absolute": "abs", "gammaln": "lgamma"},
}
"""The operator for each name that a formula may call."""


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
    return _Parser(text, max_depth, known).formula()


def _line(token: Token) -> str:
    return token.meaning if token.kind == "symbol" else "**_" if token.kind == "power" else "_"


class _Parser:
    """Gives Python's parser one placeholder or symbol a line, so that a line number identifies a token.

    Placeholders keep `lambda`, `µ` (which Python would turn into `μ`) and backticked names intact.
    """

    def __init__(self, text: str, max_depth: int, known: frozenset[str]) -> None:
        self.text, self.max_depth, self.known = text, max_depth, known
        self.target, self.tokens = split_target(list(tokenise(text, known)))
        self.names: dict[str, int] = {}
        self.places: list[int] = []
        self.eulers: set[Token] = set()
        self.tests: dict[str, tuple[str, str, str]] = {}

    def formula(self) -> Formula:
        check_order(self.tokens, self.max_depth)
        tree = self._tree()
        self.eulers = self._find_eulers(tree)
        graph = self._node(tree, 0)
        quoted = frozenset(token.meaning for token in self.tokens if token.kind == "quoted")
        texts = self._written(()), self._written(self.eulers)
        parts = {token.meaning: token.parts for token in self.tokens if token.kind == "indexed"}
        indexed = tuple((name, stem, inside) for name, (stem, inside) in parts.items())
        names, tests = tuple(self.names), tuple(self.tests.values())
        return Formula(graph, names, tuple(self.places), quoted, self.target, *texts, indexed, tests)

    def _tree(self) -> ast.expr:
        try:
            with _parsing:
                return ast.parse("(" + "\n".join(map(_line, self.tokens)) + ")", mode="eval").body
        except SyntaxError as error:
            token = self.tokens[min(error.lineno or 1, len(self.tokens)) - 1]
            raise token.error(f"the formula is incomplete or misplaces {token.text!r}") from None
        except (RecursionError, MemoryError):  # How Python's parser says that its tree is too tall.
            raise too_tall(self.tokens, self.max_depth) from None

    def _written(self, qualified: Iterable[Token]) -> str:
        """The text after the target, with `np.` before some of its tokens."""
        cuts = [self.tokens[0].start if self.target else 0, *sorted(token.start for token in qualified)]
        return "np.".join(self.text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))

    def _token(self, tree: ast.expr) -> Token:
        return self.tokens[tree.lineno - 1]

    def _find_eulers(self, tree: ast.expr) -> set[Token]:
        """Each `e` that is Euler's number: the base of a power, where no column or parameter is called so.

        But e to a plain number gives way to any other `e`, as in the ellipse a*(1 - e^2)/(1 + e*cos(t)).
        """
        letters = {token for token in self.tokens if token.text == "e"}
        if not letters or "e" in self.known:
            return set()
        powers = filter(None, map(self._as_power, ast.walk(tree)))
        exponents = {self._token(base): exponent for base, exponent in powers if isinstance(base, ast.Name)}
        bases = letters & exponents.keys()
        may_be_a_column = "E" in self.known and all(token.meaning != "E" for token in self.tokens)
        if bases != letters or may_be_a_column:
            return {base for base in bases if self._has_names(exponents[base])}
        return bases

    def _as_power(self, tree: ast.AST) -> tuple[ast.expr, ast.expr] | None:
        match tree:
            case ast.BinOp(op=ast.Pow(), left=base, right=exponent):
                return base, exponent
            case ast.Call(args=[base, exponent]) if _CALLS.get(self._token(tree).meaning) == "pow":
                return base, exponent
        return None

    def _has_names(self, tree: ast.expr) -> bool:
        tokens = self.tokens[tree.lineno - 1 : tree.end_lineno]
        return any(token.kind in ("name", "quoted", "indexed") for token in tokens)

    def _node(self, tree: ast.expr, depth: int) -> Node:
        if depth > self.max_depth:
            raise too_deep(self.max_depth)
        token = self._token(tree)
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
            case ast.Compare(ops=[ast.Eq() | ast.NotEq() as op]) if test := self._text_test(tree):
                return test if isinstance(op, ast.Eq) else 1 - test
            case ast.Compare(left=left, ops=ops, comparators=rest):
                sides = [self._node(side, depth + 1) for side in (left, *rest)]
                tests = [apply(_OPS[type(op)], *sides[k : k + 2]) for k, op in enumerate(ops)]
                return reduce(Node.__mul__, tests)
            case ast.Call(func=ast.Name(), args=args, keywords=[]):
                return self._call(token, [self._node(arg, depth + 1) for arg in args])
        raise token.error(f"what starts with {token.text!r} is not arithmetic")

    def _text_test(self, tree: ast.Compare) -> Node | None:
        sides = [self._token(side) for side in (tree.left, *tree.comparators) if isinstance(side, ast.Name)]
        match sorted(sides, key=lambda token: token.kind == "text"):
            case [Token(kind="name" | "quoted") as column, Token(kind="text") as text]:
                name = f'{column.meaning} == "{text.meaning}"'
                self.tests[name] = name, column.meaning, text.meaning
                return self._named(name, column)
        return None

    def _leaf(self, token: Token) -> Node:
        if token.kind == "text":
            remedy = 'Compare it with a column alone, as in a*(site == "north"). Names go in backticks.'
            raise token.error(f"the text {token.text[:40]} is not arithmetic", remedy)
        if token.kind in ("number", "power"):
            if not isfinite(float(token.meaning)):
                raise token.error(f"{token.text[:30]} is too large for float64")
            return constant(float(token.meaning))
        if token.kind == "qualified" or token in self.eulers:
            if token.meaning not in _QUALIFIED:
                remedy = "The constants are pi and e, and a function takes its argument in brackets."
                raise token.error(f"unknown constant {token.text!r}", remedy)
            return _QUALIFIED[token.meaning]
        return self._named(token.meaning, token)

    def _named(self, name: str, token: Token) -> Node:
        if name not in self.names:
            self.names[name] = len(self.names)
            self.places.append(token.start + 1)
        return parameter(self.names[name])

    def _call(self, token: Token, args: list[Node]) -> Node:
        name = token.meaning
        if (op := _CALLS.get(name)) is None:
            hint = function_hint(name, _CALLS) or " Write it in terms of these, or put * in a product."
            raise token.error(f"unknown function {name!r}", f"Functions: {', '.join(FUNCTIONS)}.{hint}")
        if op in ("min", "max") and len(args) > 2:
            return reduce(lambda left, right: apply(op, left, right), args)
        if len(args) != (arity := OPERATORS[op].arity):
            raise token.error(f"{name} takes {arity} argument{'s' * (arity > 1)}, not {len(args)},")
        return apply(op, *args)


def _tidy(node: Node) -> Node:
    """Fold constants, and recognise the spellings of the sigmoid, whose log-loss has an exact form."""
    function = OPERATORS[node.op].numpy if node.args else None
    if function is not None and all(arg.op == "constant" for arg in node.args):
        with np.errstate(all="ignore"):
            return constant(function(*(np.float64(arg.value) for arg in node.args)))
    if node.op == "pow" and node.args[0] is _EULER:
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
