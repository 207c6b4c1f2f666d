"""A Python function as the model or the objective."""

import math
import signal
import threading
from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, rosen

import lossmap

T = np.linspace(0, 8, 20)


def decay(t, a, k):
    return a * np.exp(-k * t)


DATA = {"t": T, "y": decay(T, 3, 0.6) + np.random.default_rng(0).normal(0, 0.05, 20)}


def elimination(t, vmax, km):
    return solve_ivp(lambda _, c: -vmax * c / (km + c), (0, t[-1]), [10], t_eval=t, rtol=1e-8, atol=1e-10).y[
        0
    ]


def test_an_ode_is_fitted_as_by_curve_fit():
    y = elimination(T, 2, 3) + np.random.default_rng(1).normal(0, 0.1, 20)
    best, covariance = curve_fit(elimination, T, y, [1, 1])
    grid = {"vmax": {"num": 5}, "km": {"num": 5}}
    land = lossmap.compute({"t": T, "y": y}, elimination, guess={"vmax": 1, "km": 1}, grid=grid, descent=[])
    np.testing.assert_allclose([*land.optimum.params.values()], best, rtol=1e-5)
    np.testing.assert_allclose(land.optimum.covariance, covariance, rtol=1e-3)
    assert land.loss[0, -1] == pytest.approx(
        np.mean((elimination(T, land.axes["vmax"][0], land.axes["km"][-1]) - y) ** 2)
    )
    assert land.notes == []


@pytest.mark.parametrize(
    "fields",
    [
        {"intervals": True, "derived": {"life": "log(2)/k"}},
        {"loss": "huber", "split": {"seed": 3}},
        {"loss": "mae"},
        {"loss": {"formula": "log(1 + (10*(prediction - target))^2)"}},
        {"penalty": "0.1*abs(a) + k^2", "weights": "w"},
        {"bounds": {"k": (0.7, None)}, "intervals": True},
    ],
)
def test_a_function_gives_what_its_formula_gives(fields):
    data, grid = {**DATA, "w": 1 + T}, {"a": (2, 4, 5), "k": (0.7 if "bounds" in fields else 0.3, 1, 6)}
    land, expected = (
        lossmap.compute(data, model, grid=grid, polish=True, **fields) for model in (decay, "a*exp(-k*t)")
    )
    for name, surface in expected.surfaces().items():
        np.testing.assert_allclose(land.surfaces()[name], surface)
    assert land.optimum.params == pytest.approx(expected.optimum.params, rel=1e-5)
    for name, ends in (expected.optimum.intervals or {}).items():
        assert land.optimum.intervals[name] == pytest.approx(ends, rel=1e-5)
    if expected.optimum.stderr:
        np.testing.assert_allclose(land.band({"t": [1, 2]}), expected.band({"t": [1, 2]}), rtol=1e-6)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (100, 1e6)])
def test_with_no_guess_in_any_units(unit, origin):
    def peak(x, height, place, width, floor):
        return height * np.exp(-(((x - place) / width) ** 2)) + floor

    x = origin + unit * np.linspace(0, 10, 50)
    y = peak(x, 3, origin + 6 * unit, unit, 1) + np.random.default_rng(2).normal(0, 0.1, 50)
    land = lossmap.compute({"x": x, "y": y}, peak)
    expected = lossmap.compute(
        {"x": x, "y": y}, "height*exp(-((x - place)/width)^2) + floor_", descent=[]
    ).optimum
    np.testing.assert_allclose([*land.optimum.params.values()], [*expected.params.values()], rtol=1e-6)
    np.testing.assert_allclose([*land.optimum.stderr.values()], [*expected.stderr.values()], rtol=1e-4)


def test_a_density_and_an_objective():
    x = np.random.default_rng(3).normal(4, 2, 100)
    found = lossmap.compute(
        {"x": x},
        lambda x, m, s: stats.norm.pdf(x, m, s),
        loss="nll",
        grid={"m": {"num": 3}},
        profile="rest",
        descent=[],
    ).optimum
    assert found.params == pytest.approx({"m": x.mean(), "s": x.std()})
    assert found.stderr["m"] == pytest.approx(x.std() / 10, rel=1e-3)
    land = lossmap.compute(
        objective=lambda a, b: rosen([a, b]), grid={"a": (-2, 2, 8), "b": (-1, 3, 8)}, polish=True
    )
    assert land.optimum.params == pytest.approx({"a": 1, "b": 1}, rel=1e-5)


def test_it_gets_whole_columns_in_order_on_one_thread_and_may_change_them():
    threads = set()

    def model(t, /, a=2, *, k, method="exact", scale):
        assert np.array_equal(t, T) and method == "exact" and isinstance(k, float)
        threads.add(threading.get_ident())
        t *= -k
        return scale * a * np.exp(t)

    land = lossmap.compute(
        DATA, partial(model, scale=1), split={}, descent=[{"learning_rate": 0.1, "batch_size": 4, "steps": 3}]
    )
    assert [*land.optimum.params] == ["a", "k"] and threads == {threading.get_ident()}


def test_an_exception_is_passed_on_with_the_parameters_that_raised_it():
    with pytest.raises(ValueError, match=r"math domain error|nonnegative") as caught:
        lossmap.compute(DATA, lambda t, k: math.sqrt(k) * t, grid={"k": [4, 1, -2.5]})
    assert "k = -2.5" in caught.value.__notes__[0]


def test_bounds_keep_a_function_within_its_domain():
    found = lossmap.compute(
        DATA, lambda t, a, k: decay(t, a, math.sqrt(k)), bounds={"k": (0, None)}, intervals=True
    )
    assert found.optimum.params["k"] == pytest.approx(curve_fit(decay, T, DATA["y"])[0][1] ** 2, rel=1e-5)


def test_ctrl_c_stops_it_at_once():
    calls = []

    def interrupted(t, a, k):
        calls.append(k)
        if len(calls) == 50:
            signal.raise_signal(signal.SIGINT)
        return decay(t, a, k)

    with pytest.raises(KeyboardInterrupt):
        lossmap.compute(DATA, interrupted, grid={"a": (1, 4, 100), "k": (0, 1, 100)})
    assert len(calls) == 50


def test_progress_is_shown(capsys):
    lossmap.compute(DATA, decay, grid={"a": (1, 4, 40), "k": (0, 1, 40)}, descent=[], progress=True)
    assert len({part.split("] ")[1][:3] for part in capsys.readouterr().err.split("\r") if "] " in part}) > 3


def test_a_saved_landscape_says_why_it_cannot_predict(tmp_path):
    lossmap.compute(DATA, decay, grid={"a": [3], "k": [0.5]}).save(tmp_path / "fit.npz")
    with pytest.raises(lossmap.InputError, match=r"Python function decay\(t, a, k\)"):
        lossmap.load(tmp_path / "fit.npz").predict({"t": [1]})


@pytest.mark.parametrize(
    ("model", "fields", "message"),
    [
        (lambda x, a: a * x, {}, "model: none of the function's arguments is a column"),
        (lambda t, *p: t, {}, r"model: \*p has no names"),
        (lambda t, a: a * t[:5], {}, r"model: at a = 1.0 the function gave float64 of shape \(5,\)"),
        (lambda t, a: None, {}, "the function gave object"),
        (lambda T, a: a * T, {}, "'T' could be a parameter or the column 't'"),
        (decay, {"grid": {"a": [1]}}, "grid: these parameters have no role: k"),
        (decay, {"backend": "cpu"}, "backend: a Python function cannot be compiled"),
        ({"kind": "function"}, {}, "model: a Python function is for lossmap.compute alone"),
    ],
)
def test_bad_input_names_the_field_and_the_cause(model, fields, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(DATA, model, **fields)


def test_a_wave_on_a_trend_needs_no_guess():
    def wave(x, a, period, phase, slope):
        return a * np.sin(2 * np.pi * x / period + phase) + slope * x

    x = np.linspace(0, 4e5, 120)
    y = wave(x, 3e-4, 21_000, 1, -2e-9) + np.random.default_rng(4).normal(0, 5e-5, 120)
    land = lossmap.compute({"x": x, "y": y}, wave, grid={"period": {"num": 3}}, profile="rest", descent=[])
    best = curve_fit(wave, x, y, [3e-4, 21_000, 1, -2e-9])[0]
    assert abs(land.optimum.params["period"]) == pytest.approx(best[1], rel=1e-6)
