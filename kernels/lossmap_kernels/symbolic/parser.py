"""From a formula's tokens to its graph. Python's parser reads them; nothing in them is ever run."""

import ast
from collections.abc import Iterable
from functools import reduce
from math import e, isfinite, pi

from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.symbolic.graph import Node, apply, constant, parameter
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS
from lossmap_kernels.symbolic.slips import function_hint
from lossmap_kernels.symbolic.syntax import check_order, split_target, too_deep, too_tall
from lossmap_kernels.symbolic.tokens import Token, tokenise

_parsing = fork_safe_lock()
"""Python 3.11 counts a tree's depth in state that its threads share."""

EULER = constant(e)
_QUALIFIED = {"pi": constant(pi), "e": EULER}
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


def _line(token: Token) -> str:
    return token.meaning if token.kind == "symbol" else "**_" if token.kind == "power" else "_"


class Parser:
    """Gives Python's parser one placeholder or symbol a line, so that a line number identifies a token.

    Placeholders keep `lambda`, `µ` (which Python would turn into `μ`) and backticked names intact.
    """

    def __init__(self, text: str, max_depth: int, known: frozenset[str]) -> None:
        self.text, self.max_depth, self.known = text, max_depth, known
        self.target, self.tokens = split_target(list(tokenise(text, known)))
        self.names: dict[str, int] = {}
        self.places: list[int] = []
        self.tests: dict[str, tuple[str, str, str]] = {}
        check_order(self.tokens, max_depth)
        tree = self._tree()
        self.eulers = self._find_eulers(tree)
        self.graph = self._node(tree, 0)

    def _tree(self) -> ast.expr:
        try:
            with _parsing:
                return ast.parse("(" + "\n".join(map(_line, self.tokens)) + ")", mode="eval").body
        except SyntaxError as error:
            token = self.tokens[min(error.lineno or 1, len(self.tokens)) - 1]
            raise token.error(f"the formula is incomplete or misplaces {token.text!r}") from None
        except (RecursionError, MemoryError):  # How Python's parser says that its tree is too tall.
            raise too_tall(self.tokens, self.max_depth) from None

    def written(self, qualified: Iterable[Token] = ()) -> str:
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
