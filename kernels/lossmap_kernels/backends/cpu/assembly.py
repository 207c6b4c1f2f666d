"""Writing one function of LLVM text, on vectors of the host's width."""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import count

import numpy as np

from lossmap_kernels.backends.cpu.target import Target
from lossmap_kernels.threads import check_cancelled

Operand = str | int
"""The name of an LLVM value, or an integer literal."""
Term = Operand | tuple[Operand, Operand]

_ATTRIBUTES = 'nounwind alignstack(32) "stackrealign" "tune-cpu"="generic"'
"""Spills are aligned. Tuning for the host would add a pass of scheduling, to no gain."""
_PURE = "nounwind willreturn memory(none)"

_SHORTHAND = re.compile(r"(?<![%\w])(T|B|V|N|D|R)\b")


@dataclass
class Loop:
    index: Operand
    carried: list[str]
    """The values that a turn starts with. Set it to those it ends with, which also outlive the loop."""


class Assembly:
    """In an instruction, `R` is the real type, `T` a vector of them, `B` its mask, `N` integers of its
    shape, `D` as many doubles, and `V` the vector's suffix in an intrinsic's name.
    """

    def __init__(self, target: Target, dtype: str, pools: bool) -> None:
        self.target, self.dtype, self._pools = target, np.dtype(dtype), pools
        self.bits = 8 * self.dtype.itemsize
        self.lanes = lanes = target.bits // self.bits
        real = "double" if self.bits == 64 else "float"
        self._types = {"R": real, "V": f"v{lanes}f{self.bits}"} | {
            short: f"<{lanes} x {kind}>"
            for short, kind in (("T", real), ("B", "i1"), ("N", f"i{self.bits}"), ("D", "double"))
        }
        self._lines, self._block, self._names = ["entry:", "%pool = freeze ptr @pool"], "entry", count()
        self._declarations: dict[str, str] = {}
        self._pool: dict[int, int] = {}

    def text(self, arguments: Sequence[str]) -> str:
        widths = f'"min-legal-vector-width"="{self.target.bits}" "prefer-vector-width"="512"'
        head = f"define void @kernel({', '.join(arguments)}) {_ATTRIBUTES} {widths} {{"
        kind = self._types["N"]
        vectors = ", ".join(f"{kind} {self.integer(bits)}" for bits in self._pool)
        pool = f"@pool = private constant [{len(self._pool)} x {kind}] [{vectors}]"
        rare = '!0 = !{!"branch_weights", i32 1, i32 100000}'
        return "\n".join([pool, *self._declarations.values(), head, *self._lines, "ret void", "}", rare])

    def do(self, instruction: str) -> None:
        check_cancelled()
        self._lines.append(self._spelt(instruction))

    def _spelt(self, text: str) -> str:
        return _SHORTHAND.sub(lambda short: self._types[short[0]], text)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._names)}"
        self.do(f"{name} = {instruction}")
        return name

    def literal(self, value: float) -> str:
        with np.errstate(over="ignore"):
            return f"R 0x{struct.pack('>d', self.dtype.type(value)).hex()}"

    def constant(self, value: float) -> str:
        return f"splat ({self.literal(value)})"

    def bits_of(self, value: float) -> int:
        return int(self.dtype.type(value).view(f"int{self.bits}"))

    def pooled(self, bits: int, kind: str) -> str:
        """A constant `T` or `N` that is loaded where it is used, if this function `pools` them.

        LLVM would hoist a function's many coefficients out of the loop, and spill its variables for them.
        """
        if not self._pools:
            return self.let(f"bitcast N {self.integer(bits)} to {kind}")
        place = self._pool.setdefault(bits, len(self._pool))
        return self.let(f"load volatile {kind}, ptr {self.at('%pool', 'N', place)}")

    def integer(self, value: int) -> str:
        return f"splat (i{self.bits} {value})"

    def splat(self, scalar: str, kind: str = "R") -> str:
        vector = f"<{self.lanes} x {kind}>"
        one = self.let(f"insertelement {vector} poison, {kind} {scalar}, i64 0")
        zeros = f"<{self.lanes} x i32> zeroinitializer"
        return self.let(f"shufflevector {vector} {one}, {vector} poison, {zeros}")

    def library(self, name: str, args: Sequence[str]) -> str:
        """A libm function of vectors."""
        name += "f" * (self.bits == 32)
        if symbol := self.target.vector_function(name, self.lanes, len(args)):
            return self._call("T", symbol, args)
        result = "poison"
        for lane in range(self.lanes):
            value = self._call("R", name, [self.let(f"extractelement T {arg}, i64 {lane}") for arg in args])
            result = self.let(f"insertelement T {result}, R {value}, i64 {lane}")
        return result

    def _call(self, kind: str, name: str, args: Sequence[str]) -> str:
        self._declarations[name] = self._spelt(
            f"declare {kind} @{name}({', '.join(kind * len(args))}) {_PURE}"
        )
        return self.let(f"call {kind} @{name}({', '.join(f'{kind} {arg}' for arg in args)})")

    def offset(self, *terms: Term) -> Operand:
        """A sum of integers, where a pair stands for its product."""
        values = [self._product(*term) if isinstance(term, tuple) else term for term in terms]
        first, *rest = [value for value in values if value] or [0]
        return reduce(lambda total, value: self.let(f"add i64 {total}, {value}"), rest, first)

    def _product(self, first: Operand, second: Operand) -> Operand:
        return self.let(f"mul i64 {first}, {second}") if first else 0

    def at(self, pointer: str, kind: str, *terms: Term) -> str:
        offset = self.offset(*terms)
        return self.let(f"getelementptr inbounds {kind}, ptr {pointer}, i64 {offset}") if offset else pointer

    def left(self, first: Operand, end: Operand, most: int) -> str:
        return self.let(f"call i64 @llvm.smin.i64(i64 {self.let(f'sub i64 {end}, {first}')}, i64 {most})")

    def below(self, first: Operand, end: Operand) -> str:
        """The mask of the lanes that, counted from `first`, come before `end`."""
        left = self.let(f"sub i64 {end}, {first}")
        left = left if self.bits == 64 else self.let(f"trunc i64 {left} to i32")
        steps = ", ".join(f"i{self.bits} {lane}" for lane in range(self.lanes))
        return self.let(f"icmp slt N <{steps}>, {self.splat(left, f'i{self.bits}')}")

    def load_or_one(self, pointer: str, mask: str) -> str:
        """Doubles, with 1 in the lanes outside the mask, which sends no function down a rare branch."""
        operands = f"ptr {pointer}, i32 8, B {mask}, D splat (double 1.0)"
        return self.let(f"call D @llvm.masked.load.v{self.lanes}f64.p0({operands})")

    def narrow(self, doubles: str) -> str:
        return doubles if self.bits == 64 else self.let(f"fptrunc D {doubles} to T")

    def widen(self, vector: str) -> str:
        return vector if self.bits == 64 else self.let(f"fpext T {vector} to D")

    def _enter(self, label: str) -> None:
        self._block = label
        self._lines.append(f"{label}:")

    @contextmanager
    def loop(
        self, start: Operand, stop: Operand, step: int = 1, carried: Sequence[str] = ()
    ) -> Iterator[Loop]:
        """A loop that runs at least once, and carries some vectors from turn to turn."""
        if (start, stop) == (0, 1):
            yield Loop(start, list(carried))
            return
        label, before = f"loop{next(self._names)}", self._block
        self.do(f"br label %{label}")
        self._enter(label)
        head, names = len(self._lines), [f"%{label}.{place}" for place in range(len(carried))]
        loop = Loop(f"%{label}.index", names)
        yield loop
        # `freeze` hides the count from LLVM's loop passes, which would take a fifth of its time for no gain.
        following = self.let(f"freeze i64 {self.let(f'add nsw i64 {loop.index}, {step}')}")
        self.do(f"br i1 {self.let(f'icmp slt i64 {following}, {stop}')}, label %{label}, label %{label}.end")
        body, self._lines = self._lines[head:], self._lines[:head]
        self.do(f"{loop.index} = phi i64 [{start}, %{before}], [{following}, %{self._block}]")
        for name, first, last in zip(names, carried, loop.carried, strict=True):
            self.do(f"{name} = phi T [{first}, %{before}], [{last}, %{self._block}]")
        self._lines += body
        self._enter(f"{label}.end")

    def unless(self, rare: str, usual: Sequence[str], instead: Callable[[], Sequence[str]]) -> list[str]:
        """The usual vectors or, on a branch that is seldom taken, those that `instead` computes."""
        label, before = f"rare{next(self._names)}", self._block
        self.do(f"br i1 {rare}, label %{label}, label %{label}.end, !prof !0")
        self._enter(label)
        others = instead()
        self.do(f"br label %{label}.end")
        after = self._block
        self._enter(f"{label}.end")
        return [
            self.let(f"phi T [{a}, %{before}], [{b}, %{after}]") for a, b in zip(usual, others, strict=True)
        ]
