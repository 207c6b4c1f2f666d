"""The functions of libm, and the smooth ones that are defined by them."""

from collections.abc import Callable
from dataclasses import replace
from math import log, pi, sqrt
from typing import Any

import numpy as np

from lossmap_kernels.symbolic import enclosures as within
from lossmap_kernels.symbolic.graph import ZERO, Node, apply
from lossmap_kernels.symbolic.operators.operator import Operator
from lossmap_kernels.symbolic.polygamma import polygamma


def _libm(
    name: str,
    function: Any,
    slope: Callable[[Node, Node], Node],
    cost: int,
    enclosure: within.Rule,
    edges: tuple[int, ...] = (),
) -> Operator:
    texts = f"{name}({{0}})", f"@{name}"
    return Operator(1, lambda f, u: (slope(f, u),), function, *texts, cost, edges=edges, enclosure=enclosure)


def _logarithm(name: str, base: int) -> Operator:
    """CUDA's own may miss by a last digit at the powers of its base, which `floor` would show."""
    factor, value = 1 / log(base), f"{name}({{0}})"
    plain = _libm(
        name, getattr(np, name), lambda f, u: factor / u, 40, lambda z: within.log(z).scaled(factor), (0,)
    )
    return replace(plain, cuda=f"(exp{base}(rint({value})) == {{0}} ? rint({value}) : {value})")


def _monotone(
    name: str, function: Any, slope: Callable[[Node], Node], cost: int, slopes: within.Rule, *edges: int
) -> Operator:
    return _libm(name, function, lambda f, u: slope(u), cost, within.by_slope(function, slopes), edges)


def _special(name: str) -> Callable[[Any], Any]:
    """A function of SciPy's, which is slow to import and has no long doubles."""

    def function(u: Any) -> Any:
        from scipy import special

        return getattr(special, name)(u.astype(np.float64) if u.dtype == np.longdouble else u)

    return function


def _lgamma(u: Any) -> Any:
    return _special("gammaln")(np.where(u == -np.inf, -u, u))  # There SciPy gives −∞, and libm +∞.


def _erf_slope(u: Node) -> Node:
    return 2 / sqrt(pi) * apply("exp", -(u * u))


def _arcsin_slope(u: Node) -> Node:
    return 1 / apply("sqrt", (1 - u) * (1 + u))  # 1 − u² would lose the digits near ±1.


def _angle_slopes(f: Node, y: Node, x: Node) -> tuple[Node, Node]:
    square = x * x + y * y
    return x / square, -y / square


def _tail(z: Node) -> Node:
    return apply("log1p", apply("exp", -apply("abs", z)))


SMOOTH = {
    "exp": _libm("exp", np.exp, lambda f, u: f, 16, within.exp),
    "expm1": _libm("expm1", np.expm1, lambda f, u: apply("exp", u), 45, lambda z: within.exp(z).shifted(-1)),
    "log": _libm("log", np.log, lambda f, u: 1 / u, 28, within.log, (0,)),
    "log10": _logarithm("log10", 10),
    "log2": _logarithm("log2", 2),
    "log1p": _libm("log1p", np.log1p, lambda f, u: 1 / (1 + u), 30, lambda z: within.log(z.shifted(1)), (0,)),
    "sin": _libm("sin", np.sin, lambda f, u: apply("cos", u), 24, within.sin),
    "cos": _libm("cos", np.cos, lambda f, u: -apply("sin", u), 24, within.cos),
    "tan": _libm("tan", np.tan, lambda f, u: 1 + f * f, 70, lambda z: within.sin(z) / within.cos(z), (0,)),
    "arctan": _monotone("atan", np.arctan, lambda u: 1 / (1 + u * u), 30, within.arctan_slope),
    "arcsin": _monotone("asin", np.arcsin, _arcsin_slope, 60, within.arcsin_slope, 0),
    "arccos": _monotone("acos", np.arccos, lambda u: -_arcsin_slope(u), 60, within.arcsin_slope, 0),
    "arctan2": Operator(
        2, _angle_slopes, np.arctan2, "atan2({0}, {1})", "@atan2", 90, edges=(0, 1), enclosure=within.angle
    ),
    "sinh": _libm("sinh", np.sinh, lambda f, u: apply("cosh", u), 55, within.by_slope(np.sinh, within.cosh)),
    "cosh": _libm("cosh", np.cosh, lambda f, u: apply("sinh", u), 55, within.cosh),
    "tanh": _libm("tanh", np.tanh, lambda f, u: 1 - f * f, 24, within.tanh),
    "erf": _monotone("erf", _special("erf"), _erf_slope, 32, within.erf_slope),
    "erfc": _monotone("erfc", _special("erfc"), lambda u: -_erf_slope(u), 90, within.erf_slope),
    "lgamma": _libm("lgamma", _lgamma, lambda f, u: apply("polygamma", 0, u), 600, within.lgamma, (0,)),
    "sigmoid": Operator(
        1,
        lambda f, z: (f * (1 - f),),
        definition=lambda z: 1 / (1 + apply("exp", -z)),
        enclosure=within.sigmoid,
    ),
    "softplus": Operator(
        1,
        lambda f, z: (apply("sigmoid", z),),
        definition=lambda z: apply("relu", z) + _tail(z),
        enclosure=within.softplus,
    ),
    "logit_loss": Operator(
        2,
        lambda f, z, y: (apply("sigmoid", z) - y, -z),
        definition=lambda z, y: (apply("relu", z) - y * z) + _tail(z),
        enclosure=lambda z, y: within.softplus(z) - y * z,
    ),
    "polygamma": Operator(
        2, lambda f, order, u: (ZERO, apply("polygamma", order.value + 1, u)), definition=polygamma
    ),
}
