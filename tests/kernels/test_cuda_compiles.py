"""Each kind of generated kernel compiles for real cards, and keeps its loop in registers."""

import re

import numpy as np
import pytest

from lossmap_kernels.backends.cuda.source import render
from lossmap_kernels.backends.fusion import MOST_FUSED
from lossmap_kernels.backends.fusion.packing import packing_of
from lossmap_kernels.backends.fusion.source import as_cuda
from lossmap_kernels.backends.fusion.steps import listed
from lossmap_kernels.backends.program import program
from lossmap_kernels.models.formula.factoring import gram_sums
from lossmap_kernels.models.formula.terms import derivative_terms, factor_columns
from lossmap_kernels.objective.systems import System
from lossmap_kernels.solvers.marquardt import Box, Marquardt
from lossmap_kernels.symbolic.graph import ONE, column
from lossmap_kernels.symbolic.losses import LOSSES, row_loss
from tests.kernels.graphs import graph

pytestmark = pytest.mark.references
pytest.importorskip("cupy", reason="CuPy and NVRTC are needed to compile the CUDA kernels")

PEAK = "2*exp(-(x - a)**2/(2*b*b))"
EVERYTHING = (
    "exp(a*x) + log(b*x) + log10(a*b*x) + log1p(a*z) + expm1(b*z) + sqrt(a*b + x) + abs(a*x - b) + tan(a*x) "
    "+ arctan(b*x) + sinh(a*z) + cosh(b*z) + tanh(a*x + b) + erf(a*x*b) + softplus(a*z) + relu(b*z - a) "
    "+ min(a*x, b) + max(a, b*x) + where(a*x > b, x**a, 1/0) + cos(a*z)"
)


def loss(formula, name="mse"):
    return row_loss(name, None, graph(formula, "ab"), column(0), ONE, ONE)


def programs():
    surfaces = {
        name: loss("sigmoid(a*x + b*z)" if name == "log_loss" else "a + b*x", name)
        for name, kind in LOSSES.items()
        if kind.rows
    }
    surfaces |= {text[:20]: loss(text) for text in (PEAK, "sin(a*x + b)", "x/(a + x + b*x*x)", EVERYTHING)}
    for name, rows in surfaces.items():
        if name not in ("half_mse", "sse", "chi2"):
            terms = (rows.term, rows.hit) if rows.hit else (rows.term,)
            yield f"{name} hoisted", program(terms, (0,), (1,))
            yield f"{name} flat float32", program(terms, (), (0, 1), False, "float32")
    for order, name in enumerate(("gradient", "normal", "hessian"), 1):
        yield name, program(derivative_terms(loss(PEAK), (0, 1), order), (), (0, 1), True)
    for text in ("arcsin(a*x) + arccos(b*x) + arctan2(a*x, b)", "log2(a*x) + erfc(b*x) + sign(floor(a*x))"):
        yield text[:6], program((loss(text).term,), (0,), (1,))
    yield "lgamma hessian", program(derivative_terms(loss("lgamma(a*x + b)"), (0, 1), 3), (), (0, 1), True)
    yield "gram", program(gram_sums(factor_columns(loss("a*exp(-b*x)"), (0,)), 2), (), (0, 1, 2), True)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("kernel", [pytest.param(kernel, id=name) for name, kernel in programs()])
def test_compiles_without_spills(kernel, architecture):
    from lossmap_kernels.backends.cuda.compiler import compile_cubin

    cubin, report = compile_cubin(render(kernel), architecture)
    assert cubin.startswith(b"\x7fELF")
    spills = re.findall(r"(\d+) bytes spill", report)
    assert spills and set(spills) == {"0"}, report


@pytest.mark.parametrize("size", [4, MOST_FUSED])
def test_a_refits_step_compiles_and_a_small_one_stays_in_registers(size):
    from lossmap_kernels.backends.cuda.compiler import compile_cubin

    column = np.ones((size, 1))
    rules = Marquardt(System, Box(-column, column, column > 0), column, 1e-12, 0.0, 1e-3, 0.0)
    runs = rules.begin(column, np.ones(1), column, np.eye(size)[:, :, None])
    listing = listed(packing_of(rules, []), "propose", [packing_of(runs, [])])[0]
    cubin, report = compile_cubin(as_cuda(listing), "sm_90")
    assert cubin.startswith(b"\x7fELF")
    assert size == MOST_FUSED or set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report
