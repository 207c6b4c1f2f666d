"""Running NumPy code on stand-ins for one run's numbers, which write down what is done to them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import inf, sqrt
from typing import Any

import numpy as np

_FLAGS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})
EFFECTS = frozenset({"write", "loop", "again", "store"})
"""The operations that have no value."""
_UNSHARED = EFFECTS | {"variable", "read"}


def _binary(name: str, is_swapped: bool = False) -> Callable[[StandIn, Any], StandIn]:
    if is_swapped:
        return lambda second, first: second.trace.add(name, first, second)
    return lambda first, second: first.trace.add(name, first, second)


@dataclass(eq=False)
class StandIn:
    """One number or flag. An argument is another, a constant, or for a load or a store its place in words."""

    trace: Trace
    number: int
    op: str
    args: tuple[Any, ...]

    @property
    def is_flag(self) -> bool:
        return self.op in _FLAGS

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", True)
    __le__, __ge__ = _binary("le"), _binary("le", True)
    __and__, __rand__ = _binary("and"), _binary("and", True)
    __or__, __ror__ = _binary("or"), _binary("or", True)

    def __bool__(self) -> bool:
        raise TypeError("a fused step cannot branch on a run's values: use np.where, `among` or `repeat`")


class Trace:
    def __init__(self) -> None:
        self._values: list[StandIn] = []
        self._known: dict[tuple[Any, ...], StandIn] = {}

    def add(self, op: str, *args: Any) -> StandIn:
        if op not in ("and", "or", "not"):
            flags = op in ("where", "again")  # They take one, first.
            args = (*args[:flags], *map(_as_number, args[flags:]))
        if op == "add" and args[0] == 0:  # NumPy's sums of products begin so.
            return args[1]
        if op in _UNSHARED or (op, *args) not in self._known:
            self._values.append(StandIn(self, len(self._values), op, args))
            self._known[op, *args] = self._values[-1]
        return self._known[op, *args]

    def needed(self) -> list[StandIn]:
        """In order, without the values that nothing stored depends on."""
        wanted = {value for value in self._values if value.op in EFFECTS}
        for value in reversed(self._values):
            if value in wanted:
                wanted.update(value.args)
        return [value for value in self._values if value in wanted]


def is_flag(value: Any) -> bool:
    return value.is_flag if isinstance(value, StandIn) else isinstance(value, bool | np.bool_)


def _as_number(value: Any) -> Any:
    if isinstance(value, StandIn):
        return _where(value, 1.0, 0.0) if value.is_flag else value
    return value if isinstance(value, str) else float(value)


def _primitive(op: str, on_constants: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        trace = next((arg.trace for arg in args if isinstance(arg, StandIn)), None)
        return trace.add(op, *args) if trace else on_constants(*args)

    return apply


_not, _sqrt = _primitive("not", operator.not_), _primitive("sqrt", sqrt)
_abs, _differs = _primitive("abs", abs), _primitive("ne", operator.ne)


def _where(condition: Any, first: Any, second: Any) -> Any:
    if not isinstance(condition, StandIn):
        return first if condition else second
    if is_flag(first) and is_flag(second):
        return (condition & first) | (_not(condition) & second)
    return condition.trace.add("where", condition, first, second)


def _maximum(first: Any, second: Any) -> Any:
    """A NaN wins, as in NumPy."""
    return _where((first >= second) | _differs(first, first), first, second)


def _minimum(first: Any, second: Any) -> Any:
    return _where((first <= second) | _differs(first, first), first, second)


def _power(base: Any, exponent: Any) -> Any:
    if exponent in (0.5, -0.5):
        return _sqrt(base) if exponent > 0 else 1 / _sqrt(base)
    if exponent in (2, 3):
        return reduce(operator.mul, [base] * int(exponent))
    return _primitive("pow", operator.pow)(base, exponent)


_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": lambda value: -1.0 * value,
    "absolute": _abs,
    "sign": lambda value: _where(value > 0, 1.0, _where(value < 0, -1.0, value)),
    "sqrt": _sqrt,
    "square": lambda value: value * value,
    "power": _power,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": _primitive("eq", operator.eq),
    "not_equal": _differs,
    "isfinite": lambda value: _abs(value) < inf,
    "maximum": _maximum,
    "minimum": _minimum,
    "clip": lambda value, low, high: _minimum(_maximum(value, low), high),
    "invert": _not,
    **dict.fromkeys(["bitwise_and", "logical_and"], operator.and_),
    **dict.fromkeys(["bitwise_or", "logical_or"], operator.or_),
}


class Traced(np.ndarray[Any, Any]):
    """An array of `StandIn`s, whose dimension of runs has the length 1."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        plain = [np.asarray(each, object) for each in inputs]
        if ufunc is np.vecdot:
            return traced((plain[0] * plain[1]).sum(axis=-1))
        if ufunc is np.matmul:
            return traced(plain[0] @ plain[1])
        each = np.frompyfunc(_UFUNCS[ufunc.__name__], ufunc.nin, 1)
        result = each.reduce(*plain, axis=options.get("axis", 0)) if method == "reduce" else each(*plain)
        for target in options.get("out", ()):
            target[...] = result
        return traced(result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            return traced(np.frompyfunc(_where, 3, 1)(*map(np.asarray, args)))
        if function is np.linalg.solve:
            return _solve(*args)
        return traced(super().__array_function__(function, types, args, options))


def traced(values: Any) -> Any:
    return np.asarray(values, object).view(Traced)


def eliminated(table: Any) -> Any:
    """Gauss's elimination in a stack of positive definite matrices, which need no exchange of rows.

    Further columns are carried along. Only the upper triangle is read, and only that is right afterwards.
    """
    rows = np.array(table[0], object)
    for k in range(len(rows)):
        for j in range(k + 1, len(rows)):
            rows[j, j:] -= rows[k, j:] * (rows[k, j] / rows[k, k])
    return traced(rows[None])


def _solve(matrices: Any, sides: Any) -> Any:
    rows = np.asarray(eliminated(np.concatenate([matrices, sides], axis=2))[0])
    solved = rows[:, len(rows) :]
    for k in reversed(range(len(rows))):
        solved[k] /= rows[k, k]
        solved[:k] -= rows[:k, k, None] * solved[k]
    return traced(solved[None])


def looped(body: Callable[..., Sequence[Any]], times: int, carried: Sequence[Any]) -> list[Any]:
    """`repeat`, as a loop in the kernel."""
    trace = next(value.trace for part in carried for value in part.flat if isinstance(value, StandIn))

    def variable(first: Any) -> StandIn:
        trace.add("write", place := trace.add("variable"), first)
        return place

    def read(place: StandIn, first: Any) -> Any:
        return _differs(trace.add("read", place), 0) if is_flag(first) else trace.add("read", place)

    firsts = [np.asarray(part) for part in carried]
    places, turns = [np.frompyfunc(variable, 1, 1)(part) for part in firsts], variable(1)
    start = trace.add("loop")
    goes_on, *after = body(*map(traced, map(np.frompyfunc(read, 2, 1), places, firsts)))
    turn = trace.add("read", turns)
    for place, value in zip([*places, np.array(turns)], [*after, np.array(turn + 1)], strict=True):
        for pair in zip(place.flat, value.flat, strict=True):
            trace.add("write", *pair)
    trace.add("again", goes_on.item() & (turn < times), start)
    return after
