import math
import pickle

import numpy as np
import pytest
from scipy import special

from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.symbolic.calculus import derivative
from lossmap_kernels.symbolic.formula import parse, spell
from tests.kernels.graphs import graph, value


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
        ("a*x² + b*x⁻¹ + x¹⁰ + x⁺³", 12 + 2.5 + 1024 + 8),
        ("-x² + (a + b)² + 2^x² + 10⁻¹ + `x`³ + sqrt(a)²", -4 + 64 + 16 + 0.1 + 8 + 3),
        ("2*π + np.pi² + math.e", 2 * math.pi + math.pi**2 + math.e),
        ("np.exp(x) + numpy.log(a) + math.sqrt(b)", math.exp(2) + math.log(3) + math.sqrt(5)),
        ("np.power(a, x) + pow(x, b) + math.pow(b, 2) + np.abs(-a) + math.fabs(-b)", 9 + 32 + 25 + 3 + 5),
        ("ln(a) + atan(b) + math.atan2(a, -b)", math.log(3) + math.atan(5) + math.atan2(3, -5)),
        ("asin(1/a) + 2*acos(1/b) + np.arcsin(1/x)", math.asin(1 / 3) + 2 * math.acos(0.2) + math.pi / 6),
        ("minimum(a, b) + 10*np.maximum(a, b)", 53),
        ("scipy.special.erfc(x) + special.gammaln(b)", math.erfc(2) + math.log(24)),
        ("e^x + e**-a + (e)² + pow(e, b) - e^-x²", sum(map(math.exp, (2, -3, 2, 5))) - math.exp(-4)),
        ("y ~ a*x", 6),
        ("`Height (in)`=a*x", 6),
        ("y = x == 2", 1),
        ("y == 0", 1),
    ],
)
def test_formulas_mean_what_people_mean(text, expected):
    assert value(graph(text, "ab")) == pytest.approx(expected, rel=1e-15)


def test_names_that_python_would_refuse_or_change_are_kept():
    text = "lambda*µ + μ + `Height (in)` + None + exp*exp(in)"
    assert parse(text).names == ("lambda", "µ", "μ", "Height (in)", "None", "exp", "in")


@pytest.mark.parametrize(
    ("text", "known", "names"),
    [
        ("a*e^x", (), "a x"),
        ("a*e^x", ("e",), "a e x"),
        ("d*x^3 + e*x^4", (), "d x e"),
        ("x^e", (), "x e"),
        ("`e`^x", (), "e x"),
        ("np.e^x", ("e",), "x"),
        ("e^(-E/T)*e^2", ("E", "T"), "E T"),
        ("a*e^2", ("E",), "a e"),
        ("x/σ² + m²", (), "x σ m"),
        ("x/σ² + M² + cm⁻¹ + xⁿ", ("σ²", "m²", "cm⁻¹", "xⁿ"), "x σ² M² cm⁻¹ xⁿ"),
        ("t½ + x₀ + np + math", (), "t½ x₀ np math"),
    ],
)
def test_known_names_settle_what_e_and_superscripts_mean(text, known, names):
    assert parse(text, known=known).names == tuple(names.split())


@pytest.mark.parametrize("name", ["x", "x²", "cm⁻¹", "½", "a b", "np.pi", "a=b", "y~", "1st", "e", "µ"])
def test_a_name_is_spelt_so_that_it_reads_back(name):
    formula = parse(f"{spell(name)} ~ 2*{spell(name)}")
    assert (formula.target, formula.names, formula.text) == (name, (name,), f"2*{spell(name)}")


def test_no_function_of_another_library_is_taken_for_a_slip():
    others = ["cot", "coth", "sech", "arccot", "sind", "elu", "selu", "softsign", "tgamma", "log1", "expm"]
    refusals = {}
    for name in {*dir(np), *dir(math), *dir(special), *others}:
        try:
            parse(f"{name}(x)")
        except InputError as error:
            refusals[name] = str(error)
    assert {"sinc", "asinh", "atanh", "logit", "exp2", "erfinv", "gamma", *others} <= refusals.keys()
    assert [name for name, message in refusals.items() if "Did you mean" in message] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("a + ", "incomplete"),
        ("a * * b", "column 5"),
        ("2x", "operator is missing before 'x' at column 2"),
        ("a (b)", "unknown function 'a'"),
        ("(a)(b)", "operator is missing"),
        ("log(y) ~ a*x", "only the name of the target column may stand before '~' at column 8"),
        ("f(x) = a*x", "only the name of the target"),
        ("a*x = y", "only the name of the target"),
        ("body mass ~ a*x", "backticks"),
        ("~ a*x", "only the name of the target"),
        ("y ~ ", "no model follows '~'"),
        ("y = z = a*x", "'=' is not arithmetic at column 7"),
        ("where(x = 1, a, b)", "compare with =="),
        ("y ~ a * * b", "column 9"),
        ("np.exp * x", "unknown constant 'np.exp'"),
        ("np.random.rand(x)", "'.' is not arithmetic"),
        ("os.system(x)", "'.' is not arithmetic"),
        ("np.load(x)", "unknown function 'load'"),
        ("²", "misplaces '²'"),
        ("x²y", "operator is missing before 'y'"),
        ("sin²(x)", "as in sin(x)²"),
        ("x²^3", "ambiguous"),
        ("a*eˣ", "Write other powers with ^"),
        ("x⁻", "Write other powers with ^"),
        ("½*x", "digits 0 to 9"),
        ("x" + "⁹" * 400, "too large"),
        ("__import__('os')", "unknown function '__import__'"),
        ("exp('os')", "the text 'os' is not arithmetic"),
        ("(x + 1)[0]", "is not arithmetic"),
        ("a if x else b", "operator is missing"),
        ("a, b", "misplaces ',' at column 2"),
        ("()", "misplaces ')' at column 2"),
        ("exp(*a)", "misplaces '*' at column 5"),
        ("exp(**a)", "misplaces '**' at column 5"),
        ("a // b", "misplaces"),
        ("Exp(x)", "Did you mean 'exp'"),
        ("epx(x)", "Did you mean 'exp'"),
        ("coss(x)", "Did you mean 'cos'"),
        ("arcos(x)", "Did you mean 'arccos'"),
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


@pytest.mark.parametrize(("sign", "expected"), [("+", 5000), ("*", 1)])
def test_a_flat_chain_may_be_of_any_length(sign, expected):
    assert parse(sign.join("1" * 5000)).bind([]).value == expected


def test_a_long_sum_is_not_deep_and_survives_pickling():
    node = graph(" + ".join(["a*x"] * 1200), "ab")
    assert pickle.loads(pickle.dumps(node)) is node
    assert value(derivative(node, 0)) == 2400


def test_fuzzed_text_parses_or_is_refused():
    random = np.random.default_rng(0)
    pieces = [
        *"ab x()()+-*/^,<>=!.`'\"\\\n\0#:[]{}é²⁻ˣ½π~٣ 019e_",
        "**",
        "exp(",
        "where(",
        "min(",
        "pow(",
        "np.",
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
        "1/(1 + e^(-a*x))",
    ],
)
def test_the_spellings_of_the_sigmoid_are_recognised(text):
    node = graph(text, "ab")
    assert node.op == "sigmoid"
    assert value(node.args[0]) == 6
