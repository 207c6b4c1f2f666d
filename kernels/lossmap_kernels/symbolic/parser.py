"""From a formula's tokens to its graph, by Python's rules of precedence."""

from functools import reduce
from itertools import pairwise
from math import e, isfinite, pi

from lossmap_kernels.errors import InputError
from lossmap_kernels.symbolic.graph import Node, apply, column, constant
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS
from lossmap_kernels.symbolic.slips import function_hint
from lossmap_kernels.symbolic.syntax import too_deep
from lossmap_kernels.symbolic.tokens import Token

EULER = constant(e)
_QUALIFIED = {"pi": constant(pi), "e": EULER}
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_CALLS = {
    **{name: name for name in FUNCTIONS},
    **{"ln": "log", "pow": "pow", "power": "pow", "minimum": "min", "maximum": "max"},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2"},
    **{"fabs": "abs", "absolute": "abs", "gammaln": "lgamma"},
}
"""The operator for each name that a formula may call."""


class Parser:
    """For tokens that have passed `check_order`. The k-th of its `words` stands in the graph as column k."""

    def __init__(self, tokens: list[Token], max_depth: int) -> None:
        self._unread, self._last, self._max_depth = tokens[::-1], tokens[-1], max_depth
        self.words: list[Token] = []
        try:
            self.graph = self._comparison(0)
        except RecursionError:  # The limit has been set very high.
            raise too_deep(max_depth) from None
        if self._unread:
            raise self._misplaced()

    def _take(self, *symbols: str) -> str | None:
        """The next token, if it is one of these."""
        is_next = self._unread and self._unread[-1].kind == "symbol" and self._unread[-1].meaning in symbols
        return self._unread.pop().meaning if is_next else None

    def _misplaced(self) -> InputError:
        token = self._unread[-1] if self._unread else self._last
        return token.error(f"the formula is incomplete or misplaces {token.text!r}")

    def _comparison(self, depth: int) -> Node:
        sides, ops = [self._sum(depth)], []
        while symbol := self._take(*_COMPARISONS):
            ops.append(_COMPARISONS[symbol])
            sides.append(self._sum(depth + 1))
        if ops in (["eq"], ["ne"]) and (test := self._text_test(sides)):
            return test if ops == ["eq"] else 1 - test
        tests = [apply(op, *pair) for op, pair in zip(ops, pairwise(sides), strict=True)]
        return reduce(Node.__mul__, tests) if tests else sides[0]

    def _sum(self, depth: int) -> Node:
        node = self._product(depth)
        while symbol := self._take("+", "-"):
            node = apply("add" if symbol == "+" else "sub", node, self._product(depth + 1))
        return node

    def _product(self, depth: int) -> Node:
        node = self._factor(depth)
        while symbol := self._take("*", "/"):
            node = apply("mul" if symbol == "*" else "div", node, self._factor(depth + 1))
        return node

    def _factor(self, depth: int) -> Node:
        if depth > self._max_depth:
            raise too_deep(self._max_depth)
        if sign := self._take("+", "-"):
            return -self._factor(depth + 1) if sign == "-" else self._factor(depth + 1)
        base = self._value(depth)
        if self._unread and self._unread[-1].kind == "power":
            return apply("pow", base, _number(self._unread.pop()))
        return apply("pow", base, self._factor(depth + 1)) if self._take("**") else base

    def _value(self, depth: int) -> Node:
        if self._take("("):
            inside = self._comparison(depth)
            if not self._take(")"):
                raise self._misplaced()
            return inside
        if not self._unread or self._unread[-1].kind in ("symbol", "power"):
            raise self._misplaced()
        token = self._unread.pop()
        if self._take("("):
            return self._call(token, depth + 1)
        if token.kind == "qualified" and token.meaning not in _QUALIFIED:
            remedy = "The constants are pi and e, and a function takes its argument in brackets."
            raise token.error(f"unknown constant {token.text!r}", remedy)
        if token.kind == "qualified":
            return _QUALIFIED[token.meaning]
        return _number(token) if token.kind == "number" else self._word(token)

    def _word(self, token: Token) -> Node:
        self.words.append(token)
        return column(len(self.words) - 1)

    def _text_test(self, sides: list[Node]) -> Node | None:
        words = [self.words[side.value] for side in sides if side.op == "column"]
        match sorted(words, key=lambda word: word.kind == "text"):
            case [Token(kind="name" | "quoted") as of, Token(kind="text") as text]:
                name = f'{of.meaning} == "{text.meaning}"'
                return self._word(Token("test", name, name, of.start, (of.meaning, text.meaning)))
        return None

    def _call(self, token: Token, depth: int) -> Node:
        name, args = token.meaning, list[Node]()
        while not self._take(")"):
            args.append(self._comparison(depth))
            self._take(",")
        if (op := _CALLS.get(name)) is None:
            hint = function_hint(name, _CALLS) or " Write it in terms of these, or put * in a product."
            raise token.error(f"unknown function {name!r}", f"Functions: {', '.join(FUNCTIONS)}.{hint}")
        if op in ("min", "max") and len(args) > 2:
            return reduce(lambda left, right: apply(op, left, right), args)
        if len(args) != (arity := OPERATORS[op].arity):
            raise token.error(f"{name} takes {arity} argument{'s' * (arity > 1)}, not {len(args)},")
        return apply(op, *args)


def _number(token: Token) -> Node:
    if not isfinite(value := float(token.meaning)):
        raise token.error(f"{token.text[:30]} is too large for float64")
    return constant(value)
