"""The operators with a kink or a step."""

from typing import Any

import numpy as np

from lossmap_kernels.symbolic import enclosures as within
from lossmap_kernels.symbolic.graph import ONE, ZERO, Node, apply
from lossmap_kernels.symbolic.operators.operator import Operator

_SIDE = (
    "fcmp ogt T {0}, zeroinitializer; fcmp olt T {0}, zeroinitializer; "
    "select B $0, T ONES, T zeroinitializer; select B $1, T ONES, T zeroinitializer; fsub T $2, $3"
)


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


BRANCHES = {
    "abs": Operator(
        1,
        lambda f, u: (apply("side", u),),
        np.abs,
        "fabs({0})",
        "call T @llvm.fabs.V(T {0})",
        enclosure=within.absolute,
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
