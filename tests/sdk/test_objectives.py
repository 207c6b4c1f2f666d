"""Objectives with no data, likelihoods, and losses of the user's own."""

import numpy as np
import pytest
from scipy import optimize, stats

import lossmap

ROSENBROCK = "(1-a)^2 + 100*(b-a^2)^2"
HIMMELBLAU = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2"
NORMAL = "exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi))"


def notes(land):
    return {note.code: note.message for note in land.notes}


def himmelblau(point):
    x, y = point
    return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2


def himmelblau_minima():
    def roots(point):
        return [point[0] ** 2 + point[1] - 11, point[0] + point[1] ** 2 - 7]

    return sorted(optimize.fsolve(roots, [x, y], xtol=1e-13).tolist() for x in (-3, 3) for y in (-3, 3))


def found_minima(land):
    return sorted(
        ([*each.params.values()] for each in land.minima), key=lambda point: np.round(point, 5).tolist()
    )


def test_rosenbrocks_surface_descent_and_optimum(backend):
    grid, run = (
        {"a": (-2, 2, 30), "b": (-1, 3, 20)},
        {"learning_rate": 1e-3, "steps": 20, "start": {"a": -1, "b": 2}},
    )
    land = lossmap.compute(objective=ROSENBROCK, grid=grid, descent=[run], polish=True, backend=backend)
    np.testing.assert_allclose(
        land.loss, optimize.rosen(np.array(np.meshgrid(*land.axes.values(), indexing="ij")))
    )
    point = np.array([-1.0, 2])
    for _ in range(20):
        point -= 1e-3 * optimize.rosen_der(point)
    np.testing.assert_allclose(land.descent[0].path[-1], point)
    assert found_minima(land) == [pytest.approx([1, 1], abs=1e-12)]
    np.testing.assert_allclose(land.optimum.eigenvalues, np.linalg.eigvalsh(optimize.rosen_hess(np.ones(2))))
    assert land.optimum.stderr is None and land.model.target is None


def test_himmelblau_has_four_minima_and_each_cell_descends_to_its_own(backend):
    grid, run = {"x": (-5, 5, 24), "y": (-5, 5, 24)}, {"learning_rate": 2e-3, "steps": 2000}
    land = lossmap.compute(objective=HIMMELBLAU, grid=grid, basins=run, backend=backend)
    np.testing.assert_allclose(found_minima(land), himmelblau_minima(), atol=1e-9)
    x, y = np.meshgrid(*land.axes.values(), indexing="ij")
    for _ in range(2000):
        first, second = x**2 + y - 11, x + y**2 - 7
        x, y = x - 2e-3 * (4 * x * first + 2 * second), y - 2e-3 * (2 * first + 4 * y * second)
    reached = np.array([[*each.params.values()] for each in land.minima])[land.basins.index]
    np.testing.assert_allclose(reached, np.stack([x, y], axis=-1), atol=1e-6)


def test_with_no_grid_the_ranges_hold_every_minimum():
    land = lossmap.compute(objective=HIMMELBLAU)
    np.testing.assert_allclose(found_minima(land), himmelblau_minima(), atol=1e-9)
    assert land.optimum.params == pytest.approx({"x": 3, "y": 2})
    assert all(-8 < values[0] < -4 and 4 < values[-1] < 8 for values in land.axes.values())


def test_a_negative_objective_with_a_saddle_on_the_grid():
    land = lossmap.compute(
        objective="a^2 - b^2 + b^4 - 5", grid={"a": (-1, 1, 9), "b": (-1, 1, 9)}, basins={}
    )
    np.testing.assert_allclose(found_minima(land), [[0, -(0.5**0.5)], [0, 0.5**0.5]], atol=1e-7)
    assert [each.loss for each in land.minima] == pytest.approx([-5.25, -5.25])
    assert (land.basins.index[:, 4] == -1).all()


def test_cells_at_minus_infinity_are_not_the_argmin(backend):
    land = lossmap.compute(
        objective="log(a) + b^2", grid={"a": [0, 1, 2], "b": [0, 1]}, descent=[], backend=backend
    )
    assert land.argmin.params == {"a": 1, "b": 0} and np.isnan(land.loss[0]).all()


@pytest.mark.parametrize(
    ("objective", "best"),
    [
        ("abs(a - 1) + 100*abs(b - a^2)", {"a": 1, "b": 1}),
        ("(a - 3e6)^2*1e-30 + (b/1e-8 - 2)^2*1e-20", {"a": 3e6, "b": 2e-8}),
        (f"{ROSENBROCK} + (1-b)^2 + 100*(c-b^2)^2", {"a": 1, "b": 1, "c": 1}),
        ("-cos(a - 1)*exp(-(a - 1)^2/9)", {"a": 1}),
    ],
)
def test_other_shapes_with_no_grid(objective, best):
    assert lossmap.compute(objective=objective).optimum.params == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("objective", ["exp(-a) + b^2", "a + b^2", "b^2 - a^2"])
def test_an_objective_that_falls_for_ever_has_no_optimum(objective):
    assert "a grows without bound" in notes(lossmap.compute(objective=objective))["no_optimum"]


@pytest.mark.parametrize("objective", ["a + 2*b", "a^4 + b^4"])
def test_a_loss_that_does_not_curve_is_not_called_flat(objective):
    land = lossmap.compute(objective=objective, bounds={"a": (0, 1), "b": (0, None)})
    assert land.optimum.params == pytest.approx({"a": 0, "b": 0}, abs=1e-6) and notes(land) == {}


def test_the_edge_of_a_density_has_no_standard_error():
    x = np.random.default_rng(0).uniform(0, 7, 100)
    found = lossmap.compute({"x": x}, "(x <= top)/top", loss="nll", intervals=0.9).optimum
    assert found.params["top"] == pytest.approx(x.max()) and found.stderr is None
    assert found.intervals["top"] == pytest.approx(x.max() * np.exp([0, stats.chi2.ppf(0.9, 1) / 200]))


def test_a_normal_density_gives_the_mean_and_the_deviation(backend):
    x = np.random.default_rng(0).normal(5e3, 0.02, 300)
    land = lossmap.compute(
        {"x": x}, NORMAL, loss="nll", grid={"m": {"num": 9}, "s": {"num": 9}}, backend=backend
    )
    m, s = np.meshgrid(*land.axes.values(), indexing="ij")
    np.testing.assert_allclose(land.loss, -stats.norm.logpdf(x, m[..., None], s[..., None]).sum(axis=-1))
    assert land.optimum.params == pytest.approx({"m": x.mean(), "s": x.std()}, rel=1e-9)
    assert land.optimum.stderr == pytest.approx({"m": x.std() / 300**0.5, "s": x.std() / 600**0.5})
    assert land.optimum.statistics.aic == pytest.approx(2 * land.optimum.loss + 4) and notes(land) == {}


def test_an_outlier_does_not_underflow():
    land = lossmap.compute({"x": [0, 1, 500]}, NORMAL, loss="nll", grid={"m": [0], "s": [1]})
    assert land.argmin.loss == pytest.approx(-stats.norm.logpdf([0, 1, 500]).sum())


@pytest.mark.parametrize(
    ("family", "truth", "density"),
    [
        (stats.gamma, (2.5, 0, 300), "x^(k - 1)*exp(-x/s - lgamma(k))/s^k"),
        (stats.weibull_min, (1.7, 0, 1e-4), "k/s*(x/s)^(k - 1)*exp(-(x/s)^k)"),
    ],
)
def test_densities_agree_with_scipy(family, truth, density):
    x = family.rvs(*truth, size=400, random_state=1)
    shape, _, scale = family.fit(x / truth[2], floc=0)
    found = lossmap.compute({"x": x}, density, loss="nll").optimum
    assert found.params == pytest.approx({"k": shape, "s": scale * truth[2]}, rel=1e-4)
    assert found.loss <= -family.logpdf(x, shape, 0, scale * truth[2]).sum() + 1e-9


def test_a_mixture_is_found_from_no_guess():
    random = np.random.default_rng(2)
    x = np.concatenate([random.normal(50, 5, 150), random.normal(80, 7, 350)])
    density = "(f*exp(-(x-m)^2/(2*s^2))/s + (1-f)*exp(-(x-n)^2/(2*t^2))/t)/sqrt(2*pi)"
    land = lossmap.compute(
        {"x": x}, density, loss="nll", bounds={"f": (0, 1)}, grid={"f": {"num": 5}}, profile="rest"
    )

    def nll(p):
        return -np.log(p[0] * stats.norm.pdf(x, *p[1:3]) + (1 - p[0]) * stats.norm.pdf(x, *p[3:])).sum()

    expected = optimize.minimize(nll, [0.3, 50, 5, 80, 7])
    assert land.optimum.loss == pytest.approx(expected.fun, abs=1e-6)
    assert sorted(land.optimum.params[name] for name in "mn") == pytest.approx(expected.x[[1, 3]], rel=1e-4)


def test_weights_count_the_rows_of_a_density():
    x, counts = np.array([0.3, 1.1, 2.4, 4.0]), [5, 3, 2, 1]
    weighted = lossmap.compute({"x": x, "n": counts}, "exp(-x/tau)/tau", loss="nll", weights="n").optimum
    mean = np.average(x, weights=counts)
    assert (weighted.params["tau"], weighted.stderr["tau"]) == pytest.approx((mean, mean / 11**0.5))


def test_a_density_that_is_not_normalised_is_named():
    x = np.random.default_rng(0).normal(size=200)
    assert (
        "integrates to 2.4"
        in notes(lossmap.compute({"x": x}, "exp(-(x - m)^2/(2*s^2))/s", loss="nll"))["not_normalised"]
    )
    assert "integrates to 1" in notes(lossmap.compute({"x": x}, "exp(-x^2/s^2)", loss="nll"))["no_optimum"]


def outliers():
    x, random = np.linspace(0, 5, 60), np.random.default_rng(3)
    return {"x": x, "y": 3 * np.exp(-0.8 * x) + 0.05 * random.standard_cauchy(60), "u": 1 + x}


def test_a_loss_of_ones_own_is_scipys_cauchy(backend):
    data, loss = outliers(), {"formula": "log(1 + ((prediction - target)/0.1)^2)"}
    land = lossmap.compute(
        data, "a*exp(-k*x)", loss=loss, grid={"a": {"num": 7}, "k": {"num": 7}}, backend=backend
    )
    expected = optimize.least_squares(
        lambda p: p[0] * np.exp(-p[1] * data["x"]) - data["y"],
        [3, 1],
        loss="cauchy",
        f_scale=0.1,
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
    )
    np.testing.assert_allclose([*land.optimum.params.values()], expected.x, rtol=1e-6)
    assert land.optimum.loss == pytest.approx(2 * expected.cost / 0.01 / 60)


def test_a_loss_of_ones_own_may_use_columns_and_parameters():
    data = outliers()
    land = lossmap.compute(data, "a + b*x", loss={"formula": "((prediction - target)/(s*u))^2 + log(s^2)"})
    (slope, intercept), squares = np.polyfit(data["x"], data["y"], 1, w=1 / data["u"], full=True)[:2]
    found = land.optimum.params | {"s": abs(land.optimum.params["s"])}
    assert found == pytest.approx({"a": intercept, "b": slope, "s": (squares[0] / 60) ** 0.5})
    np.testing.assert_allclose(land.predict({"x": [2]}), intercept + 2 * slope)


def test_a_kinked_loss_of_ones_own_is_the_named_one():
    own = lossmap.compute(outliers(), "a + b*x", loss={"formula": "abs(prediction - target)"})
    assert own.optimum.loss == pytest.approx(lossmap.compute(outliers(), "a + b*x", loss="mae").optimum.loss)
    assert len(own.minima) == 1


LINE = {"data": {"x": [1.5, 2, 3], "y": [2, 4, 7]}, "model": "a + b*x"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "data: there is none"),
        ({**LINE, "objective": "a^2"}, "objective: .* takes no model, data"),
        ({"objective": "a^2", "loss": "mae", "split": {}}, "objective: .* takes no loss, split"),
        ({"objective": "a^2 +"}, "objective: the formula is incomplete"),
        ({"objective": "f = a^2"}, "objective: write the right side alone"),
        ({"objective": "a^2" + "+a" * 6000}, "objective: the formula has 12,003 characters"),
        ({"objective": "a + b", "grid": {"a": [1]}}, "objective: unknown name 'b'"),
        ({**LINE, "loss": "nll", "target": "y"}, "target: under nll"),
        ({**LINE, "loss": "nll", "model": "-exp(a*x)"}, "density is negative"),
        ({**LINE, "loss": "nll", "grid": {"a": [-9], "b": [1]}}, "grid: .*density is negative"),
        ({**LINE, "loss": {"formula": "(predicted - target)^2"}}, "loss: .*does not use 'prediction'"),
        ({**LINE, "loss": {"formula": "__import__(prediction)"}}, "loss: unknown function"),
        ({**LINE, "loss": {"formula": "prediction", "name": "mse"}}, "loss: give either"),
    ],
)
def test_bad_input_names_the_field_and_the_cause(fields, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(**fields)
