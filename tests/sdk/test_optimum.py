"""Polish, profiles, uncertainty and chosen ranges, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import linear_model, metrics

import lossmap

DECAY = "a*exp(-b*x) + c"
PROBABILITIES = special.erf(np.arange(1, 4) / np.sqrt(2))


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def rows(seed=0, count=40):
    random, x = np.random.default_rng(seed), np.linspace(0, 5, count)
    s = random.uniform(0.03, 0.1, count)
    return {"x": x, "y": decay(x, 2, 0.7, 0.3) + random.normal(0, s), "s": s}


def compute(data, model=None, **fields):
    return lossmap.compute(data, model, **{"descent": [], **fields})


def codes(land):
    return {note.code for note in land.notes}


def least(function, start):
    return optimize.least_squares(function, start, xtol=1e-15, ftol=1e-15, gtol=1e-15, jac="3-point")


@pytest.mark.parametrize("sigma", [None, "s"])
def test_optimum_and_errors_are_curve_fits(backend, sigma):
    data = rows()
    fields = {
        "grid": {"a": (1, 3, 5), "b": (0.2, 2, 4)},
        "profile": ["c"],
        "polish": True,
        "backend": backend,
    }
    land = compute(data, DECAY, loss="chi2" if sigma else "mse", sigma=sigma, **fields)
    options = {"sigma": data.get(sigma), "absolute_sigma": bool(sigma), "xtol": 1e-14, "ftol": 1e-14}
    best, covariance = optimize.curve_fit(decay, data["x"], data["y"], [2, 1, 0], **options)
    np.testing.assert_allclose(list(land.optimum.params.values()), best, rtol=1e-7)
    np.testing.assert_allclose(land.optimum.covariance, covariance, rtol=1e-5)
    np.testing.assert_allclose(list(land.optimum.stderr.values()), np.sqrt(covariance.diagonal()), rtol=1e-5)
    lowest, levels = land.optimum.loss, np.array([level.loss for level in land.confidence])
    if sigma:
        np.testing.assert_allclose(levels - lowest, [2.2957, 6.1801, 11.8292], atol=1e-4)
    else:
        np.testing.assert_allclose(levels, lowest * (1 + 2 * stats.f.ppf(PROBABILITIES, 2, 37) / 37))
    assert (land.kind, len(land.minima), land.argmin.params["a"]) == ("profile", 1, 2)


def test_the_hessians_eigenvalues():
    data = rows()
    land = compute(data, "a*exp(-b*x)", loss="sse")
    (a, b), x = land.optimum.params.values(), data["x"]
    e, r = np.exp(-b * x), a * np.exp(-b * x) - data["y"]
    mixed = -2 * np.sum(x * e * (a * e + r))
    expected = np.linalg.eigvalsh([[2 * e @ e, mixed], [mixed, 2 * np.sum(a * x * x * e * (a * e + r))]])
    np.testing.assert_allclose(land.optimum.eigenvalues, expected)
    assert land.optimum.condition_number == pytest.approx(expected[1] / expected[0])


def test_a_one_axis_profile_has_intervals_where_chi2_has_risen_by_1_4_9(backend):
    data = rows()
    land = compute(data, DECAY, loss="chi2", sigma="s", grid={"b": None}, profile=["a", "c"], backend=backend)
    for rise, level in zip((1, 4, 9), land.confidence, strict=True):
        assert level.loss - land.optimum.loss == pytest.approx(rise)
        for b in level.interval:
            refitted = least(lambda p, b=b: (decay(data["x"], p[0], b, p[1]) - data["y"]) / data["s"], [2, 0])
            assert 2 * refitted.cost == pytest.approx(level.loss, rel=1e-8)


def test_the_68_percent_region_covers_the_truth_68_percent_of_the_time():
    covered, trials = 0, 400
    for seed in range(trials):
        x = np.linspace(0, 5, 8)
        data = {"x": x, "y": decay(x, 2, 0.7, 0.3) + np.random.default_rng(seed).normal(0, 0.05, 8)}
        land = compute(data, DECAY, grid={"a": [0, 2, 4], "b": [0.1, 0.7, 2]}, profile=["c"], polish=True)
        covered += land.loss[1, 1] <= land.confidence[0].loss
    assert stats.binomtest(int(covered), trials, 0.6827).pvalue > 0.05


@pytest.mark.parametrize("loss", ["mse", "huber"])
@pytest.mark.parametrize(("axes", "refitted"), [("b", "ac"), ("ac", "b"), ("a", "bc")])
def test_profiles_match_a_fit_at_each_cell(backend, axes, refitted, loss):
    data, ranges = rows(), {"a": (1.5, 3, 3), "b": (0.4, 1.5, 4), "c": (0, 0.5, 3)}
    chosen = {"name": "huber", "delta": 0.1} if loss == "huber" else loss
    land = compute(
        data,
        DECAY,
        loss=chosen,
        grid={name: ranges[name] for name in axes},
        profile=list(refitted),
        backend=backend,
    )
    for index in np.ndindex(land.loss.shape):
        held = {name: land.axes[name][k] for name, k in zip(axes, index, strict=True)}

        def cost(values, held=held):
            residuals = decay(data["x"], **held, **dict(zip(refitted, values, strict=True))) - data["y"]
            return np.mean(special.huber(0.1, residuals) if loss == "huber" else residuals**2)

        options = {"xatol": 1e-10, "fatol": 1e-16}
        starts = np.array([[1, 1], [0.1, -1]])[:, : len(refitted)]
        found = min(
            (optimize.minimize(cost, at, method="Nelder-Mead", options=options) for at in starts),
            key=lambda fit: fit.fun,
        )
        assert land.loss[index] == pytest.approx(found.fun, rel=1e-9)
        np.testing.assert_allclose(
            [land.profiled[name][index] for name in refitted], found.x, rtol=1e-4, atol=1e-5
        )


def test_a_nonlinear_profile_on_the_gpus_code(backend):
    fields = {"grid": {"a": [1.5, 2.5]}, "profile": ["c"], "loss": "poisson"}
    data = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 9]}
    land = compute(data, "exp(c + a*x/3)", backend=backend, **fields)
    np.testing.assert_allclose(
        land.profiled["c"], np.log(17 / np.exp(np.outer([1.5, 2.5], data["x"]) / 3).sum(axis=1)), atol=1e-6
    )


def test_a_profile_survives_zero_and_repeated_columns(backend):
    data, b = rows(), np.resize([0, 0.7], 10)
    land = compute(
        data, "a*exp(-b*x) + c + d*sin(b*x)", grid={"b": b}, profile=["a", "c", "d"], backend=backend
    )
    design = np.column_stack([np.exp(-0.7 * data["x"]), np.ones(40), np.sin(0.7 * data["x"])])
    np.testing.assert_allclose(
        land.loss[:2], [data["y"].var(), np.linalg.lstsq(design, data["y"])[1][0] / 40]
    )


def test_a_profile_finds_the_best_basin_in_each_cell():
    x = np.linspace(0, 20, 200)
    data = {"x": x, "y": 3 * np.exp(-((x - 5) ** 2)) - 2 * np.exp(-((x - 15) ** 2))}
    land = compute(data, "h*exp(-(x - m)**2)", grid={"h": (-3.5, 3.5, 8)}, profile=["m"])
    np.testing.assert_allclose(land.profiled["m"], [15] * 4 + [5] * 4, atol=1e-4)


def test_cells_whose_refit_does_not_converge_are_counted():
    data = {"x": [1, 2, 3, 4], "y": [1, 2.1, 3.5, 6]}  # It bends up, and the model can only bend down.
    land = compute(data, "c + top*(1 - exp(-x/tau^2))", grid={"c": (-0.1, 0.1, 3)}, profile=["top", "tau"])
    assert "3 of 3 cells" in next(note.message for note in land.notes if note.code == "not_converged")


def test_a_square_that_is_best_at_zero_has_converged():
    data = rows()
    data["y"] -= 0.4
    grid = {"a": (1.5, 2.2, 7), "b": (0.6, 1.4, 7)}
    land = compute(data, "a*exp(-b*x) + c^2", grid=grid, profile=["c"], polish=True)
    a, b = np.meshgrid(*land.axes.values(), indexing="ij")
    left = data["y"] - a[..., None] * np.exp(-b[..., None] * data["x"])
    squares = left.mean(axis=-1, keepdims=True).clip(0)
    assert 0 < squares.astype(bool).sum() < 49 and "not_converged" not in codes(land)
    assert len(land.minima) == 1
    np.testing.assert_allclose(land.loss, np.mean((left - squares) ** 2, axis=-1), rtol=1e-9)


def test_a_sigmoid_far_from_the_origin_is_not_left_saturated():
    random = np.random.default_rng(8)
    x = random.uniform(280, 320, 150)
    y = random.random(150) < 0.8 * special.expit(0.3 * (x - 300))
    grid = {"t": (0.6, 1.06, 9), "b": (0.1, 1.6, 21)}
    land = compute({"x": x, "y": y}, "t*sigmoid(b*x + a)", loss="log_loss", grid=grid, profile=["a"])
    assert "not_converged" not in codes(land)
    for b, loss in zip(land.axes["b"], land.loss[-1], strict=True):
        chances = 1.06 * special.expit(b * (x - np.linspace(280, 330, 201)[:, None]))
        chances = chances[chances.max(axis=1) < 1]
        assert loss <= -np.log(np.where(y, chances, 1 - chances)).mean(axis=1).max() + 1e-9


def test_a_sine_has_several_minima_and_a_thin_valley_one(backend):
    x = np.linspace(0, 6, 80)
    data, fields = (
        {"x": x, "y": np.sin(2 * x + 1) + 0.1 * np.cos(17 * x)},
        {"polish": True, "backend": backend},
    )
    land = compute(data, "sin(w*x + p)", grid={"w": (0.2, 6, 60), "p": (-3, 3, 50)}, **fields)
    points = np.array([list(each.params.values()) for each in land.minima])
    assert len(points) >= 4 and len(np.unique(points.round(2), axis=0)) == len(points)
    assert land.minima[0].params == land.optimum.params == pytest.approx({"w": 2, "p": 1}, abs=0.01)
    for point in points:
        np.testing.assert_allclose(
            least(lambda p: np.sin(p[0] * x + p[1]) - data["y"], point).x, point, atol=1e-4
        )
    far = {"x": x + 100, "y": np.exp(0.1 * x) + 0.01 * np.cos(17 * x)}
    valley = compute(far, "exp(a + b*x)", grid={"a": (-20, 0, 90), "b": (0, 0.2, 77)}, **fields)
    assert len(valley.minima) == 1 and "under_resolved" in codes(valley)


def test_a_bound_stops_the_optimum(backend):
    data = rows()
    land = compute(data, "a + b*x", grid={"a": (0, 1, 5), "b": (-1, 1, 6)}, polish=True, backend=backend)
    slope = data["x"] @ (data["y"] - 1) / (data["x"] @ data["x"])
    assert land.optimum.params == {"a": 1, "b": pytest.approx(slope, rel=1e-12)}
    assert land.optimum.stderr is land.confidence is None and "optimum_at_bound" in codes(land)


def test_a_flat_direction_has_one_minimum_and_no_errors():
    data = rows()
    land = compute(data, "a*b*x", grid={"a": (0.1, 2, 40), "b": (0.05, 2, 41)}, polish=True)
    assert np.prod(list(land.optimum.params.values())) == pytest.approx(
        data["x"] @ data["y"] / (data["x"] @ data["x"])
    )
    assert (len(land.minima), land.optimum.stderr, land.confidence) == (1, None, None)
    assert {"flat_direction", "no_uncertainty"} <= codes(land)


def test_a_slice_says_what_it_holds():
    land = compute(rows(), DECAY, fixed={"c": 0.3})
    assert land.kind == "slice"
    assert "take c as known exactly" in next(note.message for note in land.notes if note.code == "slice")


@pytest.mark.parametrize("fields", [{"loss": "mae"}, {"loss": "huber"}, {"penalty": "b^2"}])
def test_a_loss_with_no_likelihood_gets_no_levels(fields):
    land = compute(rows(), "a + b*x", **fields)
    assert land.confidence is land.optimum.stderr is None and "no_uncertainty" in codes(land)


@pytest.mark.parametrize(("seed", "count"), [(0, 40), (1, 7), (2, 40), (3, 5000)])
def test_a_quantile_fit_is_the_linear_programs(seed, count):
    data = rows(seed, count)
    data["x"] += 60
    land = compute(data, "a + b*x", loss={"name": "quantile", "alpha": 0.8})
    fit = linear_model.QuantileRegressor(quantile=0.8, alpha=0).fit(data["x"][:, None], data["y"])
    lowest = metrics.mean_pinball_loss(data["y"], fit.predict(data["x"][:, None]), alpha=0.8)
    assert land.optimum.loss == pytest.approx(lowest, rel=1e-12)  # The loss, as the parameters may tie.


@pytest.mark.parametrize("features", [2, 14])
def test_only_the_data_is_required(features):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, features))
    columns, z = {f"x{k}": x[:, k] for k in range(features)}, x @ random.normal(0, 0.4, features)
    design = np.column_stack([np.ones(300), x])
    y = z + random.normal(size=300)
    np.testing.assert_allclose(
        list(lossmap.compute(columns | {"y": y}).optimum.params.values()), np.linalg.lstsq(design, y)[0]
    )
    grid, rest = {"intercept": {"num": 5}, "w_x0": {"num": 5}}, [f"w_x{k}" for k in range(1, features)]
    land = compute(columns | {"y": y > 0}, {"kind": "logistic"}, grid=grid, profile=rest)
    fit = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y > 0)
    np.testing.assert_allclose(
        list(land.optimum.params.values()), [*fit.intercept_, *fit.coef_[0]], atol=1e-8
    )
    p = fit.predict_proba(x)[:, 1]
    np.testing.assert_allclose(
        land.optimum.covariance, np.linalg.inv(design.T * (p * (1 - p)) @ design), atol=1e-8
    )
    assert land.confidence[0].loss - land.optimum.loss == pytest.approx(
        stats.chi2.ppf(PROBABILITIES[0], 2) / 600
    )


def test_poisson_levels_are_the_likelihood_ratios():
    x = np.linspace(0, 2, 50)
    y = np.random.default_rng(0).poisson(np.exp(1 + x))
    land = compute({"x": x, "y": y}, "exp(a + b*x)", loss="poisson")
    fit = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x[:, None], y)
    assert land.optimum.params == pytest.approx({"a": fit.intercept_, "b": fit.coef_[0]})
    rises = [level.loss - land.optimum.loss for level in land.confidence]
    np.testing.assert_allclose(rises, stats.chi2.ppf(PROBABILITIES, 2) / 50)


@pytest.mark.parametrize(
    "grid", [None, {"a": None, "b": {"scale": "log", "num": 51}}, {"a": (0, 4, 201), "b": None}]
)
def test_chosen_ranges_are_centred_and_hold_the_widest_region(backend, grid):
    land = compute(rows(), DECAY, grid=grid, profile=["c"], backend=backend)
    assert land.axes["b"][len(land.axes["b"]) // 2] == pytest.approx(land.optimum.params["b"], rel=1e-9)
    inside = land.loss <= land.confidence[2].loss
    assert not (inside[[0, -1]].any() or inside[:, [0, -1]].any())
    assert inside.any(axis=0).mean() > 0.5


def test_an_exact_fit_still_gets_a_grid_to_look_at():
    land = lossmap.compute({"x": [0, 1, 2, 3], "y": [0, 2, 4, 6]}, "a + b*x")
    assert land.optimum.params == pytest.approx({"a": 0, "b": 2}, abs=1e-14)
    assert min(np.ptp(values) for values in land.axes.values()) > 0.1


def test_a_guess_picks_between_mirror_images():
    x = np.linspace(-3, 3, 30)
    data = {"x": x, "y": np.exp(-(x**2)) + 0.01 * np.cos(9 * x)}
    widths = [compute(data, "exp(-(x/s)**2)", guess=guess).optimum.params["s"] for guess in ({}, {"s": -3})]
    assert widths == pytest.approx([1, -1], abs=0.01)
