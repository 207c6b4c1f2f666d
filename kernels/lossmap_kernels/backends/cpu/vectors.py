"""Arithmetic that writes LLVM instructions, on several vectors in turn so that their long chains overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from lossmap_kernels.backends.cpu.assembly import Assembly


@dataclass(frozen=True)
class Vectors:
    """The names of some vectors of reals, or of masks."""

    code: Assembly
    names: Sequence[str]

    @property
    def info(self) -> np.finfo[Any]:
        return np.finfo(self.code.dtype)

    @property
    def double(self) -> bool:
        return self.code.bits == 64

    def like(self, value: Vectors | float) -> Vectors:
        if isinstance(value, Vectors):
            return value
        return self._all(self.code.pooled(self.code.bits_of(value), "T"))

    def _all(self, literal: str) -> Vectors:
        return Vectors(self.code, [literal] * len(self.names))

    def _each(self, instruction: str, *others: Vectors | float) -> Vectors:
        operands = zip(self.names, *(self.like(other).names for other in others), strict=True)
        return Vectors(self.code, [self.code.let(instruction.format(*names)) for names in operands])

    def __add__(self, other: Vectors | float) -> Vectors:
        return self._each("fadd contract T {}, {}", other)

    def __sub__(self, other: Vectors | float) -> Vectors:
        return self._each("fsub T {}, {}", other)

    def __mul__(self, other: Vectors | float) -> Vectors:
        return self._each("fmul contract T {}, {}", other)

    def __truediv__(self, other: Vectors | float) -> Vectors:
        return self._each("fdiv T {}, {}", other)

    def __neg__(self) -> Vectors:
        return self._each("fneg T {}")

    def __abs__(self) -> Vectors:
        return self._each("call T @llvm.fabs.V(T {})")

    def fma(self, factor: Vectors | float, term: Vectors | float) -> Vectors:
        return self._each("call T @llvm.fmuladd.V(T {}, T {}, T {})", factor, term)

    def with_sign_of(self, other: Vectors) -> Vectors:
        return self._each("call T @llvm.copysign.V(T {}, T {})", other)

    def compare(self, predicate: str, other: Vectors | float) -> Vectors:
        return self._each(f"fcmp {predicate} T {{}}, {{}}", other)

    def select(self, chosen: Vectors | float, otherwise: Vectors | float) -> Vectors:
        return self._each("select B {}, T {}, T {}", chosen, otherwise)

    def clip(self, low: float | None, high: float) -> Vectors:
        """NaN passes."""
        raised = self if low is None else self.compare("olt", floor := self.like(low)).select(floor, self)
        return raised.compare("ogt", ceiling := self.like(high)).select(ceiling, raised)

    def _bits(self) -> Vectors:
        return self._each("bitcast T {} to N")

    def bitwise(self, op: str, other: Vectors | int) -> Vectors:
        """An integer instruction on the reals' bits."""
        if isinstance(other, Vectors):
            bits = other._bits()
        else:  # A shift is quicker by a literal.
            bits = self._all(self.code.integer(other) if "sh" in op else self.code.pooled(other, "N"))
        return self._bits()._each(f"{op} N {{}}, {{}}", bits)._each("bitcast N {} to T")

    @property
    def bias(self) -> int:
        """Of the exponent."""
        return self.info.maxexp - 1

    def as_exponent(self) -> Vectors:
        """The power of two whose biased exponent is in the lowest bits."""
        return self.bitwise("shl", self.info.nmant)

    @property
    def can_pick(self) -> bool:
        return self.code.target.bits == 512

    def pick(self, table: Sequence[float]) -> Vectors:
        """From 16 doubles, by the lowest four bits."""
        words = [self.code.literal(value) for value in table]
        call = f"vpermi2var.pd.512(T <{', '.join(words[:8])}>, N {{}}, T <{', '.join(words[8:])}>)"
        return self._bits()._each(f"call T @llvm.x86.avx512.{call}")

    def rough_reciprocal(self) -> Vectors:
        """Right to 14 bits."""
        return self._each("call T @llvm.x86.avx512.rcp14.pd.512(T {0}, T {0}, i8 -1)")

    def scaled(self, power: Vectors) -> Vectors:
        """Times 2^⌊power⌋, through overflow and the subnormals."""
        name = f"llvm.x86.avx512.mask.scalef.{'pd' if self.double else 'ps'}.512"
        return self._each(f"call T @{name}(T {{0}}, T {{1}}, T {{0}}, i{self.code.lanes} -1, i32 4)", power)

    def library(self, name: str, *others: Vectors) -> Vectors:
        operands = zip(self.names, *(other.names for other in others), strict=True)
        return Vectors(self.code, [self.code.library(name, names) for names in operands])

    def unless(self, rare: Vectors, instead: Callable[[], Vectors]) -> Vectors:
        """Other values in the rare lanes, computed on a branch that is taken only if there is one."""
        code = self.code
        merged = reduce(lambda a, b: code.let(f"or B {a}, {b}"), rare.names)
        taken = code.let(f"call i1 @llvm.vector.reduce.or.v{code.lanes}i1(B {merged})")
        return Vectors(self.code, code.unless(taken, self.names, lambda: rare.select(instead(), self).names))
