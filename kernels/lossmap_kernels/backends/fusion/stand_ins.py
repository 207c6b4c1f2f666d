"""Running NumPy code on stand-ins for one run's numbers, which write down what is done to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

_LOGIC = frozenset({"bitwise_and", "bitwise_or", "invert"})
_FLAGS = _LOGIC | {"less", "less_equal", "equal", "not_equal"}
EFFECTS = frozenset({"write", "loop", "again", "store"})
"""The operations that have no value."""
_UNSHARED = EFFECTS | {"variable", "read"}


def _apply(op: str, *args: Any) -> Any:
    """One of NumPy's functions, by its name, on single numbers."""
    for arg in args:
        if isinstance(arg, StandIn):
            return arg.trace.add(op, *args)
    return getattr(np, op)(*args).item()


@dataclass(eq=False, slots=True)
class StandIn:
    """One number or flag. An argument is another, a constant, or for a load or a store its place in words."""

    trace: Trace
    number: int
    op: str
    args: tuple[Any, ...]

    def __add__(self, other: Any) -> Any:  # NumPy's sums of products work on the numbers themselves.
        return self.trace.add("add", self, other)

    def __mul__(self, other: Any) -> Any:
        return self.trace.add("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        raise TypeError("a fused step cannot branch on a run's values: use np.where, `among` or `repeat`")


class Trace:
    def __init__(self) -> None:
        self._values: list[StandIn] = []
        self._known: dict[tuple[Any, ...], StandIn] = {}

    def add(self, op: str, *args: Any) -> StandIn:
        if op not in _LOGIC:
            flags = op in ("where", "again")  # They take one, first.
            args = (*args[:flags], *map(_as_number, args[flags:]))
        if op == "add" and args[1] == 0:  # NumPy's sums of products begin so.
            return args[0]
        if op in _UNSHARED or (value := self._known.get((op, args))) is None:
            value = self._known[op, args] = StandIn(self, len(self._values), op, args)
            self._values.append(value)
        return value

    def needed(self) -> list[StandIn]:
        """In order, without the values that nothing stored depends on."""
        wanted = {value for value in self._values if value.op in EFFECTS}
        for value in reversed(self._values):
            if value in wanted:
                wanted.update(value.args)
        return [value for value in self._values if value in wanted]


def is_flag(value: Any) -> bool:
    return value.op in _FLAGS if isinstance(value, StandIn) else isinstance(value, bool | np.bool_)


def _as_number(value: Any) -> Any:
    if isinstance(value, StandIn):
        return _where(value, 1.0, 0.0) if value.op in _FLAGS else value
    return value if isinstance(value, str) else float(value)


def _where(condition: Any, first: Any, second: Any) -> Any:
    if not isinstance(condition, StandIn):
        return first if condition else second
    if is_flag(first) and is_flag(second):
        otherwise = _apply("bitwise_and", _apply("invert", condition), second)
        return _apply("bitwise_or", _apply("bitwise_and", condition, first), otherwise)
    return condition.trace.add("where", condition, first, second)


_DEFINITIONS: dict[str, Callable[..., Any]] = {
    "negative": lambda a: -1.0 * a,
    "sign": lambda a: np.where(a > 0, 1.0, np.where(a < 0, -1.0, a)),
    "square": lambda a: a * a,
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "isfinite": lambda a: abs(a) < np.inf,
    "maximum": lambda a, b: np.where((a >= b) | (a != a), a, b),  # A NaN wins.
    "minimum": lambda a, b: np.where((a <= b) | (a != a), a, b),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "logical_and": np.bitwise_and,
    "logical_or": np.bitwise_or,
    "vecdot": lambda a, b: (a * b).sum(axis=-1),
    "matmul": lambda a, b: np.asarray(a) @ np.asarray(b),
}
"""The functions that no kernel knows, in terms of others."""


class Traced(np.ndarray[Any, Any]):
    """An array of `StandIn`s, whose dimension of runs has the length 1."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce":
            slices = np.moveaxis(inputs[0], options.get("axis", 0), 0)[:, None]  # Arrays, never bare numbers.
            return reduce(ufunc, slices)[0, ...]
        if definition := _DEFINITIONS.get(ufunc.__name__):
            result = definition(*map(traced, inputs))
        else:
            result = np.frompyfunc(partial(_apply, ufunc.__name__), ufunc.nin, 1)(*map(np.asarray, inputs))
        for target in options.get("out", ()):
            target[...] = result
        return traced(result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            return traced(np.frompyfunc(_where, 3, 1)(*map(np.asarray, args)))
        if function is np.linalg.solve:
            return _solve(*args)
        return traced(super().__array_function__(function, types, args, options))

    def __pow__(self, exponent: Any, _: None = None, /) -> Any:
        if np.isscalar(exponent) and exponent in (0.5, -0.5):
            return np.sqrt(self) if exponent == 0.5 else 1 / np.sqrt(self)
        return np.square(self) if np.isscalar(exponent) and exponent == 2 else np.power(self, exponent)


def traced(values: Any) -> Any:
    return np.asarray(values, object).view(Traced)


def eliminated(table: Any) -> Any:
    """Gauss's elimination in a stack of positive definite matrices, which need no exchange of rows.

    Further columns are carried along. Only the upper triangle is read, and only that is right afterwards.
    """
    rows = traced(table[0]).copy()
    for k in range(len(rows)):
        for j in range(k + 1, len(rows)):
            rows[j, j:] -= rows[k, j:] * (rows[k, j, None] / rows[k, k])
    return rows[None]


def _solve(matrices: Any, sides: Any) -> Any:
    rows = eliminated(np.concatenate([matrices, sides], axis=2))[0]
    solved = rows[:, len(rows) :]
    for k in reversed(range(len(rows))):
        solved[k] /= rows[k, k]
        solved[:k] -= rows[:k, k, None] * solved[k]
    return solved[None]


def looped(body: Callable[..., Sequence[Any]], times: int, carried: Sequence[Any]) -> list[Any]:
    """`repeat`, as a loop in the kernel."""
    trace = next(value.trace for part in carried for value in part.flat if isinstance(value, StandIn))

    def variable(first: Any) -> StandIn:
        trace.add("write", place := trace.add("variable"), first)
        return place

    def read(place: StandIn, first: Any) -> Any:
        number = trace.add("read", place)
        return trace.add("not_equal", number, 0) if is_flag(first) else number

    firsts = [np.asarray(part) for part in carried]
    places, turns = [np.frompyfunc(variable, 1, 1)(part) for part in firsts], variable(1)
    start = trace.add("loop")
    goes_on, *after = body(*map(traced, map(np.frompyfunc(read, 2, 1), places, firsts)))
    turn = trace.add("read", turns)
    for place, value in zip([*places, np.array(turns)], [*after, np.array(turn + 1)], strict=True):
        for pair in zip(place.flat, value.flat, strict=True):
            trace.add("write", *pair)
    trace.add("again", (goes_on & (traced(turn) < times)).item(), start)
    return after
