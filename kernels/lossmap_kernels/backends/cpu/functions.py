"""The functions that are written out in the loop, where a call would spill every vector register.

Each is right to four units in the last place, and passes on infinities and NaN as libm does.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from math import erf, exp, factorial, log, pi, sqrt

import numpy as np
from numpy.polynomial.hermite import hermvander
from numpy.polynomial.polynomial import polysub

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.cpu.vectors import Vectors

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
_PI = Fraction("3.14159265358979323846264338327950288419716939937511")
_STEPS = 16
"""AVX-512 picks from this many values in one instruction."""


@cache
def _chebyshev(degree: int, low: float, high: float) -> Array:
    """The coefficients of a Chebyshev polynomial on an interval."""
    line = np.array([-(high + low), 2]) / (high - low)
    if degree < 2:
        return line if degree else np.ones(1)
    return polysub(
        2 * np.convolve(line, _chebyshev(degree - 1, low, high)), _chebyshev(degree - 2, low, high)
    )


@cache
def _economised(series: tuple[float, ...], low: float, high: float, degree: int) -> list[float]:
    """A power series cut to a degree, its higher terms folded in through Chebyshev polynomials.

    That comes within a few percent of the best polynomial on the interval.
    """
    coefficients = np.array(series)
    for top in range(len(series) - 1, degree, -1):
        wave = _chebyshev(top, low, high)
        coefficients = (coefficients - coefficients[top] / wave[top] * wave)[:top]
    return coefficients.tolist()


def _polynomial(coefficients: Sequence[float], x: Vectors) -> Vectors:
    value = x.fma(coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        value = value.fma(x, coefficient)
    return value


def _odd(x: Vectors, term: Callable[[int], float], reach: float, degrees: tuple[int, int]) -> Vectors:
    """x·(1 + Σ term(k)·x²ᵏ) for |x| up to `reach`, to a degree in x² for float64 and one for float32."""
    series = _economised(tuple(map(term, range(1, 20))), 0, reach**2, degrees[not x.double] - 1)
    return x * _polynomial([1, *series], x * x)


def _nearest(x: Vectors, factor: float, step: float = 1) -> tuple[Vectors, Vectors]:
    """x·factor rounded to a multiple of `step`: counted in the low bits of a float, and as a float."""
    shift = 1.5 * 2.0**x.info.nmant * step
    shifted = x.fma(factor, shift)
    return shifted, shifted - shift


def _reduced(x: Vectors, count: Vectors, period: Fraction, parts: int) -> Vectors:
    """x − count·period, with the period in several parts so that a large count loses no digits."""
    for _ in range(parts):
        part = float(x.info.dtype.type(period))
        x, period = count.fma(-part, x), period - Fraction(part)
    return x


@cache
def _roots_of_two() -> tuple[list[float], list[float]]:
    """2^(j/16), and the share of each that rounding left out."""
    heads = [2 ** (j / _STEPS) for j in range(_STEPS)]
    return heads, [float(2**j / Fraction(head) ** _STEPS - 1) / _STEPS for j, head in enumerate(heads)]


def _exp_parts(x: Vectors, low: float, high: float, fine: bool) -> tuple[Vectors, Vectors | float, Vectors]:
    """n, t and u with eˣ = 2^⌊n⌋·t·(1 + u), for x held within bounds. If `fine`, u has all its digits."""
    x, tabled = x.clip(low, high), x.double and x.can_pick
    step, degree = (1 / _STEPS, 5 + fine) if tabled else (1, 10 if x.double else 4 + fine)
    shifted, power = _nearest(x, 1 / log(2), step)
    rest, reach = _reduced(x, power, _LN2, 2), step * log(2) / 2
    series = _polynomial(
        _economised(tuple(1 / factorial(k + 1) for k in range(16)), -reach, reach, degree), rest
    )
    if not tabled:
        return power, 1, rest * series
    heads, tails = _roots_of_two()
    return power, shifted.pick(heads), rest.fma(series, shifted.pick(tails)) if fine else rest * series


def _exp(x: Vectors) -> Vectors:
    reach = 750 if x.double else 105
    power, root, small = _exp_parts(x, -reach, reach, fine=False)
    return small.fma(root, root).scaled(power)


def _tanh(x: Vectors) -> Vectors:
    power, root, small = _exp_parts(x + x, -40, 40, fine=True)
    scale = x.like(root).scaled(power)
    rise = scale.fma(small, scale - 1)  # e²ˣ − 1
    return rise / (rise + 2)


@cache
def _erf_pieces(step: float, degree: int) -> list[tuple[float, ...]]:
    """For each power of x − c, its coefficient in erf about each of the centres c = 0, step, 2·step…"""
    pieces = []
    for centre in step * np.arange(_STEPS):
        slope = 2 / sqrt(pi) * exp(-(centre**2))  # The higher derivatives are this times Hermite polynomials.
        series = tuple(slope * value / factorial(k + 1) for k, value in enumerate(hermvander(-centre, 21)[0]))
        pieces.append([erf(centre), *_economised(series, -step / 2, step / 2, degree - 1)])
    return list(zip(*pieces, strict=True))


def _erf(x: Vectors) -> Vectors:
    if not x.can_pick:
        return x.library("erf")
    step, degree = (13 / 32, 13) if x.double else (17 / 64, 6)
    size = abs(x).clip(None, step * (_STEPS - 1))
    shifted, count = _nearest(size, 1 / step)
    rest, (*lower, top) = count.fma(-step, size), _erf_pieces(step, degree)
    value = shifted.pick(top)
    for table in lower[::-1]:
        value = value.fma(rest, shifted.pick(table))
    return value.with_sign_of(x)


def quotient(above: Vectors, below: Vectors) -> Vectors:
    """A float64 division by multiplying, for a loop that would wait on the divider. Needs AVX-512."""
    rough = below.rough_reciprocal()
    error = (-below).fma(rough, 1)
    first = above * rough
    value = first.fma(error.fma(error, error).fma(error, error), first)
    return value.unless(value.compare("uno", value), lambda: above / below)  # Zeros and infinities give NaN.


def _sine(x: Vectors, name: str) -> Vectors:
    """sin x = ±sin r, with x = n·π + r. The cosine is the same about the odd multiples of π/2."""
    if name == "sin":
        shifted, turns = _nearest(x, 1 / pi)
    else:
        shifted, turns = _nearest(x.fma(1 / pi, 0.5), 1)
        turns -= 0.5
    rest = _reduced(x, turns, _PI, 3).bitwise("xor", shifted.bitwise("shl", x.info.bits - 1))
    value = _odd(rest, lambda k: (-1) ** k / factorial(2 * k + 1), 1.58, (8, 4))
    return value.unless(abs(x).compare("ogt", 1e12 if x.double else 3e4), lambda: x.library(name))


def _arctan(x: Vectors) -> Vectors:
    """Brought within tan(π/8) of zero by one division: of |x| − 1 by |x| + 1, or of −1 by |x|."""
    size, reach = abs(x), sqrt(2) - 1
    middle, far = size.compare("ogt", reach), size.compare("ogt", 1 / reach)
    above, below = far.select(-1, middle.select(size - 1, size)), far.select(size, middle.select(size + 1, 1))
    angle = _odd(above / below, lambda k: (-1) ** k / (2 * k + 1), reach, (11, 5))
    return (angle + far.select(pi / 2, middle.select(pi / 4, 0))).with_sign_of(x)


def _logarithm(x: Vectors, name: str) -> Vectors:
    """log w = n·ln 2 + 2·artanh(f/(2 + f)), with w = 2ⁿ·(1 + f) and 1 + f within √2 of 1."""
    whole, info = x + 1 if name == "log1p" else x, x.info
    integer = np.dtype(f"int{info.bits}")
    exponent = whole.bitwise("sub", int(info.dtype.type(sqrt(0.5)).view(integer))).bitwise("ashr", info.nmant)
    fraction = whole.bitwise("sub", exponent.bitwise("shl", info.nmant)) - 1
    power = exponent.integers_as_reals()
    if name == "log1p":  # Near zero, x itself has the digits that 1 + x lost.
        fraction = power.compare("oeq", 0).select(x, fraction)
    twice = _odd(fraction / fraction.fma(0.5, 1), lambda k: 0.25**k / (2 * k + 1), 0.3432, (7, 3))
    # Zero, negatives, subnormals, infinity and NaN are those that clipping changes, or that equal nothing.
    unusual = whole.clip(float(info.tiny), float(info.max)).compare("une", whole)
    return power.fma(log(2), twice).unless(unusual, lambda: x.library(name))


INLINED: dict[str, Callable[[Vectors], Vectors]] = {
    "exp": _exp,
    "tanh": _tanh,
    "erf": _erf,
    "arctan": _arctan,
    "sin": lambda x: _sine(x, "sin"),
    "cos": lambda x: _sine(x, "cos"),
    "log": lambda x: _logarithm(x, "log"),
    "log1p": lambda x: _logarithm(x, "log1p"),
}

MAY_OVERSHOOT = ("sin", "cos", "erf")
"""These can pass ±1 by a last digit, so the edge of a domain gets the library's."""
