"""Profiles of losses with kinks: against linear programs, SciPy and `direct`."""

import numpy as np
import pytest
from scipy.optimize import least_squares, linprog, minimize
from sklearn.linear_model import QuantileRegressor

from lossmap import compute

ROWS = 60
random = np.random.default_rng(0)
X, Z, U = random.uniform(0, 10, (3, ROWS))
DATA = {"x": X, "z": Z, "u": U, "y": 2 + 0.5 * X - Z + 0.3 * U + random.standard_t(2, ROWS)}
DATA |= {"s": random.uniform(0.5, 2, ROWS), "w": random.uniform(0.01, 30, ROWS), "g": np.arange(ROWS) % 3}
PLANE, AXES = "a + b*x + c*z + d*u", {"a": (0, 4, 4), "b": (0, 1, 3)}


def least(design, targets, alpha=0.5, weights=None, bounds=None):
    """The least mean pinball loss, by the primal linear program."""
    rows, size = design.shape
    weights = np.full(rows, 1 / rows) if weights is None else weights
    costs = np.r_[np.zeros(size), alpha * weights, (1 - alpha) * weights]
    limits = [*(bounds or [(None, None)] * size), *[(0, None)] * (2 * rows)]
    unit = 1 if bounds else np.median(np.abs(targets))  # The solver's tolerances are absolute.
    fit = linprog(costs, A_eq=np.c_[design, np.eye(rows), -np.eye(rows)], b_eq=targets / unit, bounds=limits)
    residuals = targets - unit * design @ fit.x[:size]
    return weights @ np.maximum(alpha * residuals, (alpha - 1) * residuals)


def assert_profile(land, at_cell):
    first, second = land.axes.values()
    np.testing.assert_allclose(land.loss, [[at_cell(a, b) for b in second] for a in first], rtol=1e-9)
    assert "not_converged" not in [note.code for note in land.notes]


def profile(data=DATA, model=PLANE, **fields):
    return compute(data, model, **{"grid": AXES, "profile": "rest", "descent": [], "loss": "mae"} | fields)


def test_on_each_back_end(backend):
    assert_profile(profile(backend=backend), lambda a, b: 2 * least(np.c_[Z, U], DATA["y"] - a - b * X))


@pytest.mark.parametrize("alpha", [0.03, 0.3, 0.9])
def test_quantiles(alpha):
    land = profile(loss={"name": "quantile", "alpha": alpha})
    assert_profile(land, lambda a, b: least(np.c_[Z, U], DATA["y"] - a - b * X, alpha))


@pytest.mark.parametrize(
    "targets",
    [1 + X / 2 - Z, np.round(DATA["y"]), DATA["y"] + 1e7 * (X > 9), 1e-12 * DATA["y"], 1e9 * DATA["y"]],
    ids=["exact", "whole numbers", "outliers", "tiny", "huge"],
)
def test_awkward_targets(targets):
    land = profile(DATA | {"y": targets})
    assert_profile(land, lambda a, b: 2 * least(np.c_[Z, U], targets - a - b * X))


def test_sigma_and_weights():
    weights = DATA["w"] / DATA["w"].sum() / DATA["s"]
    land = profile(sigma="s", weights="w")
    assert_profile(land, lambda a, b: 2 * least(np.c_[Z, U], DATA["y"] - a - b * X, weights=weights))


def test_bounds():
    bounds = [(-0.9, None), (None, 0.35)]
    land = profile(bounds=dict(zip("cd", bounds, strict=True)))
    assert_profile(land, lambda a, b: 2 * least(np.c_[Z, U], DATA["y"] - a - b * X, bounds=bounds))


def test_a_lasso():
    def at_cell(a, b):
        targets, weights = np.r_[DATA["y"] - a - b * X, 0, 0], np.r_[np.full(ROWS, 1 / ROWS), 0.9, 0.9]
        return 2 * least(np.vstack([np.c_[Z, U], np.eye(2)]), targets, weights=weights)

    land = profile(penalty="0.9*(abs(c) + abs(d))")
    assert_profile(land, at_cell)
    assert (land.profiled["d"] == 0).any()


def test_a_penalty_that_ties_two_parameters():
    def at_cell(a, b):
        targets, weights = np.r_[DATA["y"] - a - b * X, 0], np.r_[np.full(ROWS, 1 / ROWS), 0.7]
        return 2 * least(np.vstack([np.c_[Z, U], [1, -1]]), targets, weights=weights)

    assert_profile(profile(penalty="0.7*abs(c - d)"), at_cell)


def test_the_hinge_loss_of_a_support_vector_machine():
    signs = np.sign(DATA["y"] - 1)
    land = profile(DATA | {"y": signs}, loss={"formula": "max(0, 1 - target*prediction)"})
    assert_profile(land, lambda a, b: least(signs[:, None] * np.c_[Z, U], 1 - signs * (a + b * X), alpha=1))


@pytest.mark.parametrize("offset", [0, 5, -100])
def test_an_objective_with_kinks_needs_no_grid(offset):
    land = compute(objective=f"abs(a - 1) + 2*abs(b + 2) + abs(c - a) + 3*abs(c - b) + {offset}")
    a, b = np.meshgrid(*land.axes.values(), indexing="ij")
    np.testing.assert_allclose(land.loss, abs(a - 1) + 2 * abs(b + 2) + abs(a - b) + offset, rtol=1e-9)
    np.testing.assert_allclose(land.profiled["c"], b, atol=1e-6)
    assert land.optimum.loss == pytest.approx(3 + offset, abs=1e-6)
    assert land.notes == []


def test_groups():
    land = profile(model="a + b*x + c[g]*z")
    design = Z[:, None] * np.eye(3)[DATA["g"]]
    assert_profile(land, lambda a, b: 2 * least(design, DATA["y"] - a - b * X))


def test_timestamps():
    land = profile(DATA | {"z": 1.7e9 + 3600 * Z}, "a*u + b*x + c*z + d")
    assert_profile(land, lambda a, b: 2 * least(np.c_[Z, Z**0], DATA["y"] - a * U - b * X))


def test_a_python_function():
    land = profile(model=lambda x, z, u, a, b, c, d: a + b * x + c * z + d * u, polish=True)
    assert_profile(land, lambda a, b: 2 * least(np.c_[Z, U], DATA["y"] - a - b * X))
    assert land.optimum.loss == pytest.approx(2 * least(np.c_[X**0, X, Z, U], DATA["y"]), rel=1e-10)


@pytest.mark.parametrize("features", [2, 12])
def test_quantile_regression_needs_no_grid(features):
    random = np.random.default_rng(features)
    design = random.normal(size=(150, features))
    targets = design @ random.normal(size=features) + random.standard_t(3, 150)
    data = {f"x{k}": values for k, values in enumerate(design.T)} | {"y": targets}
    land = compute(data, "linear", loss={"name": "quantile", "alpha": 0.8}, descent=[])
    expected = QuantileRegressor(quantile=0.8, alpha=0).fit(design, targets)
    np.testing.assert_allclose([*land.optimum.params.values()], [expected.intercept_, *expected.coef_], 1e-8)
    assert land.argmin.loss == pytest.approx(land.optimum.loss, rel=1e-9)
    assert [note.code for note in land.notes] == ["no_uncertainty"]


def test_a_curve_among_outliers():
    def loss(h, m, s, c):
        return np.abs(h * np.exp(-(((X - m) / s) ** 2)) + c - targets).mean()

    targets = 3 * np.exp(-(((X - 4) / 1.5) ** 2)) + 1 + 0.1 * np.sin(1e3 * Z) + 500 * (U > 9)
    land = profile({"x": X, "y": targets}, "h*exp(-((x - m)/s)^2) + c", grid={"h": (2, 4, 3), "m": (3, 5, 3)})

    def at_cell(h, m):
        rest = [1.5, 1]
        for _ in range(3):
            options = {"xatol": 1e-11, "fatol": 1e-14}
            rest = minimize(lambda rest: loss(h, m, *rest), rest, method="Nelder-Mead", options=options).x
        return loss(h, m, *rest)

    assert_profile(land, at_cell)


def test_descent_takes_the_slope_of_the_profile_itself():
    def height(a, b):
        return 2 * least(np.c_[Z, U], DATA["y"] - a - b * X)

    run = {"learning_rate": 0.01, "steps": 4, "start": {"a": 1.3, "b": 0.9}}
    (found,) = profile(descent=[run]).descent
    np.testing.assert_allclose(found.loss, [height(*point) for point in found.path], rtol=1e-9)
    for point, after in zip(found.path, found.path[1:], strict=False):
        slopes = [(height(*point + move) - height(*point - move)) / 2e-6 for move in 1e-6 * np.eye(2)]
        np.testing.assert_allclose((point - after) / 0.01, slopes, rtol=1e-4)


@pytest.fixture(scope="module")
def many():
    random = np.random.default_rng(1)
    x, z = random.uniform(0, 10, 20_000), random.normal(size=20_000)
    y = 3 * np.exp(-0.7 * x) + 0.5 * z + 0.3 * random.standard_t(3, len(x))
    return {"x": x, "z": z, "y": y, "s": 1 + x / 10}


@pytest.mark.parametrize(
    "fields",
    [
        {"loss": "mae"},
        {"loss": {"name": "quantile", "alpha": 0.8}, "weights": "s", "penalty": "0.01*c^2"},
        {"loss": {"name": "huber", "delta": 0.3}, "sigma": "s", "split": {"test_size": 0.3}},
        {"loss": "huber", "bounds": {"c": [None, 0.5]}},
    ],
)
def test_many_rows_are_parted_into_the_steady_and_the_restless(many, fields):
    fields = {"grid": {"a": {"num": 17}, "b": {"num": 17}}, "descent": [{"steps": 3}]} | fields
    land = profile(many, "a*exp(-b*x) + c*z", **fields)
    fields["grid"] = {name: values[::4] for name, values in land.axes.items()}
    direct = profile(many, "a*exp(-b*x) + c*z", method="direct", polish=True, **fields)
    assert (land.run.method, direct.run.method) == ("interpolated", "direct")
    np.testing.assert_allclose(land.loss[::4, ::4], direct.loss, rtol=1e-9)
    assert land.optimum.loss == pytest.approx(direct.optimum.loss, rel=1e-12)
    if "split" in fields:
        np.testing.assert_allclose(land.test_loss[::4, ::4], direct.test_loss, rtol=1e-7)


def test_hubers_loss_on_many_rows_is_scipys(many):
    land = compute(many, "a*exp(-b*x) + c*z", loss={"name": "huber", "delta": 0.4})
    assert land.run.method == "interpolated"
    for i, j in [(0, 0), (100, 7), (33, 80)]:
        rest = many["y"] - land.axes["a"][i] * np.exp(-land.axes["b"][j] * many["x"])
        tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
        fit = least_squares(
            lambda c, rest=rest: c * many["z"] - rest, 0.5, loss="huber", f_scale=0.4, **tight
        )
        assert land.loss[i, j] == pytest.approx(fit.cost / len(rest), rel=1e-10)
