"""Interval arithmetic in the complex plane: where a function's values lie, given where its arguments do.

A rule gives NaN unless the function is analytic throughout, as it is not at a pole, a cut or a kink. A kink
does no harm in a quantity that is real, since that does not move with the complex variable.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import pi
from typing import Any

import numpy as np


@dataclass(slots=True)
class Enclosure:
    """Rectangles about the real axis: low ≤ Re z ≤ high and |Im z| ≤ height. The three broadcast.

    A disc would be as high as it is wide, so a long real range would reach every pole nearby.
    """

    low: Any
    high: Any
    height: Any = 0.0

    @classmethod
    def at(cls, value: Any) -> Enclosure:
        return cls(value, value)

    @property
    def nearest(self) -> Any:
        """The least |Re z|."""
        return np.maximum(np.maximum(self.low, -self.high), 0)

    @property
    def farthest(self) -> Any:
        return np.maximum(-self.low, self.high)

    @property
    def certain_height(self) -> Any:
        """Infinite unless all is analytic and finite."""
        is_finite = np.isfinite(self.low) & np.isfinite(self.high) & np.isfinite(self.height)
        return np.where(is_finite, self.height, np.inf)

    def only_if(self, valid: Any) -> Enclosure:
        spoilt = np.where(valid, 0, np.nan)
        return Enclosure(self.low + spoilt, self.high + spoilt, self.height + spoilt)

    def shifted(self, by: float) -> Enclosure:
        return Enclosure(self.low + by, self.high + by, self.height)

    def scaled(self, by: float) -> Enclosure:
        ends = (self.low, self.high) if by >= 0 else (self.high, self.low)
        return Enclosure(by * ends[0], by * ends[1], abs(by) * self.height)

    def __neg__(self) -> Enclosure:
        return Enclosure(-self.high, -self.low, self.height)

    def __add__(self, other: Enclosure) -> Enclosure:
        return Enclosure(self.low + other.low, self.high + other.high, self.height + other.height)

    def __sub__(self, other: Enclosure) -> Enclosure:
        return Enclosure(self.low - other.high, self.high - other.low, self.height + other.height)

    def __mul__(self, other: Enclosure) -> Enclosure:
        for factor, rest in ((self, other), (other, self)):
            if (
                factor.low is factor.high
                and isinstance(factor.low + factor.height, float)
                and not factor.height
            ):
                return rest.scaled(factor.low)
        both, farthest = self.height * other.height, self.farthest
        if self is other:
            return Enclosure(self.nearest**2 - both, farthest**2, 2 * farthest * self.height)
        low, high = _product(self.low, self.high, other.low, other.high)
        return Enclosure(low - both, high + both, farthest * other.height + other.farthest * self.height)

    def __truediv__(self, other: Enclosure) -> Enclosure:
        return self * reciprocal(other)


Rule = Callable[..., Enclosure]

_ZERO, _ONE = Enclosure.at(0.0), Enclosure.at(1.0)
_LEAST_LOG = -746.0
"""Below the logarithm of any positive float."""


def _product(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    """The range of a product of two real ranges."""
    ac, ad, bc, bd = a * c, a * d, b * c, b * d
    low = np.minimum(np.minimum(ac, ad), np.minimum(bc, bd))
    return low, np.maximum(np.maximum(ac, ad), np.maximum(bc, bd))


def _pick(chosen: Any, first: Enclosure, second: Enclosure) -> Enclosure:
    parts = ((first.low, second.low), (first.high, second.high), (first.height, second.height))
    return Enclosure(*(np.where(chosen, *pair) for pair in parts))


def _hull(u: Enclosure, v: Enclosure) -> Enclosure:
    return Enclosure(np.minimum(u.low, v.low), np.maximum(u.high, v.high), np.maximum(u.height, v.height))


def reciprocal(z: Enclosure) -> Enclosure:
    near, far = z.nearest, z.farthest
    near = np.where(near > 0, near, np.nan)
    least = 1 / np.maximum(near + z.height * (z.height / near), far + z.height * (z.height / far))
    steepest, is_positive = np.minimum(z.height, near) / near, z.low > 0
    low, high = np.where(is_positive, least, -1 / near), np.where(is_positive, 1 / near, -least)
    return Enclosure(low, high, steepest / (1 + steepest**2) / near)


def exp(z: Enclosure) -> Enclosure:
    high, turned = np.exp(z.high), np.cos(np.minimum(z.height, pi))
    low = np.minimum(turned * np.exp(z.low), turned * high)
    return Enclosure(low, high, high * np.sin(np.minimum(z.height, pi / 2)))


def log(z: Enclosure) -> Enclosure:
    low = np.where(z.low > 0, z.low, np.nan)
    return Enclosure(np.log(low), np.log(np.hypot(z.high, z.height)), np.arctan(z.height / low))


def sqrt(z: Enclosure) -> Enclosure:
    low = np.sqrt(z.low)
    height = np.where(z.height == 0, 0, z.height / (2 * low))
    return Enclosure(low, np.sqrt(np.hypot(z.high, z.height) / 2 + z.high / 2), height).only_if(
        height < np.inf
    )


def power(base: Enclosure, exponent: Enclosure) -> Enclosure:
    """A real base may reach zero, as a dose does, under an exponent that stays positive."""
    from_zero = (base.low == 0) & (base.height == 0) & (exponent.low > 0)
    logs = _pick(from_zero, Enclosure(_LEAST_LOG, np.maximum(np.log(base.high), _LEAST_LOG)), log(base))
    powers = exp(exponent * logs)
    return _pick(from_zero, _hull(powers, _ZERO), powers)


def sin(z: Enclosure) -> Enclosure:
    def passes(angle: float) -> Any:
        return np.floor((z.high - angle) / (2 * pi)) >= np.ceil((z.low - angle) / (2 * pi))

    first, last, stretch = np.sin(z.low), np.sin(z.high), np.cosh(z.height)
    low = np.where(passes(-pi / 2), -1, np.minimum(first, last))
    high = np.where(passes(pi / 2), 1, np.maximum(first, last))
    waves = Enclosure(np.minimum(low, low * stretch), np.maximum(high, high * stretch), np.sinh(z.height))
    return waves.only_if(np.isfinite(first + last))


def cos(z: Enclosure) -> Enclosure:
    return sin(z.shifted(pi / 2))


def cosh(z: Enclosure) -> Enclosure:
    high, turned = np.cosh(z.farthest), np.cos(np.minimum(z.height, pi))
    low = np.minimum(turned * np.cosh(z.nearest), turned * high)
    return Enclosure(low, high, np.sinh(z.farthest) * np.sin(np.minimum(z.height, pi / 2)))


def tanh(z: Enclosure) -> Enclosure:
    """tanh(x + iy) = (sinh 2x + i·sin 2y)/(cosh 2x + cos 2y)."""
    flat, turned = np.cosh(2 * np.minimum(z.nearest, 300)), np.cos(np.minimum(2 * z.height, pi))
    below = np.where(flat + turned > 1e-6, flat + turned, np.nan)
    gain, most = (flat + 1) / below, 1 / np.sqrt(1 - np.minimum(turned, 0) ** 2)
    low, high = np.tanh(z.low), np.tanh(z.high)
    low, high = (
        np.maximum(np.minimum(low, gain * low), -most),
        np.minimum(np.maximum(high, gain * high), most),
    )
    return Enclosure(low, high, np.sin(np.minimum(2 * z.height, pi / 2)) / below)


def sigmoid(z: Enclosure) -> Enclosure:
    return tanh(z.scaled(0.5)).scaled(0.5).shifted(0.5)


def softplus(z: Enclosure) -> Enclosure:
    """Below its poles at ±iπ, |1 + eᶻ| is at least (1 + eˣ)·cos(y/2), and its angle at most y.

    To either side of them it is 0 or z at any height, but for log(1 + e^∓ᶻ).
    """
    height = np.where(z.height < 3.1, z.height, np.nan)
    below = Enclosure(np.logaddexp(0, z.low) + np.log(np.cos(height / 2)), np.logaddexp(0, z.high), height)
    rest, slope = -np.log(-np.expm1(-np.where(z.nearest > 0, z.nearest, np.nan))), z.low > 0
    aside = Enclosure(slope * z.low - rest, slope * z.high + rest, slope * z.height + rest)
    return _pick((z.height >= 3.1) | (aside.height < z.height), aside, below)


def by_slope(function: Callable[[Any], Any], slope: Rule) -> Rule:
    """For a monotone function: f(x + iy) = f(x) + i∫f′(x + it)dt."""

    def rule(z: Enclosure) -> Enclosure:
        first, last = function(np.asarray(z.low)), function(np.asarray(z.high))
        slopes = _pick(z.height == 0, _ZERO, slope(z))
        low, high, stray = np.minimum(first, last), np.maximum(first, last), z.height * slopes.height
        return Enclosure(low - stray, high + stray, z.height * slopes.farthest)

    return rule


def arctan_slope(z: Enclosure) -> Enclosure:
    return reciprocal((z * z).shifted(1))


def arcsin_slope(z: Enclosure) -> Enclosure:
    return reciprocal(sqrt(_ONE - z * z))


def erf_slope(z: Enclosure) -> Enclosure:
    return exp(-(z * z)).scaled(2 / pi**0.5)


def angle(y: Enclosure, x: Enclosure) -> Enclosure:
    return _pick(x.low > 0, by_slope(np.arctan, arctan_slope)(y / x), _real_only(-pi, pi, x + y))


def lgamma(z: Enclosure) -> Enclosure:
    """It is convex to the right of zero, with |f″| ≤ 1/x + 1/x² at any height."""
    from scipy.special import digamma, gammaln

    low = np.where(z.low > 0, z.low, np.nan)
    stray = z.height**2 / 2 * (1 / low + 1 / low**2)
    least = gammaln(np.clip(1.4616321449683623, low, z.high))
    most = np.maximum(gammaln(low), gammaln(z.high))
    return Enclosure(
        least - stray, most + stray, z.height * np.maximum(-digamma(low), digamma(z.high)) + stray
    )


def _real_only(low: Any, high: Any, of: Enclosure) -> Enclosure:
    return Enclosure(low, high).only_if(_is_decided(of, False))


def by_sign(test: Enclosure, below: Enclosure, at: Enclosure, above: Enclosure) -> Enclosure:
    """One of three, as another quantity is below, at or above zero."""
    either = _hull(_pick(test.low < 0, below, at), _hull(at, _pick(test.high > 0, above, at)))
    chosen = _pick(test.low > 0, above, _pick(test.high < 0, below, either))
    return chosen.only_if(_is_decided(test, test.nearest > 0))


def _is_decided(test: Enclosure, is_clear: Any) -> Any:
    """Whether no complex value of the variable changes the outcome of a test."""
    return (test.low <= test.high) & np.where(is_clear, test.height >= 0, test.height == 0)


def steps(below: float, at: float, above: float) -> Rule:
    """For the sign of one argument, or a comparison of two."""
    levels = [Enclosure.at(float(level)) for level in (below, at, above)]
    return lambda u, v=_ZERO: by_sign(u - v, *levels)


def maximum(u: Enclosure, v: Enclosure = _ZERO) -> Enclosure:
    both = Enclosure(np.maximum(u.low, v.low), np.maximum(u.high, v.high), np.maximum(u.height, v.height))
    chosen = by_sign(u - v, v, both, u)
    return _pick((u.height == 0) & (v.height == 0), both, chosen)


def absolute(z: Enclosure) -> Enclosure:
    return Enclosure(z.nearest, z.farthest, z.height).only_if((z.height == 0) | (z.nearest > 0))


def floor(z: Enclosure) -> Enclosure:
    low, high = np.floor(z.low), np.floor(z.high)
    return Enclosure(low, high).only_if(_is_decided(z, (low == high) & (low < z.low)))


def where(test: Enclosure, u: Enclosure, v: Enclosure) -> Enclosure:
    return by_sign(test, u, v, u)


def times(u: Enclosure, v: Enclosure) -> Enclosure:
    return _pick((v.farthest == 0) & (v.height == 0), _ZERO, u * v)
