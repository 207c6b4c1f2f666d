"""The derivatives of lgamma, written in simpler operators, since neither libm nor CUDA has them."""

from math import factorial, pi

from lossmap_kernels.symbolic.graph import ZERO, Node, apply, total, whole_power

_SHIFT = 10
"""From here up, Stirling's series reaches float64 with these Bernoulli numbers B₂, B₄…"""
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def polygamma(order: Node, u: Node) -> Node:
    """ψ⁽ⁿ⁾(u) for a constant order n: digamma at 0, trigamma at 1.

    Below zero it is the n-th derivative of the reflection ψ(u) = ψ(1 − u) − π·cot(πu).
    """
    n, is_negative = int(order.value), apply("lt", u, 0)
    direct = _above_zero(n, apply("where", is_negative, 1 - u, u))
    reflected = (-1) ** n * direct - pi * _cotangent_derivative(n, u)
    return apply("where", is_negative, reflected, direct)


def _above_zero(n: int, z: Node) -> Node:
    """Stirling's series at z + 10, brought down to z by ψ(z) = ψ(z + 1) − 1/z."""
    far = z + _SHIFT
    small = 1 / far
    steps = total([whole_power(1 / (z + k), n + 1) for k in range(_SHIFT)])
    leading = factorial(n - 1) * whole_power(small, n) if n else -apply("log", far)
    series = [b * factorial(2 * k + n - 1) / factorial(2 * k) for k, b in enumerate(BERNOULLI, start=1)]
    rest = whole_power(small, n + 1) * (factorial(n) / 2 + small * _polynomial(series, small * small))
    return (-1) ** (n + 1) * (factorial(n) * steps + (leading + rest))


def _cotangent_derivative(n: int, u: Node) -> Node:
    """Of t = cot(πu). Each is a polynomial in t, because t′ = −π·(1 + t²)."""
    coefficients = [0.0, 1.0]
    for _ in range(n):
        slope = [k * c for k, c in enumerate(coefficients)][1:]
        coefficients = [-pi * (a + b) for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    # Whole periods come off exactly before π rounds the rest, which keeps the digits beside a pole.
    rest = u - apply("floor", u + 0.5)
    return _polynomial(coefficients, 1 / apply("tan", pi * rest))


def _polynomial(coefficients: list[float], x: Node) -> Node:
    value = ZERO
    for coefficient in reversed(coefficients):
        value = value * x + coefficient
    return value
