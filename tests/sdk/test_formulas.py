"""A formula is read as it was meant, or refused with the cause."""

import json

import numpy as np
import pytest
from scipy import special
from scipy.optimize import curve_fit
from typer.testing import CliRunner

import lossmap
from lossmap.charts import captions
from lossmap_cli.main import app
from tests import references
from tests.servers import running_server

X = np.linspace(0.1, 5, 40)
NOISE = np.random.default_rng(0).normal(0, 0.01, 40)
Y = 2 * np.exp(-0.8 * X) + NOISE
DECAY = {"x": X, "y": Y}
ONE_CELL = {"grid": {"a": [2.0]}, "descent": []}


def decay_fit():
    return dict(zip("ab", curve_fit(lambda x, a, b: a * np.exp(-b * x), X, Y)[0], strict=True))


def parameters(data, formula, **fields):
    return set(lossmap.compute(data, formula, descent=[], **fields).best_params)


@pytest.mark.parametrize(
    ("formula", "target", "right_side"),
    [
        ("a*e^(-b*x)", "y", "a*e^(-b*x)"),
        ("y ~ a*exp(-b*x)", "y", "a*exp(-b*x)"),
        ("Y=a*np.exp(-b*x)", "y", "a*np.exp(-b*x)"),
        ("`a = b ~ c` ~ a*math.e**(-b*x)", "a = b ~ c", "a*math.e**(-b*x)"),
        ("m² = a*pow(e, -b*x)", "m²", "a*pow(e, -b*x)"),
    ],
)
def test_a_decay_as_people_write_it(formula, target, right_side):
    land, best = lossmap.compute({"x": X, target: Y}, formula), decay_fit()
    assert land.optimum.params == pytest.approx(best, rel=1e-6)
    assert (land.model.target, land.model.formula, land.model.columns) == (target, right_side, ["x"])
    assert captions.model_line(land) == f"{target} ≈ {right_side}"
    predictions = land.predict({"x": X, "e": X})  # It has no target, and a column that the fit never saw.
    np.testing.assert_allclose(predictions, best["a"] * np.exp(-best["b"] * X), rtol=1e-5)


def test_the_left_side_frees_the_column_y_and_may_be_repeated_as_the_target():
    for fields in ({}, {"target": "Z"}):
        land = lossmap.compute({"y": X, "z": Y}, "z ~ a*exp(-b*y)", **fields)
        assert land.optimum.params == pytest.approx(decay_fit(), rel=1e-6)


def test_kinds_and_targets_mean_the_same_on_a_server(tmp_path):
    slope, intercept = np.polyfit(X, Y, 1)
    line = {"intercept": intercept, "w_x": slope}
    with running_server(tmp_path) as server, lossmap.Client(server.url) as client:
        assert client.landscape(DECAY, "linear").optimum.params == pytest.approx(line)
        reply = server.http.post(
            "/v1/predictions", json={"data": {"x": [0, 1]}, "model": "logistic", "params": line}
        )
        assert reply.json()["predictions"] == pytest.approx(special.expit([intercept, intercept + slope]))
        job = client.submit({"x": X, "z": Y}, "z ~ a*e^(-b*x)")
        assert client.result(job).optimum.params == pytest.approx(decay_fit(), rel=1e-6)
        assert client.predict({"x": [3]}, "z ~ a*x²", {"a": 2}) == [18]


def test_kinds_and_targets_mean_the_same_on_the_command_line(tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.c_[X, Y, NOISE], delimiter=",", header="x,y,z", comments="")
    (tmp_path / "request.json").write_text('{"model": "linear"}')

    def printed(*options):
        return CliRunner().invoke(app, ["run", str(tmp_path / "rows.csv"), *options]).stdout

    reply = json.loads(printed("--request", str(tmp_path / "request.json"), "--features", "x", "--json"))
    assert list(reply["optimum"]["params"].values()) == pytest.approx(np.polyfit(X, Y, 1)[::-1])
    assert " z ~ a + b*x\n" in printed("--model", "z = a + b*x")


@pytest.mark.parametrize(("word", "loss"), [("linear", "mse"), (" Logistic", "log_loss")])
def test_the_name_of_a_kind_is_that_model(word, loss):
    land = lossmap.compute({"x": X, "y": NOISE > 0}, word)
    assert (land.model.family, land.model.loss) == (word.strip().lower(), loss)
    assert set(land.optimum.params) == {"intercept", "w_x"}


@pytest.mark.parametrize(
    ("formula", "columns", "fixed", "expected"),
    [
        ("a*e^x", {}, {}, 2 * np.exp(X)),
        ("a*e^x", {}, {"e": 3}, 2 * 3**X),
        ("a*e^x", {"e": X}, {}, 2 * X**X),
        ("a*e^(-E/x)", {"E": X**2}, {}, 2 * np.exp(-X)),
        ("a*e^2", {"E": X}, {}, 2 * X**2),
        ("a*π*x", {}, {}, 2 * np.pi * X),
        ("a*π*np.pi", {"π": X, "pi": X}, {}, 2 * np.pi * X),
        ("a*x²", {}, {}, 2 * X**2),
        ("a*x²", {"x²": X + 1}, {}, 2 * (X + 1)),
        ("a*x/σ²", {}, {"σ": 4}, X / 8),
        ("a*x/σ² + kⁿ", {}, {"σ²": 4, "kⁿ": 1}, X / 2 + 1),
        ("a*`k 1`*x", {}, {"k 1": 3}, 6 * X),
        ("a*y", {}, {"y": 3}, 6 + 0 * X),
    ],
)
def test_columns_and_declared_names_come_before_other_meanings(formula, columns, fixed, expected):
    land = lossmap.compute(DECAY | columns, formula, fixed=fixed, **ONE_CELL)
    assert land.argmin.loss == pytest.approx(np.mean((expected - Y) ** 2), rel=1e-12)
    np.testing.assert_allclose(land.predict({"x": X, **columns}), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("formula", "function", "truth"),
    [
        ("a*e^(-b*x) + e", lambda x, a, b, e: a * np.exp(-b * x) + e, {"a": 2, "b": 0.8, "e": 0.5}),
        (
            "a*(1 - e^2)/(1 + e*cos(x))",
            lambda x, a, e: a * (1 - e**2) / (1 + e * np.cos(x)),
            {"a": 2, "e": 0.4},
        ),
    ],
)
def test_e_is_a_parameter_elsewhere(formula, function, truth):
    y = function(X, **truth) + NOISE
    best = curve_fit(function, X, y, list(truth.values()))[0]
    land = lossmap.compute({"x": X, "y": y}, formula)
    assert land.optimum.params == pytest.approx(dict(zip(truth, best, strict=True)), rel=1e-5)
    np.testing.assert_allclose(land.predict({"x": X}), function(X, *best), rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "columns", "params", "expected"),
    [
        ("a*e^(-x)", ["x"], {"a": 2, "e": 3}, 2 * 3**-X),
        ("a*y + b*x", ["y", "x"], {"a": 2, "b": 3}, 2 * Y + 3 * X),
        ("a*x² + b", [], {"a": 2, "x²": 3, "b": 1}, 7 + 0 * X),
        ("a*`X (s)`", [], {"a": 2, "X (s)": 3}, 6 + 0 * X),
        ("linear", [], {"linear": 3}, 3 + 0 * X),
    ],
)
def test_a_saved_landscape_predicts_with_the_parameters_that_it_holds(
    formula, columns, params, expected, tmp_path
):
    land = lossmap.compute(DECAY, "a*x", **ONE_CELL)
    land.model.formula, land.model.columns, land.argmin.params = formula, columns, params
    axis = next(iter(params))
    land.axes, land.scales = {axis: land.axes["a"]}, {axis: "linear"}
    land.save(tmp_path / "land.npz")
    np.testing.assert_allclose(lossmap.load(tmp_path / "land.npz").predict(DECAY), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("a*arcsin(b*x)", (2, 0.18)),
        ("a*arccos(b*x)", (2, 0.18)),
        ("a*arctan2(x, b)", (2, -1.5)),
        ("a*log2(x + b)", (2, 0.5)),
        ("a*erfc(b*x)", (2, 0.4)),
        ("a*lgamma(x + b)", (2, 0.7)),
        ("a*floor(x) + b*sign(x - 2)", (2, 0.7)),
    ],
)
def test_fits_and_their_errors_through_each_function(formula, truth, backend):
    def function(x, a, b):
        return references.predictions(formula, {"x": x, "y": x}, {"a": [a], "b": [b]})[0, 0]

    y = function(X, *truth) + NOISE
    best, covariance = curve_fit(function, X, y, truth)
    guess = dict(zip("ab", truth, strict=True))
    optimum = lossmap.compute({"x": X, "y": y}, formula, guess=guess, descent=[], backend=backend).optimum
    assert list(optimum.params.values()) == pytest.approx(best, rel=1e-6)
    assert list(optimum.stderr.values()) == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "fields", "message"),
    [
        ("z ~ a*x", {}, "model: its left side names the target, but there is no column 'z'"),
        ("x ~ a*y", {"target": "y"}, "target: it is 'y', but the formula's left side is the column 'x'"),
        ("a*x + b*y", {}, "model: it reads the target 'y'"),
        ("a*Y", ONE_CELL, "model: it reads the target 'y'"),
        ("x ~ a*x", {}, "model: it reads the target 'x'"),
        ("y == a*x", {}, "model: it reads the target 'y'.*before '~'"),
        ("a*x + `X (s)`", {}, r"model: 'X \(s\)' at column 7 is in backticks.*Did you mean 'x'.*a guess"),
        ("a*x + `pi`", {}, "model: 'pi' at column 7 is in backticks"),
        ("a*exp(-b*t)", {}, "model: the formula reads no column, so a, b, t would"),
        ("ax + b", {}, r"model: the formula reads no column.*products with \*"),
        ("y ~ linear", {}, "model: 'linear' would be fitted as one constant"),
        ("logistc", {}, "model: 'logistc' would be fitted as one constant"),
        ("Exponential", {}, "model: 'Exponential' would be fitted as one constant"),
        ("sigmoid", {}, "model: 'sigmoid' would be fitted as one constant"),
    ],
)
def test_a_formula_that_cannot_mean_what_it_says_is_refused(formula, fields, message):
    with pytest.raises(lossmap.InputError, match=f"^{message}") as caught:
        lossmap.compute(DECAY, formula, **fields)
    assert "Columns: x, y." in str(caught.value)


def test_a_formula_of_columns_alone_is_told_to_write_its_coefficients():
    with pytest.raises(lossmap.InputError, match=r"^grid: .* no parameter.*Write each coefficient"):
        lossmap.compute(DECAY, "y ~ x")


def test_a_constant_and_a_formula_in_declared_parameters_need_no_column():
    assert lossmap.compute(DECAY, "mean").optimum.params == pytest.approx({"mean": Y.mean()})
    assert lossmap.compute(DECAY, "a + b", fixed={"b": 1}).optimum.params == pytest.approx(
        {"a": Y.mean() - 1}
    )
    valley = lossmap.compute({"y": [0]}, "(1 - x)² + 100*(y - x²)²", grid={"x": (0, 2, 5), "y": (0, 2, 5)})
    assert valley.argmin.params == {"x": 1, "y": 1}


@pytest.mark.parametrize(
    ("name", "column"),
    [
        *[("hieght", "height"), ("heigt", "height"), ("heighht", "height"), ("heigjt", "Height")],
        *[("tiem", "time"), ("dose", "doses"), ("tempreture", "temperature"), ("ressure", "pressure")],
        *[("sepal_length", "Sepal.Length"), ("bodymass", "body mass"), ("time", "Time (s)")],
    ],
)
def test_a_mistyped_column_is_no_parameter(name, column):
    data = {column: X, "age": NOISE, "y": Y}
    message = rf"^model: '{name}' at column 3 is no column.*Columns: .*Did you mean '.*'\? .*give it a guess"
    with pytest.raises(lossmap.InputError, match=message) as caught:
        lossmap.compute(data, f"a*{name} + b*age")
    assert f"Did you mean {column!r}?" in str(caught.value)


def test_swapped_letters_are_a_slip_even_for_a_column_that_is_read():
    with pytest.raises(lossmap.InputError, match="Did you mean 'height'"):
        lossmap.compute({"height": X, "y": Y}, "a*height + b*hieght^2")


@pytest.mark.parametrize(
    "fields",
    [
        {"guess": {"hieght": 1}},
        {"fixed": {"hieght": 1}},
        {"profile": ["hieght"]},
        {"grid": {"hieght": None, "b": None}},
    ],
)
@pytest.mark.parametrize("formula", ["hieght + b*age", "`hieght` + b*age"])
def test_declaring_a_name_insists_on_it(formula, fields):
    assert parameters({"height": X, "age": NOISE, "y": Y}, formula, **fields) == {"hieght", "b"}


@pytest.mark.parametrize(
    ("name", "column"),
    [
        *[("x0", "x1"), ("t0", "t"), ("tau", "tau2"), ("rate", "rate_err"), ("rate", "date"), ("amp", "map")],
        *[("height", "weight"), ("dose50", "dose"), ("level1", "level2"), ("slope", "scope"), ("k_a", "ka")],
        *[("sigma", "sigmas"), ("w_speed", "speed"), ("signalc", "signal_0"), ("depthc", "depth")],
    ],
)
def test_an_ordinary_parameter_is_not_taken_for_a_column(name, column):
    assert parameters({column: NOISE, "depth": X, "y": Y}, f"{name} + b*depth") == {name, "b"}


@pytest.mark.parametrize(
    ("formula", "fields"),
    [
        ("a*weight", ONE_CELL),
        ("a*x2", ONE_CELL),
        ("a*x1", {"target": "weight"}),
        ({"kind": "linear", "features": ["weight"]}, {}),
        ("k1*x1", {"fixed": {"k2": 1}}),
        ("alpha1*x1", {"guess": {"alpha2": 1}}),
        ("a*x1 + ymin", {"fixed": {"ymax": 1}}),
    ],
)
def test_a_hint_never_names_another_column_or_parameter(formula, fields):
    with pytest.raises(lossmap.InputError) as caught:
        lossmap.compute({"height": X, "x1": X, "y": Y}, formula, **fields)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(("name", "meant"), [("K", "k"), ("ofset", "offset"), ("off_set", "offset")])
def test_a_slip_in_a_declared_name_gets_a_hint(name, meant):
    with pytest.raises(lossmap.InputError, match=f"^fixed: .*Did you mean '{meant}'"):
        lossmap.compute(DECAY, "k*x + offset", fixed={name: 1})
