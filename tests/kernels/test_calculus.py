"""Derivatives of a graph, and what it is linear in."""

import numpy as np
import pytest

from lossmap_kernels.symbolic.calculus import derivative, is_linear, jacobian, linear_subset
from lossmap_kernels.symbolic.formula import parse
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS
from tests import references
from tests.kernels.graphs import graph, value


def _calls():
    arguments = ["a*x/7", "b/6", "a*b"]
    return [f"{name}({', '.join(arguments[: OPERATORS[name].arity])})" for name in FUNCTIONS]


def _random():
    return [
        references.random_formula(np.random.default_rng(seed), ["a", "b"], smooth=True) for seed in range(40)
    ]


@pytest.mark.parametrize("text", [*_calls(), "(a*x)**b", "a/(b + x)", *_random()])
def test_derivatives_agree_with_finite_differences(text):
    point, data = np.array([0.8, 1.3]), {"y": [0], "x": [2.0], "z": [2 / 3]}
    for k, step in enumerate(1e-6 * np.eye(2)):
        above, below = (
            references.predictions(text, data, {"a": [a], "b": [b]}).item()
            for a, b in (point + step, point - step)
        )
        slope = value(derivative(graph(text, "ab"), k), parameters=point)
        assert slope == pytest.approx((above - below) / 2e-6, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("text", [*_calls(), "lgamma(-a*x*b)", "arctan2(-a*x, -b)"])
def test_second_derivatives_agree_with_finite_differences(text):
    point, data, size = np.array([0.8, 1.3]), {"y": [0], "x": [2.0]}, 2e-5

    def model(at):
        return references.predictions(text, data, {"a": at[:1], "b": at[1:]}).item()

    for j, k in [(0, 0), (0, 1), (1, 1)]:
        u, v = size * np.eye(2)[[j, k]]
        change = model(point + u + v) - model(point + u - v) - model(point - u + v) + model(point - u - v)
        found = value(derivative(derivative(graph(text, "ab"), j), k), parameters=point)
        assert found == pytest.approx(change / (2 * size) ** 2, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b + arcsin(exp(-a*x))", [0, 1]),
        ("b + arccos(1 - a*x)", [0, 1]),
        ("b + arctan2(a*x, b*x)", [0, 1]),
        ("b + exp(-lgamma(a*x))", [0, 1]),
        ("b + exp(log2(a*x))", [0, 1]),
        ("a*x**b", [0, 0]),
        ("a + sqrt(a*x)*b", [1, 0]),
        ("(x/a)**b", [0, 0]),
        ("b + exp(-a/x)", [0, 1]),
        ("where(x > 0, a*log(x), b)", [0, 1]),
    ],
)
def test_derivatives_are_finite_in_a_row_where_x_is_zero(text, expected):
    assert [value(slope, 0, (3, 0.5)) for slope in jacobian(graph(text, "ab"), (0, 1))] == expected


@pytest.mark.parametrize(
    ("text", "linear"),
    [
        ("(a + b*x)/2", "ab"),
        ("c + exp(-b*x)*a", "ac"),
        ("a*b*x + c", "ac"),
        ("-(x*(a - 3))**1 + where(x > 1, b, c*z)", "abc"),
        ("x/a + b*(c > x)", "b"),
        ("sin(a*x + b) + c*c", ""),
    ],
)
def test_linearity_is_seen_however_it_is_spelt(text, linear):
    node, used = graph(text, "abc"), [k for k, name in enumerate("abc") if name in parse(text).names]
    assert "".join("abc"[k] for k in linear_subset(node, used)) == linear
    assert is_linear(node, 0b111) == (len(linear) == len(used))
