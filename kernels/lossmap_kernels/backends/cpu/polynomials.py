"""Short polynomials that stand in for power series on an interval, and their quick evaluation."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polysub

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.cpu.vectors import Vectors

_LONG = 7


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
def economised(series: tuple[float, ...], low: float, high: float, degree: int) -> list[float]:
    """A power series cut to a degree, its higher terms folded in through Chebyshev polynomials.

    That comes within a few percent of the best polynomial on the interval.
    """
    coefficients = np.array(series)
    for top in range(len(series) - 1, degree, -1):
        wave = _chebyshev(top, low, high)
        coefficients = (coefficients - coefficients[top] / wave[top] * wave)[:top]
    return coefficients.tolist()


def polynomial(coefficients: Sequence[float], x: Vectors) -> Vectors:
    """By Horner's rule. A long one takes its odd and even terms apart, as two chains of half the latency."""
    if len(coefficients) < _LONG:
        return _horner(coefficients, x)
    square = x * x
    return _horner(coefficients[1::2], square).fma(x, _horner(coefficients[::2], square))


def _horner(coefficients: Sequence[float], x: Vectors) -> Vectors:
    value = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = value.fma(x, coefficient)
    return value
