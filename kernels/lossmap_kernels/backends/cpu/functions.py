"""The functions that are written out in the loop, where a call would spill every vector register.

Each is right to four units in the last place, and passes on infinities and NaN as libm does.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from math import erf, exp, factorial, log, pi, sqrt

import numpy as np
from numpy.polynomial.hermite import hermvander

from lossmap_kernels.backends.cpu.polynomials import economised, polynomial
from lossmap_kernels.backends.cpu.vectors import Vectors
from lossmap_kernels.symbolic.polygamma import BERNOULLI

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
_PI = Fraction("3.14159265358979323846264338327950288419716939937511")
_STEPS = 16
"""AVX-512 picks from this many values in one instruction."""

_TANH_ABOVE = (0.999999979, 0.133810243, 0.00349558662, 2.06090586e-05, 1.33546304e-08)
_TANH_BELOW = (1.0, 0.467143399, 0.0258769764, 0.00032856324, 7.77654521e-07)
_ERF_ABOVE = (1.12837914, 0.19354586, 0.0531018555, 0.00388338018, 0.000284567064, 1.98678037e-06)
_ERF_BELOW = (1.0, 0.504858107, 0.115350334, 0.0152073222, 0.00118558064, 3.74202161e-05)
"""For `_odd_ratio`, fitted for the least relative error, which is under 3e-8."""


def _odd(x: Vectors, term: Callable[[int], float], reach: float, degrees: tuple[int, int]) -> Vectors:
    """x·(1 + Σ term(k)·x²ᵏ) for |x| up to `reach`, to a degree in x² for float64 and one for float32."""
    series = economised(tuple(map(term, range(1, 20))), 0, reach**2, degrees[not x.double] - 1)
    square = x * x
    return x * polynomial(series, square).fma(square, 1)


def _odd_ratio(x: Vectors, above: Sequence[float], below: Sequence[float], reach: float) -> Vectors:
    """x·P(x²)/Q(x²), for a function that float32 cannot tell from ±1 beyond `reach`."""
    x = x.clip(-reach, reach)
    square = x * x
    return x * polynomial(above, square) / polynomial(below, square)


def _nearest(x: Vectors, factor: float, step: float = 1, bias: int = 0) -> tuple[Vectors, Vectors]:
    """x·factor rounded to a multiple of `step`: counted from `bias` in a float's low bits, and as a float."""
    shift = 1.5 * 2.0**x.info.nmant * step + bias
    shifted = x.fma(factor, shift)
    return shifted, shifted - shift


def _reduced(x: Vectors, count: Vectors, period: Fraction, parts: int) -> Vectors:
    """x − count·period, with the period in several parts so that a large count loses no digits."""
    for _ in range(parts):
        part = float(x.info.dtype.type(period))
        x, period = count.fma(-part, x), period - Fraction(part)
    return x


def _coth(rest: Vectors, term: Vectors) -> Vectors:
    """r·coth(r/2) − 2 + `term`, for |r| up to ln 2/2. With R = r·coth(r/2), eʳ is (R + r)/(R − r).

    Being even, R takes half the terms that eʳ does.
    """
    series = tuple(2 * number / factorial(2 * k) for k, number in enumerate(BERNOULLI, 1))
    coefficients, square = economised(series, 0, (log(2) / 2) ** 2, 4 if rest.double else 1), rest * rest
    return polynomial(coefficients, square).fma(square, term)


def _expm1(rest: Vectors, reach: float) -> Vectors:
    """In float64, only for a sixteenth of the usual reach."""
    series = tuple(1 / factorial(k + 1) for k in range(16))
    return rest * polynomial(economised(series, -reach, reach, 5 if rest.double else 4), rest)


def _exp(x: Vectors) -> Vectors:
    """eˣ = 2ⁿ·eʳ, with x = n·ln 2 + r."""
    reach = 750 if x.double else 105
    x = x.clip(-reach, reach)
    if x.can_pick:
        return _exp_by_table(x)
    shifted, power = _nearest(x, 1 / log(2), bias=2 * x.bias)
    rest = _reduced(x, power, _LN2, 2)
    small = (rest + rest) / _coth(rest, rest.like(2) - rest) if x.double else _expm1(rest, log(2) / 2)
    half = shifted.bitwise("lshr", 1)  # 2ⁿ in two factors, as n may not fit in an exponent.
    first, second = half.as_exponent(), shifted.bitwise("sub", half).as_exponent()
    return small.fma(first, first) * second


def _exp_by_table(x: Vectors) -> Vectors:
    """For AVX-512. In float64, n goes in sixteenths."""
    step = 1 / _STEPS if x.double else 1
    shifted, power = _nearest(x, 1 / log(2), step)
    small = _expm1(_reduced(x, power, _LN2, 2), step * log(2) / 2)
    root = shifted.pick([2 ** (j / _STEPS) for j in range(_STEPS)]) if x.double else 1
    return small.fma(root, root).scaled(power)


def _tanh(x: Vectors) -> Vectors:
    """(e²ˣ − 1)/(e²ˣ + 1), in one division. The slope damps what ln 2 loses to rounding."""
    size = abs(x).clip(None, 20)
    shifted, power = _nearest(size, 2 / log(2), bias=x.bias)
    rest, scale = _reduced(size + size, power, _LN2, 1), shifted.as_exponent()
    both, twice = _coth(rest, rest + 2), rest + rest
    return ((scale - 1).fma(both, twice) / (scale + 1).fma(both, -twice)).with_sign_of(x)


@cache
def _erf_pieces(step: float, degree: int) -> list[tuple[float, ...]]:
    """For each power of x − c, its coefficient in erf about each of the centres c = 0, step, 2·step…"""
    pieces = []
    for centre in step * np.arange(_STEPS):
        slope = 2 / sqrt(pi) * exp(-(centre**2))  # The higher derivatives are this times Hermite polynomials.
        series = tuple(slope * value / factorial(k + 1) for k, value in enumerate(hermvander(-centre, 21)[0]))
        pieces.append([erf(centre), *economised(series, -step / 2, step / 2, degree - 1)])
    return list(zip(*pieces, strict=True))


def _erf(x: Vectors) -> Vectors:
    if not (x.can_pick and x.double):
        return x.library("erf")
    step, degree = 13 / 32, 13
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
    whole, info, bits_of = x + 1 if name == "log1p" else x, x.info, x.code.bits_of
    exponent = whole.bitwise("add", bits_of(1) - bits_of(sqrt(0.5))).bitwise("and", bits_of(np.inf))
    shrink = x.like(2.0**x.bias).bitwise("sub", exponent)  # 2⁻ⁿ
    unit = 2.0**info.nmant  # A whole number in its low bits is added to it.
    power = exponent.bitwise("lshr", info.nmant).bitwise("or", bits_of(unit)) - (unit + x.bias)
    fraction = x.fma(shrink, shrink - 1 if name == "log1p" else -1)
    twice = _twice_artanh(fraction, 0.3432, (7, 3))
    # Zero, negatives, subnormals, infinity and NaN are those that clipping changes, or that equal nothing.
    unusual = whole.clip(float(info.tiny), float(info.max) / 4).compare("une", whole)
    return power.fma(log(2), twice).unless(unusual, lambda: x.library(name))


def log1p_of_fraction(x: Vectors) -> Vectors:
    """For x from 0 to 1, which needs no reducing."""
    return _twice_artanh(x, 2 / 3, (10, 4))


def _twice_artanh(fraction: Vectors, reach: float, degrees: tuple[int, int]) -> Vectors:
    """log(1 + f) = 2·artanh(t/2), with t = 2f/(2 + f) within `reach`."""
    return _odd(fraction / fraction.fma(0.5, 1), lambda k: 0.25**k / (2 * k + 1), reach, degrees)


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

IN_FLOAT32: dict[str, Callable[[Vectors], Vectors]] = {
    "tanh": lambda x: _odd_ratio(x, _TANH_ABOVE, _TANH_BELOW, 9).clip(-1, 1),
    "erf": lambda x: _odd_ratio(x, _ERF_ABOVE, _ERF_BELOW, 4),
}
"""Quicker, but they waver in the last digit near ±1, so the edge of a domain never gets them."""

MAY_OVERSHOOT = ("sin", "cos", "erf")
"""These can pass ±1 by a last digit, so the edge of a domain gets the library's."""
