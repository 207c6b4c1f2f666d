"""The generated CPU code on narrower hosts, and the functions that it writes out itself."""

import subprocess
import sys

import numpy as np
import pytest

from lossmap_kernels.backends.base import NO_POINTS
from lossmap_kernels.backends.cpu import CpuBackend
from lossmap_kernels.backends.cpu.functions import INLINED
from lossmap_kernels.backends.cpu.target import Target, host_target
from lossmap_kernels.backends.program import program
from lossmap_kernels.symbolic.graph import apply, parameter
from tests import references
from tests.kernels.graphs import graph

HOST = host_target()
TARGETS = {
    "host": (HOST, ()),
    "no libmvec": (HOST, ()),
    "avx2": (Target("haswell", "+sse2,+avx,+avx2,+fma"), ("avx2", "fma")),
    "sse2": (Target("x86-64", "+sse2"), ("sse2",)),
}


@pytest.fixture(params=TARGETS)
def cpu(request, monkeypatch):
    target, needs = TARGETS[request.param]
    if not all(map(HOST.has, needs)):
        pytest.skip(f"this processor cannot run {request.param} code")
    if request.param == "no libmvec":
        monkeypatch.setattr("lossmap_kernels.backends.cpu.target._libmvec", lambda: None)
    return CpuBackend(target)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", [*INLINED, "softplus"])
def test_inlined_functions_are_right_over_the_whole_range(cpu, name, dtype):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp(random.uniform(np.log(info.smallest_subnormal), np.log(info.max), 20_000))
    edges = [
        0,
        np.inf,
        np.nan,
        1,
        info.max,
        np.log(info.max),
        np.log(info.smallest_subnormal),
        *np.arange(400) * np.pi / 2,
    ]
    with np.errstate(all="ignore"):
        x = np.concatenate([sizes, edges, random.uniform(0, 4, 20_000), random.uniform(0, 760, 20_000)])
        x = np.concatenate([x, -x]).astype(dtype)
        exact = references.FUNCTIONS[name](x.astype(float if name == "erf" else np.longdouble))
        expected = exact.astype(dtype)
    kernel = cpu.bind(
        program((apply(name, parameter(0)),), (), (0,), False, dtype), [np.zeros(1)], np.zeros(1)
    )
    found = kernel(NO_POINTS, x[None].astype(float)).ravel()
    np.testing.assert_allclose(found, expected, rtol=4 * info.eps, atol=info.smallest_subnormal)
    if name in ("exp", "log", "tanh"):  # Their exact values and bounds are the edges of domains.
        edge = np.isin(expected, [0, 1, -1]) & np.isin(np.abs(x), [0, 1, np.inf])
        assert np.array_equal(found[edge], expected[edge])
    assert name != "tanh" or np.nanmax(np.abs(found)) == 1


@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_a_function_that_levels_off_crosses_the_edge_of_a_domain_once_in_float32(cpu, name):
    sums = program((graph(f"1/(1 - {name}(a))", "a"),), (), (0,), False, "float32")
    found = cpu.bind(sums, [np.zeros(1)], np.zeros(1))(NO_POINTS, np.linspace(3, 10, 5000)[None]).ravel()
    assert found.min() > 0 and np.count_nonzero(np.diff(np.isfinite(found))) == 1


def test_a_loop_of_divisions_is_right_over_the_whole_range(cpu):
    random, edges = np.random.default_rng(0), [0, 5e-324, 1e-310, 1, 1e308, np.inf, np.nan]
    x = np.array([*edges, 3, -1e-200])
    a = np.concatenate([edges, np.negative(edges), 10 ** random.uniform(-320, 308, 5000)])
    for value in x:  # a + z is a, and keeps the division in the loop.
        kernel = cpu.bind(program((graph("x/(a + z)", "a", "xz"),), (), (0,)), [[value], [-0.0]], np.zeros(1))
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(kernel(NO_POINTS, a[None]).ravel(), value / a, rtol=9e-16, atol=1e-323)


@pytest.mark.parametrize("tall", [False, True])
def test_kernels_are_right_on_every_kind_of_host(cpu, tall):
    formula = "erf(a*x) + exp(-b*x)*tanh(a*b*x) + x**a + log1p(b*x)*cos(a*x + b)"
    formula += " + arcsin(b*x/3) + arccos(a*x/6) + arctan2(a, x) + log2(1 + a*x) + erfc(b*x) + lgamma(a + x)"
    formula += " + floor(a*x) + sign(x - b)"
    x, axes = np.linspace(0.1, 3, 77), {"a": np.linspace(0.1, 2, 5), "b": np.linspace(0.1, 1, 37)}
    term = (graph(formula, "ab", "x"),)
    if tall:
        points = NO_POINTS, np.array(np.meshgrid(*axes.values(), indexing="ij")).reshape(2, -1)
    else:
        points = axes["a"][None], axes["b"][None]
    found = cpu.bind(
        program(term, (), (0, 1), True) if tall else program(term, (0,), (1,)), [x], np.zeros(2)
    )(*points)
    expected = references.predictions(formula, {"x": x, "y": x}, axes).sum(axis=-1)
    np.testing.assert_allclose(found.ravel(), expected.ravel(), rtol=1e-14)


@pytest.mark.parametrize("tall", [False, True])
def test_idle_lanes_never_reach_a_sum(cpu, tall):
    """The term is infinite at x = 1, which is what idle lanes hold."""
    sums = program((graph("a/(x - 1)/(a + x)", "a", "x"),), (), (0,), tall)
    random = np.random.default_rng(0)
    for rows, points in random.integers(1, [1100, 70], (40, 2)):
        x, a = random.uniform(2, 3, rows), random.uniform(1, 2, (points, 1))
        found = cpu.bind(sums, [x], np.zeros(1))(NO_POINTS, a.T)
        np.testing.assert_allclose(found[0, 0], (a / (x - 1) / (a + x)).sum(axis=1), rtol=1e-14)


@pytest.mark.parametrize(("absent", "chosen"), [("cupy", "cpu"), ("cupy llvmlite", "numpy")])
def test_auto_falls_back_and_says_why(absent, chosen):
    script = (
        f"import sys; sys.path[:] = {sys.path}; sys.modules.update(dict.fromkeys({absent.split()}))\n"
        "from lossmap_kernels.backends import explain_auto; print(explain_auto())"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(
        f"import of {name} halted" in said or f"'{name}' is not a package" in said for name in absent.split()
    )
    assert f"{chosen} runs on" in said
