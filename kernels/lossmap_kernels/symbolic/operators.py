"""Every operator in one table: its NumPy function, CUDA text, LLVM form, derivative, enclosure and cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import log, pi, sqrt
from operator import add, mul, neg, sub, truediv
from typing import Any

import numpy as np

from lossmap_kernels.symbolic import enclosures as within
from lossmap_kernels.symbolic.graph import ONE, ZERO, Node, apply
from lossmap_kernels.symbolic.polygamma import polygamma


@dataclass(frozen=True)
class Operator:
    arity: int
    slopes: Callable[..., tuple[Node, ...]]
    """From the node and its arguments to its derivative by each argument."""
    numpy: Callable[..., Any] | None = None
    cuda: str = ""
    llvm: str = ""
    """Instructions separated by `;`, where $n is the n-th one's result; `T` is the vector type, `B` its
    mask, `V` its suffix in an intrinsic's name and `ONES` a constant. Or, after `@`, the name of a libm
    function."""
    cost: float = 1
    """Roughly, in vector instructions."""
    definition: Callable[..., Node] | None = None
    """For an operator that back ends never see: the same in simpler ones."""
    edges: tuple[int, ...] = ()
    """The arguments where a last-digit change can make the result jump or stop being finite."""
    enclosure: within.Rule | None = None
    """From where its complex arguments lie to where its values do. By default that of its definition."""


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


def _comparison(function: Any, symbol: str, predicate: str) -> Operator:
    return Operator(
        2,
        lambda f, u, v: (ZERO, ZERO),
        lambda u, v: function(u, v).astype(np.result_type(u, v)),
        f"real({{0}} {symbol} {{1}})",
        f"fcmp {predicate} T {{0}}, {{1}}; select B $0, T ONES, T zeroinitializer",
        edges=(0, 1),
        enclosure=within.steps(*function([-1, 0, 1], 0)),
    )


def _extremum(function: Any, symbol: str, predicate: str, op: str) -> Operator:
    """`min` or `max`, which pass NaN on from either side. A tie splits the slope, as in torch."""

    def slopes(f: Node, u: Node, v: Node) -> tuple[Node, Node]:
        lead = 0.5 * apply("side", u - v if op == "max" else v - u)
        return 0.5 + lead, 0.5 - lead

    return Operator(
        2,
        slopes,
        function,
        f"({{0}} {symbol} {{1}} || {{0}} != {{0}} ? {{0}} : {{1}})",
        f"fcmp {predicate} T {{0}}, {{1}}; select B $0, T {{0}}, T {{1}}; "
        "fcmp uno T {0}, {0}; select B $2, T {0}, T $1",
        2,
        enclosure=within.maximum if op == "max" else lambda u, v: -within.maximum(-u, -v),
    )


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


def _power_slopes(f: Node, u: Node, v: Node) -> tuple[Node, Node]:
    lowered = u ** (v.value - 1) if v.op == "constant" else u ** (v - 1)
    return v * lowered, apply("times", apply("log", u), f)  # At u = 0 the power is 0 for any v > 0.


def _tail(z: Node) -> Node:
    return apply("log1p", apply("exp", -apply("abs", z)))


_SIDE = (
    "fcmp ogt T {0}, zeroinitializer; fcmp olt T {0}, zeroinitializer; "
    "select B $0, T ONES, T zeroinitializer; select B $1, T ONES, T zeroinitializer; fsub T $2, $3"
)

OPERATORS: dict[str, Operator] = {
    "add": Operator(
        2, lambda f, u, v: (ONE, ONE), np.add, "({0} + {1})", "fadd FUSE T {0}, {1}", enclosure=add
    ),
    "sub": Operator(
        2, lambda f, u, v: (ONE, -ONE), np.subtract, "({0} - {1})", "fsub FUSE T {0}, {1}", enclosure=sub
    ),
    "mul": Operator(
        2, lambda f, u, v: (v, u), np.multiply, "({0} * {1})", "fmul FUSE T {0}, {1}", enclosure=mul
    ),
    "div": Operator(
        2,
        lambda f, u, v: (1 / v, -f * (1 / v)),
        np.divide,
        "({0} / {1})",
        "fdiv T {0}, {1}",
        12,
        edges=(1,),
        enclosure=truediv,
    ),
    "neg": Operator(1, lambda f, u: (-ONE,), np.negative, "(-{0})", "fneg T {0}", enclosure=neg),
    "pow": Operator(
        2, _power_slopes, np.power, "pow({0}, {1})", "@pow", 300, edges=(0, 1), enclosure=within.power
    ),
    "abs": Operator(
        1,
        lambda f, u: (apply("side", u),),
        np.abs,
        "fabs({0})",
        "call T @llvm.fabs.V(T {0})",
        enclosure=within.absolute,
    ),
    "sqrt": Operator(
        1,
        lambda f, u: (0.5 / f,),
        np.sqrt,
        "sqrt({0})",
        "call T @llvm.sqrt.V(T {0})",
        24,
        edges=(0,),
        enclosure=within.sqrt,
    ),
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
    "sign": Operator(
        1,
        lambda f, u: (ZERO,),
        np.sign,
        "({0} != {0} ? {0} : real(({0} > 0) - ({0} < 0)))",
        _SIDE + "; fcmp uno T {0}, {0}; select B $5, T {0}, T $4",
        6,
        edges=(0,),
        enclosure=within.steps(-1, 0, 1),
    ),
    "floor": Operator(
        1,
        lambda f, u: (ZERO,),
        np.floor,
        "floor({0})",
        "call T @llvm.floor.V(T {0})",
        2,
        edges=(0,),
        enclosure=within.floor,
    ),
    "relu": Operator(
        1,
        lambda f, u: (apply("side", f),),
        lambda u: np.maximum(u, np.zeros(u.shape[-1:], u.dtype)),  # NumPy does not vectorise a scalar 0.
        "({0} < 0 ? real(0) : {0})",
        "fcmp olt T {0}, zeroinitializer; select B $0, T zeroinitializer, T {0}",
        enclosure=within.maximum,
    ),
    "min": _extremum(np.minimum, "<", "olt", "min"),
    "max": _extremum(np.maximum, ">", "ogt", "max"),
    "where": Operator(
        3,
        lambda f, c, u, v: (ZERO, apply("where", c, 1, 0), apply("where", c, 0, 1)),
        np.where,
        "({0} != 0 ? {1} : {2})",
        "fcmp une T {0}, zeroinitializer; select B $0, T {1}, T {2}",
        edges=(0,),
        enclosure=within.where,
    ),
    "lt": _comparison(np.less, "<", "olt"),
    "le": _comparison(np.less_equal, "<=", "ole"),
    "gt": _comparison(np.greater, ">", "ogt"),
    "ge": _comparison(np.greater_equal, ">=", "oge"),
    "eq": _comparison(np.equal, "==", "oeq"),
    "ne": _comparison(np.not_equal, "!=", "une"),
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
    # The rest serve losses and derivatives, and are not names in a formula.
    "logit_loss": Operator(
        2,
        lambda f, z, y: (apply("sigmoid", z) - y, -z),
        definition=lambda z, y: (apply("relu", z) - y * z) + _tail(z),
        enclosure=lambda z, y: within.softplus(z) - y * z,
    ),
    "polygamma": Operator(
        2, lambda f, order, u: (ZERO, apply("polygamma", order.value + 1, u)), definition=polygamma
    ),
    # The sign, but 0 for NaN: the slope on either side of a kink.
    "side": Operator(
        1,
        lambda f, u: (ZERO,),
        lambda u: np.nan_to_num(np.sign(u)),
        "real(({0} > 0) - ({0} < 0))",
        _SIDE,
        4,
        enclosure=within.steps(-1, 0, 1),
    ),
    # The same, with the slope of the line from the kink to here, by which reweighted least squares steps.
    "tilt": Operator(
        1, lambda f, u: (1 / (apply("abs", u) + 1e-150),), definition=lambda u: apply("side", u)
    ),
    # A product that is 0 where its second factor is, even if the first is infinite.
    "times": Operator(
        2,
        lambda f, u, v: (v, u),
        lambda u, v: np.where(v == 0, v, u * v),
        "({1} == 0 ? real(0) : {0} * {1})",
        "fmul T {0}, {1}; fcmp oeq T {1}, zeroinitializer; select B $1, T zeroinitializer, T $0",
        2,
        enclosure=within.times,
    ),
    "nan_to_zero": Operator(
        1,
        lambda f, u: (ONE,),
        lambda u: np.where(u == u, u, 0),
        "({0} == {0} ? {0} : real(0))",
        "fcmp ord T {0}, {0}; select B $0, T {0}, T zeroinitializer",
        2,
        enclosure=lambda z: z,
    ),
}

FUNCTIONS = (
    *("exp", "log", "log2", "log10", "log1p", "expm1", "sqrt", "abs", "sign", "floor"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
    *("erf", "erfc", "lgamma", "sigmoid", "softplus", "relu", "min", "max", "where"),
)
"""The operators that a formula may call by name."""
