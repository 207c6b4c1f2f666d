"""Searches, profiles, descents and basins on condensed rows, against SciPy, scikit-learn and `direct`."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.linear_model import LogisticRegression

from lossmap import compute
from lossmap_kernels.models.formula import strata
from lossmap_kernels.solvers import nearby
from lossmap_kernels.sweep import Execution
from tests.sdk.alike import assert_alike

STRETCHED = "a*exp(-(b*x)^d) + c"
SMALL = {"a": {"num": 27}, "b": {"num": 27}}


def stretched(x, a, b, d, c):
    return a * np.exp(-((b * x) ** d)) + c


def decay(rows=20_000, noise=0.1):
    random = np.random.default_rng(0)
    x = np.append(0, random.uniform(0, 10, rows - 1))
    return {"x": x, "y": stretched(x, 3, 0.4, 1.5, 0.5) + noise * random.normal(size=rows)}


def fitted(residuals, start):
    found = least_squares(residuals, start, xtol=1e-15, ftol=1e-15, gtol=1e-15)
    return found.x, np.mean(found.fun**2)


@pytest.mark.parametrize("noise", [0.1, 1e-5])
def test_the_call_with_no_grid(noise, rows_summed):
    data = decay(100_000, noise)
    x, y = data.values()
    land = compute(data, STRETCHED, intervals=True)
    assert (land.run.method, land.notes) == ("condensed", [])
    assert sum(rows_summed) < 100_000 * 101 * 101 / 10
    best, loss = fitted(lambda values: stretched(x, *values) - y, [3, 0.4, 1.5, 0.5])
    np.testing.assert_allclose([land.optimum.params[name] for name in "abdc"], best, rtol=1e-7)
    assert land.optimum.loss == pytest.approx(loss, rel=1e-11)
    for i, j in [(0, 0), (100, 3), (41, 77), land.argmin.index]:
        a, b = land.axes["a"][i], land.axes["b"][j]
        rest, loss = fitted(lambda rest, a=a, b=b: stretched(x, a, b, *rest) - y, best[2:])
        assert land.loss[i, j] == pytest.approx(loss, rel=1e-9)
        np.testing.assert_allclose([land.profiled[name][i, j] for name in "dc"], rest, rtol=1e-6)
    lowest = np.mean((stretched(x, **land.argmin.params) - y) ** 2)
    assert land.argmin.loss == land.loss.min() == pytest.approx(lowest, rel=1e-11)
    for name, (low, high) in land.optimum.intervals.items():
        assert (high - low) / 2 == pytest.approx(1.96 * land.optimum.stderr[name], rel=1e-3)


@pytest.fixture
def eager(monkeypatch):
    """A grid is cut into boxes as it would be for many times these cells."""
    monkeypatch.setattr(nearby, "_LEAST_WORK", 1e5)


@pytest.mark.parametrize(
    "fields",
    [
        {"split": {"test_size": 0.5}},
        {"sigma": "s", "weights": "w"},
        {"penalty": "0.01*(c - 0.4)^2"},
        {"bounds": {"d": [1.5, 2]}},
        {"grid": {"a": (2, 5, 27), "b": (0.2, 0.9, 27, "log")}},
        {"grid": {"b": (0.1, 3, 27), "d": (0.2, 5, 27)}},
    ],
)
@pytest.mark.usefixtures("eager")
def test_profiles_with_other_fields(fields):
    data, random = decay(8000), np.random.default_rng(1)
    data |= {"s": random.uniform(0.09, 0.11, 8000), "w": random.uniform(0.5, 2, 8000)}
    assert_alike(data, STRETCHED, **{"grid": SMALL, "profile": "rest", "descent": []} | fields)


@pytest.mark.usefixtures("eager")
def test_amplitudes_that_grow_without_bound_away_from_the_rows():
    x = np.random.default_rng(2).uniform(0, 4, 6000)
    data = {"x": x, "y": 2 * np.exp(-((x - 1) ** 2)) + 0.1 * np.sin(1e4 * x)}
    grid = {"m": (-6, 12, 37), "s": (0.5, 3, 21)}
    assert_alike(data, "h*exp(-((x - m)/s)^2) + c", grid=grid, profile="rest", descent=[])


def test_calendar_years():
    random = np.random.default_rng(3)
    x = random.uniform(1990, 2020, 8000)
    data = {"x": x, "y": 2 * np.sin(0.7 * x + 1) + 0.3 + 0.2 * random.normal(size=8000)}
    grid = {"h": {"num": 27}, "w": {"num": 27}}
    assert_alike(data, "h*sin(w*x + p) + c", grid=grid, profile="rest", descent=[])


@pytest.mark.parametrize(
    ("loss", "model"),
    [
        ("poisson", "a*exp(-b*x) + c"),
        ("log_loss", "sigmoid(a*exp(-b*x) - 3*c)"),
        ("nll", "c*a*exp(-a*x) + (1 - c)*b*exp(-b*x)"),
    ],
)
def test_likelihoods(loss, model):
    random = np.random.default_rng(4)
    x = random.uniform(0, 10, 10_000)
    mean = 5 * np.exp(-0.4 * x) + 0.5
    data = {
        "poisson": {"x": x, "y": random.poisson(mean)},
        "log_loss": {"x": x, "y": 1.0 * (random.logistic(size=10_000) < mean - 2)},
        "nll": {"x": random.exponential(random.choice([0.2, 2], 10_000))},
    }[loss]
    assert_alike(
        data, model, loss=loss, grid=SMALL, profile="rest", descent=[], guess={"a": 5, "b": 0.5, "c": 0.5}
    )


def test_groups():
    data = decay(12_000)
    data["site"] = np.array(["north", "south", "west"])[np.arange(12_000) % 3]
    data["y"] += 0.2 * (data["site"] == "south")
    assert_alike(data, "a*exp(-(b*x)^1.5) + c[site]", grid=SMALL, profile="rest", descent=[])
    fixed = {"c[north]": 0.5, "c[south]": 0.7, "c[west]": 0.5}
    grid = {"a": (1, 5, 70), "b": (0.2, 0.8, 70)}
    assert_alike(data, "sqrt(a)*exp(-b*x) + c[site]", "interpolated", grid=grid, fixed=fixed, descent=[])


def test_descents_in_and_out_of_the_grid_and_basins(rows_summed):
    data, model = decay(), "3*exp(-(a*x)^2) + sin(b)*exp(-x)"
    runs = [
        {},
        {"optimizer": "adam", "learning_rate": 0.5},
        {"learning_rate": 0.01, "start": {"a": 3, "b": 9}},
    ]
    fields = {"grid": {"a": (0.2, 0.8, 12), "b": (-3, 3, 12)}, "descent": runs, "basins": {"steps": 60}}
    land = compute(data, model, **fields)
    few = sum(rows_summed)
    direct = compute(data, model, method="direct", **fields)
    assert few < (sum(rows_summed) - few) / 8
    for path, expected in zip(land.descent, direct.descent, strict=True):
        assert (path.status, len(path.loss)) == (expected.status, len(expected.loss))
        np.testing.assert_allclose(path.path, expected.path, atol=1e-6)
    np.testing.assert_array_equal(land.basins.index, direct.basins.index)


def test_a_narrow_line_among_many_rows_is_still_found():
    random = np.random.default_rng(5)
    x = random.uniform(0, 100, 200_000)
    y = 1 + 0.02 * x + np.exp(-(((x - 63.21) / 0.03) ** 2)) + 0.1 * random.normal(size=len(x))
    land = compute(
        {"x": x, "y": y}, "h*exp(-((x - m)/s)^2) + a + b*x", grid={"h": {"num": 5}}, profile="rest"
    )
    assert land.optimum.params == pytest.approx({"h": 1, "m": 63.21, "s": 0.03, "a": 1, "b": 0.02}, rel=0.05)


@pytest.mark.parametrize("fields", [{}, {"weights": "w"}, {"penalty": {"l2": 0.01}}])
def test_logistic_with_many_features(backend, fields, monkeypatch):
    random = np.random.default_rng(6)
    features, weights = (
        random.normal(size=(1500, 30)) + random.normal(size=(1500, 1)),
        random.uniform(0.5, 2, 1500),
    )
    y = 1.0 * (random.logistic(size=1500) < features @ random.normal(0, 0.2, 30))
    names = [f"x{k}" for k in range(30)]
    data = dict(zip(names, features.T, strict=True)) | {"y": y, "w": weights}
    fields = fields | {
        "grid": {"w_x0": {"num": 31}, "w_x1": {"num": 31}},
        "profile": "rest",
        "backend": backend,
    }
    land = compute(data, {"kind": "logistic", "features": names}, **fields)
    weights, l2 = weights if "weights" in fields else np.ones(1500), 0.01 * ("penalty" in fields)
    peer = LogisticRegression(C=1 / (2 * l2 * 1500) if l2 else np.inf, solver="newton-cholesky", tol=1e-13)
    peer.fit(features, y, weights)
    np.testing.assert_allclose([land.optimum.params[f"w_{name}"] for name in names], peer.coef_[0], atol=1e-8)
    assert land.descent[0].loss[-1] == pytest.approx(land.optimum.loss, rel=1e-6)
    for i, j in [(0, 30), (7, 12), (29, 29)]:
        slopes = np.array(
            [
                land.axes["w_x0"][i],
                land.axes["w_x1"][j],
                *(land.profiled[f"w_{name}"][i, j] for name in names[2:]),
            ]
        )
        z = features @ slopes + land.profiled["intercept"][i, j]
        loss = np.average(np.logaddexp(0, z) - y * z, weights=weights) + l2 * slopes @ slopes
        gradient = (weights * (1 / (1 + np.exp(-z)) - y)) @ features / weights.sum() + 2 * l2 * slopes
        assert land.loss[i, j] == pytest.approx(loss, rel=1e-11)
        assert land.accuracy[i, j] == pytest.approx(np.average((z > 0) == y, weights=weights))
        assert np.abs(gradient[2:]).max() < 1e-9
    monkeypatch.setattr(Execution, "workers", 37)
    np.testing.assert_array_equal(
        compute(data, {"kind": "logistic", "features": names}, **fields).loss, land.loss
    )


@pytest.mark.parametrize(
    ("name", "axis", "most"), [("MGH17", "b1", 100), ("Lanczos1", "b0", 100), ("Lanczos1", "b1", 100)]
)
def test_rounding_sets_no_end_of_a_range(nist, name, axis, most):
    problem = nist[name]
    land = compute(
        problem["columns"], problem["formula"], grid={axis: {"num": 9}}, profile="rest", descent=[]
    )
    assert np.abs(land.axes[axis]).max() < most
    assert np.isfinite(land.loss).all()


def test_a_step_is_tried_between_nearby_rows_without_summing_them_all(rows_summed):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 50_000)
    y = 1 + 2 * (x > 6.2) + random.normal(size=len(x))
    land = compute({"x": x, "y": y}, "a + b*(x > k)")
    assert sum(rows_summed) < len(x) * 101 * 101 / 2
    in_order = y[np.argsort(x)]
    for i, j in [(0, 0), (100, 9), (30, 70)]:
        a, b = land.axes["a"][i], land.axes["b"][j]
        changes = np.cumsum((in_order - a) ** 2 - (in_order - a - b) ** 2)
        assert land.loss[i, j] == pytest.approx(np.mean((y - a - b) ** 2) + changes.min() / len(x), rel=1e-9)


def test_on_a_wide_grid_refits_do_their_wandering_on_few_rows(rows_summed):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 20_000)
    y = 1 + 4 * x**2 / (x**2 + 9) + 0.3 * random.normal(size=len(x))
    grid = {"top": (2, 10, 15), "k": (0.5, 8, 15)}
    land = compute({"x": x, "y": y}, "low + (top - low)/(1 + (k/x)^h)", grid=grid, profile="rest", descent=[])
    assert sum(rows_summed) < len(x) * 15 * 15 * 40
    for i, j in [(0, 0), (14, 14), (0, 14), (14, 0), (5, 4)]:
        top, k = land.axes["top"][i], land.axes["k"][j]

        def residuals(rest, top=top, k=k):
            return rest[0] + (top - rest[0]) / (1 + (k / x) ** rest[1]) - y

        least = min(fitted(residuals, start)[1] for start in ([1, 2], [5, -2], [3, 0.1]))
        assert land.loss[i, j] == pytest.approx(least, rel=1e-9)


def test_a_likeness_that_misleads_costs_no_digit(monkeypatch):
    monkeypatch.setattr(strata, "_PANELS", 1)
    monkeypatch.setattr(strata, "_PANEL_NODES", 1)
    fields = {"grid": {"a": (2, 4, 5), "b": (0.2, 0.6, 5)}, "profile": "rest", "descent": []}
    land, direct = (compute(decay(3000), STRETCHED, method=each, **fields) for each in ("auto", "direct"))
    np.testing.assert_allclose(land.loss, direct.loss, rtol=1e-9)
