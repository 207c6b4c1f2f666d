"""Profiles whose rows do not condense, on a polynomial in all the parameters: against SciPy and `direct`."""

from functools import partial

import numpy as np
import pytest
from numpy.polynomial import chebyshev
from scipy.optimize import least_squares

from lossmap import compute
from lossmap_kernels.objective import Bounds
from lossmap_kernels.objective.series import Polynomial
from lossmap_kernels.surfaces import surrogate
from lossmap_kernels.sweep import Execution
from tests.sdk.alike import assert_alike

ROWS = 5000
TWO = "a*exp(-b*x) + c*tanh(d*z)"
random = np.random.default_rng(0)
X, Z, NOISE = random.uniform(0, 10, ROWS), random.normal(size=ROWS), random.normal(size=ROWS)
SIGMA, DRAWS = random.uniform(0.015, 0.03, ROWS), random.logistic(size=ROWS)


def two(a, b, c, d):
    return a * np.exp(-b * X) + c * np.tanh(d * Z)


DATA = {"x": X, "z": Z, "y": two(2, 0.5, 1, 1.5) + SIGMA * NOISE, "s": SIGMA, "w": 1 / SIGMA}


def around(*names):
    return {"grid": {name: {"num": 25} for name in names}, "profile": "rest", "descent": []}


def test_a_polynomial_and_its_derivatives_are_numpys():
    series = random.normal(size=(5, 4)) * (np.add.outer(range(5), range(4)) < 5)
    box = Bounds(np.array([1.0, -8]), np.array([2.0, 0]))
    places = random.uniform(-1, 1, (2, 9))
    found = Polynomial(box, series)(np.array([1.5 + places[0] / 2, 4 * places[1] - 4]), [(), (1,), (1, 0)])
    by_second = chebyshev.chebder(series, axis=1) / 4
    expected = [
        chebyshev.chebval2d(*places, each) for each in (series, by_second, 2 * chebyshev.chebder(by_second))
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_two_columns_with_no_grid():
    land = compute(DATA, TWO, intervals=True)
    assert (land.run.method, land.notes) == ("interpolated", [])
    first, second = land.axes
    others = [name for name in "abcd" if name not in land.axes]
    for i, j in [(0, 0), (100, 3), (41, 77), land.argmin.index]:
        held = {first: land.axes[first][i], second: land.axes[second][j]}
        fit = least_squares(
            lambda rest, held=held: two(**held, **dict(zip(others, rest, strict=True))) - DATA["y"],
            [land.optimum.params[name] for name in others],
            xtol=1e-15,
            ftol=1e-15,
            gtol=1e-15,
        )
        assert land.loss[i, j] == pytest.approx(np.mean(fit.fun**2), rel=1e-10)
        np.testing.assert_allclose([land.profiled[name][i, j] for name in others], fit.x, rtol=1e-7)
    (path,) = land.descent
    assert (
        path.loss[0]
        > path.loss[-1]
        == pytest.approx(np.mean((two(**path.params) - DATA["y"]) ** 2), rel=1e-10)
    )
    direct = compute(DATA, TWO, intervals=True, method="direct", **around("a", "b"))
    for name, ends in land.optimum.intervals.items():
        assert ends == pytest.approx(direct.optimum.intervals[name], abs=1e-4 * land.optimum.stderr[name])


@pytest.mark.parametrize(
    "fields",
    [
        around("b", "d"),
        around("a", "c") | {"sigma": "s", "weights": "w"},
        around("a", "b") | {"split": {"test_size": 0.5}},
        around("a", "b") | {"penalty": "0.01*(c - 0.9)^2"},
        around("a", "b") | {"bounds": {"d": [1.501, 2]}},
        around("a", "b") | {"dtype": "float32", "surface": True},
    ],
)
def test_with_other_fields(fields, monkeypatch):
    monkeypatch.setattr(surrogate, "_LEAST_ROWS", 2000)
    assert_alike(DATA, TWO, "interpolated", **fields)


def test_logistic_in_two_features(monkeypatch):
    monkeypatch.setattr(surrogate, "_LEAST_GAIN", 0.01)
    data = {"x": X / 10, "z": Z / 4, "y": 1.0 * (DRAWS < X / 10 + Z / 4)}
    assert_alike(data, "logistic", "interpolated", **around("w_x", "w_z"))


def test_on_each_back_end(backend):
    fields = around("a", "b") | {"descent": [{"steps": 5}], "guess": {"a": 2, "b": 0.5, "c": 1, "d": 1.5}}
    fields["grid"] = {"a": (1.995, 2.005, 17), "b": (0.498, 0.502, 17)}
    land = compute(DATA, TWO, backend=backend, **fields)
    assert (land.run.method, land.run.backend) == ("interpolated", backend)
    direct = compute(DATA, TWO, backend="cpu", method="direct", **fields)
    np.testing.assert_allclose(land.loss, direct.loss, rtol=1e-9)


def test_workers_change_no_bit(monkeypatch):
    losses = []
    for workers in (1, 37):
        monkeypatch.setattr(Execution, "workers", workers)
        land = compute(DATA, TWO, backend="cpu", grid={"a": {}, "b": {}}, profile="rest", descent=[])
        assert land.run.method == "interpolated"
        losses.append(land.loss)
    np.testing.assert_array_equal(*losses)


def test_a_peak_in_timestamps():
    data = {"x": 1.7e9 + 3600 * X, "y": 2 * np.exp(-((X - 4) ** 2)) + 1 + 0.05 * NOISE}
    assert_alike(data, "h*exp(-((x - m)/w)^2) + c", "interpolated", **around("h", "m"))


def test_a_period_in_julian_dates(rows_summed):
    data = {"x": 2459000 + 400 * X, "y": np.sin(2 * np.pi * 400 * X / 37) + 12 + NOISE}
    ask = partial(compute, data, "a*sin(2*pi*x/P + p) + c", backend="cpu")
    ask(**around("a", "P"))
    without_descent = rows_summed.count(ROWS)
    land = ask(**around("a", "P") | {"descent": [{"steps": 300}]})
    assert len(land.descent[0].loss) > 100
    assert rows_summed.count(ROWS) < 2 * without_descent + 10  # So its steps are on the series.
    assert land.run.method == "interpolated"
    for i, j in [(0, 0), (24, 3), (11, 17)]:
        angles = 2 * np.pi * (data["x"] - 2461000) / land.axes["P"][j]
        phases = np.linalg.lstsq(np.c_[np.sin(angles), np.cos(angles)], data["y"] - 12)[0]
        fit = least_squares(
            lambda rest, i=i, angles=angles: (
                land.axes["a"][i] * np.sin(angles + rest[0]) + rest[1] - data["y"]
            ),
            [np.arctan2(*phases[::-1]), 12],
            xtol=1e-15,
            ftol=1e-15,
            gtol=1e-15,
        )
        assert land.loss[i, j] == pytest.approx(np.mean(fit.fun**2), rel=1e-9)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (TWO, {"a": (0.1, 5, 20), "b": (0.01, 3, 20)}),
        (TWO + " + 1e-6/((b - 0.50031)^2 + 1e-10)", around("a", "b")["grid"]),
        ("a*exp(-b*x) + c*tanh(d*z) + 0.01*abs(b - 0.5)", around("a", "b")["grid"]),
    ],
    ids=["a wide grid", "a needle between the knots", "a kink"],
)
def test_what_cannot_be_certified_is_summed(model, grid):
    land, direct = (
        compute(DATA, model, grid=grid, profile="rest", descent=[], method=method)
        for method in ("auto", "direct")
    )
    np.testing.assert_allclose(land.loss, direct.loss, rtol=1e-9)
