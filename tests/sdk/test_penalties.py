"""Penalties and bounds."""

import numpy as np
import pytest
from iminuit import Minuit
from scipy.optimize import curve_fit, linprog, lsq_linear, minimize
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

import lossmap

ROWS = 120


def regression(features, seed=0):
    """Correlated columns, of which three matter."""
    random = np.random.default_rng(seed)
    design = random.normal(size=(ROWS, features)) + 0.8 * random.normal(size=(ROWS, 1))
    target = 1.5 + design[:, :3] @ [2, -1, 0.5] + random.normal(size=ROWS)
    return design, target, {f"x{k}": values for k, values in enumerate(design.T)} | {"y": target}


def coefficients(land):
    found = land.optimum.params
    return np.array([found["intercept"], *(found[f"w_{name}"] for name in land.model.columns)])


def test_ridge_is_scikit_learns_and_still_quadratic(backend):
    design, target, data = regression(5)
    land = lossmap.compute(data, "linear", penalty={"l2": 0.3}, backend=backend)
    expected = Ridge(0.3 * ROWS).fit(design, target)
    np.testing.assert_allclose(coefficients(land), [expected.intercept_, *expected.coef_], rtol=1e-10)
    assert land.run.method == "quadratic" and land.optimum.stderr is None
    assert land.argmin.loss == pytest.approx(land.optimum.loss, rel=1e-10)


@pytest.mark.parametrize(
    ("features", "l1", "l2"), [(3, 2.5, 0), (8, 0.3, 0), (8, 0.5, 0.2), (60, 0.1, 0), (150, 0.3, 0)]
)
def test_lasso_has_scikit_learns_exact_zeros(features, l1, l2):
    design, target, data = regression(features)
    land = lossmap.compute(
        data, "linear", penalty={"l1": l1, "l2": l2}, descent=[], grid={"w_x0": {"num": 5}}, profile="rest"
    )
    expected = ElasticNet(l1 / 2 + l2, l1_ratio=l1 / (l1 + 2 * l2), tol=1e-14, max_iter=10**5).fit(
        design, target
    )
    np.testing.assert_allclose(coefficients(land), [expected.intercept_, *expected.coef_], rtol=1e-7)
    assert 0 < np.count_nonzero(expected.coef_) == ROWS - 1 - land.optimum.statistics.dof < features
    assert "not_converged" not in [note.code for note in land.notes]


def test_a_penalised_logistic_model_has_an_optimum_though_the_classes_are_separated():
    design, _, data = regression(4)
    data["y"] = (design[:, 0] > 0.2).astype(float)
    for penalty, ratio in (({"l2": 0.01}, 0), ({"l1": 0.02}, 1)):
        land = lossmap.compute(data, "logistic", penalty=penalty, grid={"w_x0": {"num": 5}}, profile="rest")
        peer = LogisticRegression(
            C=1 / (0.02 * ROWS), l1_ratio=ratio, solver="saga", tol=1e-12, max_iter=10**5
        )
        peer.fit(design, data["y"])
        np.testing.assert_allclose(coefficients(land), [*peer.intercept_, *peer.coef_[0]], rtol=1e-6)
        assert [note.code for note in land.notes] == ["no_uncertainty"]


@pytest.mark.parametrize(
    ("penalty", "added"),
    [
        ("0.5*(abs(a) + abs(b))", lambda a, b: 0.5 * (abs(a) + abs(b))),
        ("(a - 2*b + c)^2/4 - a*b", lambda a, b: (a - 2 * b + 3) ** 2 / 4 - a * b),
    ],
)
@pytest.mark.parametrize("model", ["a*x0 + b*x1 + c", "a*tanh(b*x1) + c", "tanh(a*x0 + b*x1) + c"])
def test_the_training_surface_has_the_penalty_and_the_test_surface_has_not(backend, model, penalty, added):
    fields = {
        "grid": {"a": (-2, 2, 9), "b": (-1, 1, 7)},
        "fixed": {"c": 3},
        "split": {},
        "descent": [],
        "backend": backend,
    }
    plain, land = (
        lossmap.compute(regression(3)[2], model, penalty=each, **fields) for each in (None, penalty)
    )
    np.testing.assert_allclose(
        land.loss, plain.loss + added(*np.meshgrid(*land.axes.values(), indexing="ij"))
    )
    assert np.array_equal(land.test_loss, plain.test_loss) and land.run.method == plain.run.method


def decay():
    x = np.linspace(0, 3, 25)
    return {
        "x": x,
        "y": 2 * np.exp(-0.7 * x) + 0.3 + np.random.default_rng(1).normal(0, 0.1, 25),
        "s": np.full(25, 0.1),
    }


@pytest.mark.parametrize(
    ("penalty", "added"),
    [
        ("((c - 0.3)/0.05)^2", lambda a, k, c: (c - 0.3) / 0.05),
        ("((a*k - 1.4)/0.1)^2", lambda a, k, c: (a * k - 1.4) / 0.1),
    ],
)
def test_a_constraint_is_a_part_of_the_likelihood(penalty, added):
    data = decay()

    def chi2(a, k, c):
        return np.sum(((a * np.exp(-k * data["x"]) + c - data["y"]) / 0.1) ** 2) + added(a, k, c) ** 2

    peer = Minuit(chi2, 2, 0.7, 0.3)
    peer.tol = 1e-6
    peer.migrad().minos()
    land = lossmap.compute(
        data, "a*exp(-k*x) + c", loss="chi2", sigma="s", penalty=penalty, intervals=0.682689492
    )
    for name, end in peer.merrors.items():
        assert land.optimum.intervals[name] == pytest.approx(
            (end.min + end.lower, end.min + end.upper), abs=1e-3 * end.upper
        )
        assert land.optimum.stderr[name] == pytest.approx(peer.errors[name], rel=0.05)
    assert land.optimum.statistics.chi2 == pytest.approx(peer.fval) and land.optimum.statistics.dof == 23
    assert land.loss.min() == pytest.approx(peer.fval)


def test_a_constraint_picks_among_twins():
    x = np.linspace(-3, 3, 30)
    land = lossmap.compute({"x": x, "y": np.exp(-(x**2) / 4)}, "a*exp(-x^2/s^2)", penalty="(s + 2)^2")
    assert land.optimum.params == pytest.approx({"a": 1, "s": -2})


def test_lasso_under_mae_is_a_linear_program():
    design, target, data = regression(3)
    land = lossmap.compute(data, "a*x0 + b*x2", loss="mae", penalty="0.4*abs(a) + 0.4*abs(b)")
    columns = np.hstack([design[:, [0, 2]], np.eye(ROWS)])
    costs = np.tile([0.4, 0.4, *[1 / ROWS] * ROWS], 2)
    assert land.optimum.loss == pytest.approx(
        linprog(costs, A_eq=np.hstack([columns, -columns]), b_eq=target).fun
    )


@pytest.mark.parametrize("seed", range(4))
def test_bounded_weights_are_scipys_at_the_optimum_and_at_every_cell(backend, seed):
    design, target, data = regression(7, seed)
    bounds = {f"w_x{k}": (0, None) for k in range(1, 7)} | {"intercept": (None, 1.2)}
    land = lossmap.compute(
        data, "linear", bounds=bounds, grid={"w_x0": {"num": 7}}, profile="rest", backend=backend
    )
    table, ends = (
        np.column_stack([np.ones(ROWS), design]),
        np.array([[-np.inf, 1.2], [-np.inf, np.inf], *[[0, np.inf]] * 6]),
    )
    np.testing.assert_allclose(coefficients(land), lsq_linear(table, target, ends.T, "bvls").x, rtol=1e-9)
    for value, loss in zip(land.axes["w_x0"], land.loss, strict=True):
        rest = lsq_linear(
            np.delete(table, 1, 1), target - value * design[:, 0], np.delete(ends, 1, 0).T, "bvls"
        )
        assert loss == pytest.approx(2 * rest.cost / ROWS, rel=1e-9)


def test_bounds_bind_the_search_and_the_chosen_ranges():
    data, bounds = decay(), {"k": (None, 0.5), "c": (-np.inf, 5)}
    land = lossmap.compute(data, "a*exp(-k*x) + c", bounds=bounds)
    expected = minimize(
        lambda p: np.mean((p[0] * np.exp(-p[1] * data["x"]) + p[2] - data["y"]) ** 2),
        [2, 0.4, 0],
        bounds=[(0, 9), (0, 0.5), (-9, 5)],
        tol=1e-15,
    )
    np.testing.assert_allclose([*land.optimum.params.values()], expected.x, atol=1e-5)
    assert land.optimum.params["k"] == land.axes["k"][-1] == 0.5
    assert [note.code for note in land.notes] == ["optimum_at_bound"] and land.optimum.stderr is None


@pytest.mark.parametrize("run", [{}, {"learning_rate": 0.1, "steps": 500}])
def test_a_descent_keeps_to_the_bounds_and_converges_on_one(run):
    design, target, data = regression(3)
    land = lossmap.compute(
        data, "a*x0 + b*x1", bounds={"b": (0, None)}, descent=[{"start": {"a": 0, "b": 2}, **run}]
    )
    (path,) = land.descent
    assert path.path[:, 1].min() == 0 and path.status == "converged"
    np.testing.assert_allclose(
        path.path[-1], lsq_linear(design[:, :2], target, (0, np.inf), "bvls").x, rtol=1e-3
    )


def test_a_bound_that_is_not_reached_changes_nothing():
    data = decay()
    best, covariance = curve_fit(lambda x, a, k, c: a * np.exp(-k * x) + c, data["x"], data["y"], ftol=1e-14)
    land = lossmap.compute(data, "a*exp(-k*x) + c", bounds={"a": (0, None), "k": (0, 100), "c": (-50, None)})
    np.testing.assert_allclose([*land.optimum.params.values()], best, rtol=1e-6)
    np.testing.assert_allclose(land.optimum.covariance, covariance, rtol=1e-4)


def test_bounds_choose_the_basin_and_a_guess_may_stand_beside_a_range():
    x = np.linspace(-3, 3, 30)
    data = {"x": x, "y": np.exp(-(x**2) / 4)}
    assert lossmap.compute(data, "a*exp(-x^2/s^2)", bounds={"s": (None, 0)}).optimum.params[
        "s"
    ] == pytest.approx(-2)
    land = lossmap.compute(data, "exp(-x^2/s^2)", grid={"s": (-5, 5, 40)}, guess={"s": -1}, polish=True)
    assert land.optimum.params["s"] == pytest.approx(-2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"bounds": {"k": (2, 1)}}, "bounds.k: the low bound 2 is not below the high bound 1"),
        ({"bounds": {"k": (1, 1)}}, "bounds.k: .*put it in fixed"),
        ({"bounds": {"kk": (0, 1)}}, "bounds: the model does not use 'kk'"),
        ({"bounds": {"k": (0, 1)}, "guess": {"k": 2}}, "guess: k is 2, outside its bounds, 0 to 1"),
        ({"bounds": {"k": (0, None)}, "fixed": {"k": -1}}, "fixed: k is -1, outside its bounds"),
        (
            {"bounds": {"k": (0, 1)}, "grid": {"k": (2, 3, 5)}, "profile": "rest"},
            "grid: k is 2 to 3, outside",
        ),
        ({"penalty": "a^2 + x"}, "penalty: 'x' at column 7 reads a column"),
        ({"penalty": "q^2"}, "penalty: 'q' at column 1 is no parameter"),
        ({"penalty": "a^"}, "penalty: the formula is incomplete"),
        ({"penalty": {"l1": 1}}, "penalty: l1 and l2 are for the weights of 'linear'"),
        ({"penalty": {"l1": -1}}, "penalty.l1: input should be greater"),
        ({"penalty": "abs(a - k)", "basins": {}}, "basins: the penalty has kinks"),
    ],
)
def test_bad_input_names_the_field_and_the_cause(fields, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(decay(), "a*exp(-k*x) + c", **fields)
