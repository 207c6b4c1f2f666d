"""Each operator's values, on every back end."""

import math

import numpy as np
import pytest
from scipy import special

from lossmap_kernels.symbolic.calculus import derivative
from lossmap_kernels.symbolic.graph import apply, parameter
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS
from tests import references
from tests.kernels.graphs import graph, objective


@pytest.mark.quick
def test_every_operator_matches_its_reference_at_ordinary_and_special_values(backend):
    values = [0, 1, -1, 0.3, -2.5, 7, 1e-9, 40, -800, 800, 1e22, np.inf, -np.inf, np.nan]
    points = np.array(np.meshgrid(values, values, [0.0, 2.0])).reshape(3, -1)
    operators = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power}
    operators |= {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    operators |= {"eq": np.equal, "ne": np.not_equal, "neg": np.negative}
    operators |= {name: references.FUNCTIONS[name] for name in FUNCTIONS}
    terms = tuple(apply(name, *map(parameter, range(OPERATORS[name].arity))) for name in operators)
    found = objective("a", {"y": [0]}, "abc", backend).sums(terms, points)
    for (name, function), result in zip(operators.items(), found, strict=True):
        with np.errstate(all="ignore"):
            expected = function(*points[: OPERATORS[name].arity]).astype(float)
        np.testing.assert_allclose(result, expected, rtol=2e-15, atol=1e-307, err_msg=name)


def at_points(terms, points, backend):
    return objective("a", {"y": [0]}, "a", backend).sums(tuple(terms), np.array([points], float))


def test_erfc_keeps_its_digits_in_the_tail(backend):
    x = np.arange(0, 26.5, 1 / 16)  # Their squares are exact, so no error is forced on any method.
    np.testing.assert_allclose(at_points([graph("erfc(a)", "a")], x, backend)[0], [*map(math.erfc, x)], 2e-15)


def test_the_derivatives_of_lgamma_are_digamma_and_trigamma(backend):
    x = np.concatenate([np.geomspace(1e-100, 1e100, 101), np.arange(-20, 20, 1 / 8) + 1 / 16])
    first = derivative(graph("lgamma(a)", "a"), 0)
    second = derivative(first, 0)
    digamma, trigamma, third = at_points([first, second, derivative(second, 0)], x, backend)
    np.testing.assert_allclose(digamma, special.digamma(x), rtol=1e-14, atol=2e-15)  # It has zeros.
    np.testing.assert_allclose(trigamma, special.polygamma(1, x), rtol=1e-14)
    np.testing.assert_allclose(third[x > 0], special.polygamma(2, x[x > 0]), rtol=1e-14)


def test_digamma_keeps_its_digits_beside_a_pole(backend):
    x = -3 + 2**-30
    expected = special.digamma(x + 4) - math.fsum(1 / (x + k) for k in range(4))  # SciPy's own has eight.
    found = at_points([derivative(graph("lgamma(a)", "a"), 0)], [x], backend)
    assert found.item() == pytest.approx(expected, rel=1e-15)


def test_the_floor_of_a_logarithm_steps_at_the_exact_powers(backend):
    for function, base, most in (("log2", 2.0, 1000), ("log10", 10.0, 22)):
        found = at_points([graph(f"floor({function}(a))", "a")], [base**k for k in range(most + 1)], backend)
        assert found[0].tolist() == list(range(most + 1))
