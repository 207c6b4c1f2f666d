"""Sums, products and powers."""

from operator import add, mul, neg, sub, truediv

import numpy as np

from lossmap_kernels.symbolic import enclosures as within
from lossmap_kernels.symbolic.graph import ONE, Node, apply
from lossmap_kernels.symbolic.operators.operator import Operator


def _power_slopes(f: Node, u: Node, v: Node) -> tuple[Node, Node]:
    lowered = u ** (v.value - 1) if v.op == "constant" else u ** (v - 1)
    return v * lowered, apply("times", apply("log", u), f)  # At u = 0 the power is 0 for any v > 0.


ARITHMETIC = {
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
}
