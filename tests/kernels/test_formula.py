import pickle

import numpy as np
import pytest

from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.symbolic.calculus import derivative, is_linear, jacobian, linear_subset
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.formula import parse
from lossmap_kernels.symbolic.operators import FUNCTIONS, OPERATORS
from tests import references
from tests.kernels.graphs import graph


def value(node, x=2.0, parameters=(3.0, 5.0)):
    return evaluate([node], [np.float64(0), np.float64(x), np.float64(x) / 3], np.array(parameters))[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + b*x^2", 23),
        ("-x^2", -4),
        ("x^a^2", 512),
        ("x**-1", 0.5),
        ("a − b×x", -7),
        ("1e-1*b + .5 + 007", 8),
        ("  a\n + `b`", 8),
        ("(1 < x <= 2) + (a == b) + (a != b)", 2),
        ("max(a, b, 7*x)", 14),
        ("cos(pi)", -1),
        ("x**1.5 * x**-0.5", 2),
    ],
)
def test_formulas_mean_what_people_mean(text, expected):
    assert value(graph(text, "ab")) == pytest.approx(expected, rel=1e-15)


def test_names_that_python_would_refuse_or_change_are_kept():
    text = "lambda*µ + μ + `Height (in)` + None + exp*exp(in)"
    assert parse(text).names == ("lambda", "µ", "μ", "Height (in)", "None", "exp", "in")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("a + ", "incomplete"),
        ("a * * b", "column 5"),
        ("2x", "operator is missing before 'x' at column 2"),
        ("a (b)", "unknown function 'a'"),
        ("(a)(b)", "operator is missing"),
        ("y = a*x", "right-hand side"),
        ("np.exp(x)", "not np.exp"),
        ("__import__('os')", "is not arithmetic"),
        ("x[0]", "is not arithmetic"),
        ("a if x else b", "operator is missing"),
        ("a, b", "not arithmetic"),
        ("()", "not arithmetic"),
        ("exp(*a)", "not arithmetic"),
        ("exp(**a)", "not arithmetic"),
        ("a // b", "misplaces"),
        ("ln(x)", "Use log"),
        ("sqr(x)", "Did you mean 'sqrt'"),
        ("exp(a, b)", "takes 1 argument, not 2"),
        ("(a + b", "never closed at column 1"),
        ("a) + (b", "never opened"),
        ("1e999*a", "too large"),
    ],
)
def test_anything_but_arithmetic_is_refused_with_its_cause(text, words):
    with pytest.raises(InputError, match=r"^model: ") as caught:
        parse(text)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "text", ["a" * 10_001, "(" * 51 + "a" + ")" * 51, "-" * 9000 + "a", "a^" * 4000 + "a"]
)
def test_a_formula_too_long_or_deep_is_over_a_limit(text):
    with pytest.raises(LimitError, match="LOSSMAP_MAX_FORMULA"):
        parse(text)


def test_a_long_sum_is_not_deep_and_survives_pickling():
    node = graph(" + ".join(["a*x"] * 1200), "ab")
    assert pickle.loads(pickle.dumps(node)) is node
    assert value(derivative(node, 0)) == 2400


def test_fuzzed_text_parses_or_is_refused():
    random = np.random.default_rng(0)
    pieces = [
        *"ab x()()+-*/^,<>=!.`'\"\\\n\0#:[]{}é²٣ 019e_",
        "**",
        "exp(",
        "where(",
        "min(",
        "lambda",
        "1e308",
        "\ud800",
    ]
    parsed = 0
    for _ in range(20_000):
        try:
            formula = parse(
                "".join(pieces[k] for k in random.integers(len(pieces), size=random.integers(1, 9)))
            )
        except InputError:
            continue
        node = formula.bind([graph("a", "a")] * len(formula.names))
        parsed += np.ndim(value(derivative(node, 0))) == 0
    assert parsed > 500


@pytest.mark.parametrize(
    "text",
    [
        "1/(1 + exp(-a*x))",
        "1/(exp(-(a*x)) + 1)",
        "exp(a*x)/(1 + exp(a*x))",
        "(1 + exp(-a*x))^-1",
        "1 - sigmoid(-a*x)",
    ],
)
def test_the_spellings_of_the_sigmoid_are_recognised(text):
    node = graph(text, "ab")
    assert node.op == "sigmoid"
    assert value(node.args[0]) == 6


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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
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
