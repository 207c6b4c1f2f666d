"""The functions that are written out in the loop, where a call would spill every vector register.

Each takes several vectors and emits their instructions in turn, so that their long chains overlap.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce
from math import factorial, log, pi

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from lossmap_kernels.backends.cpu.assembly import Assembly

Vectors = list[str]

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
_PI = Fraction("3.14159265358979323846264338327950288419716939937511")


@cache
def _economised(series: tuple[float, ...], low: float, high: float, degree: int) -> list[float]:
    """A power series cut to a degree, its higher terms folded in through Chebyshev polynomials.

    That comes within a few percent of the best polynomial on the interval.
    """
    coefficients = np.array(series)
    for top in range(len(series) - 1, degree, -1):
        wave = Chebyshev.basis(top, domain=[low, high]).convert(kind=Polynomial).coef
        coefficients = (coefficients - coefficients[top] / wave[top] * wave)[:top]
    return coefficients.tolist()


def _polynomial(code: Assembly, coefficients: Sequence[float], xs: Vectors) -> Vectors:
    values = [code.constant(coefficients[-1])] * len(xs)
    for coefficient in coefficients[-2::-1]:
        values = [code.fma(value, x, code.constant(coefficient)) for value, x in zip(values, xs, strict=True)]
    return values


def _nearest(code: Assembly, xs: Vectors, factor: float) -> tuple[Vectors, Vectors]:
    """x·factor rounded to a whole number: in the low bits of a float, and as a float."""
    shift = code.constant(1.5 * 2.0 ** np.finfo(code.dtype).nmant)
    shifted = [code.fma(x, code.constant(factor), shift) for x in xs]
    return shifted, [code.let(f"fsub T {value}, {shift}") for value in shifted]


def _reduce(code: Assembly, xs: Vectors, counts: Vectors, period: Fraction, parts: int) -> Vectors:
    """x − count·period, with the period in several parts so that a large count loses no digits."""
    for _ in range(parts):
        part = float(code.dtype.type(period))
        period -= Fraction(part)
        xs = [code.fma(count, code.constant(-part), x) for count, x in zip(counts, xs, strict=True)]
    return xs


def _clamp(code: Assembly, x: str, predicate: str, bound: float) -> str:
    limit = code.constant(bound)
    return code.let(
        f"select B {code.let(f'fcmp {predicate} T {x}, {limit}')}, T {limit}, T {x}"
    )  # NaN passes.


def _scale(code: Assembly, value: str, power: str) -> str:
    """value·2^power, through overflow and the subnormals."""
    if code.target.bits == 512:
        name = f"llvm.x86.avx512.mask.scalef.{'pd' if code.bits == 64 else 'ps'}.512"
        return code.let(f"call T @{name}(T {value}, T {power}, T {value}, i{code.lanes} -1, i32 4)")
    info = np.finfo(code.dtype)
    shift = code.constant(1.5 * 2.0**info.nmant + info.maxexp - 1)  # The exponent's bias comes with it.
    first = code.fma(power, code.constant(0.5), shift)  # Two halves, as one may not fit in an exponent.
    rest = code.let(f"fsub T {power}, {code.let(f'fsub T {first}, {shift}')}")
    for half in (first, code.let(f"fadd T {rest}, {shift}")):
        bits = code.let(f"shl N {code.let(f'bitcast T {half} to N')}, {code.integer(info.nmant)}")
        value = code.let(f"fmul T {value}, {code.let(f'bitcast N {bits} to T')}")
    return value


def _exp(code: Assembly, xs: Vectors) -> Vectors:
    """eˣ = 2ⁿ·(1 + r·q(r)), with x = n·ln 2 + r."""
    reach, degree = (750, 10) if code.bits == 64 else (105, 4)
    xs = [_clamp(code, _clamp(code, x, "olt", -reach), "ogt", reach) for x in xs]
    _, powers = _nearest(code, xs, 1 / log(2))
    rests = _reduce(code, xs, powers, _LN2, 2)
    series = _economised(tuple(1 / factorial(k + 1) for k in range(16)), -log(2) / 2, log(2) / 2, degree)
    values = _polynomial(code, [1, *series], rests)
    return [_scale(code, value, power) for value, power in zip(values, powers, strict=True)]


def _sine(code: Assembly, xs: Vectors, name: str) -> Vectors:
    """sin x = ±r·q(r²), with x = n·π + r. The cosine is the same about the odd multiples of π/2."""
    reach, degree = (1e12, 8) if code.bits == 64 else (3e4, 4)
    if name == "sin":
        shifted, turns = _nearest(code, xs, 1 / pi)
    else:
        shifted, turns = _nearest(
            code, [code.fma(x, code.constant(1 / pi), code.constant(0.5)) for x in xs], 1
        )
        turns = [code.let(f"fsub T {turn}, {code.constant(0.5)}") for turn in turns]
    rests = _reduce(code, xs, turns, _PI, 3)
    series = _economised(tuple((-1) ** (k + 1) / factorial(2 * k + 3) for k in range(13)), 0, 2.5, degree - 1)
    ratios = _polynomial(code, [1, *series], [code.let(f"fmul T {rest}, {rest}") for rest in rests])
    values = []
    for rest, ratio, parity in zip(rests, ratios, shifted, strict=True):
        sign = code.let(f"shl N {code.let(f'bitcast T {parity} to N')}, {code.integer(code.bits - 1)}")
        signed = code.let(f"xor N {code.let(f'bitcast T {rest} to N')}, {sign}")
        values.append(code.let(f"fmul contract T {code.let(f'bitcast N {signed} to T')}, {ratio}"))
    sizes = [code.let(f"call T @llvm.fabs.V(T {x})") for x in xs]
    far = [code.let(f"fcmp ogt T {size}, {code.constant(reach)}") for size in sizes]
    any_far = reduce(lambda a, b: code.let(f"or B {a}, {b}"), far)

    def from_library() -> Vectors:
        return [
            code.let(f"select B {lanes}, T {code.library(name, [x])}, T {value}")
            for lanes, x, value in zip(far, xs, values, strict=True)
        ]

    return code.unless(
        code.let(f"call i1 @llvm.vector.reduce.or.v{code.lanes}i1(B {any_far})"), values, from_library
    )


INLINED: dict[str, Callable[[Assembly, Vectors], Vectors]] = {
    "exp": _exp,
    "sin": lambda code, xs: _sine(code, xs, "sin"),
    "cos": lambda code, xs: _sine(code, xs, "cos"),
}

MAY_OVERSHOOT = ("sin", "cos")
"""These can pass ±1 by a last digit, so the edge of a domain gets the library's."""
