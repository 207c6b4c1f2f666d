"""Every loss and model kind against scikit-learn, SciPy or PyTorch; the split; predictions."""

import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from sklearn.model_selection import train_test_split

import lossmap
from tests import references

AXES = {"a": np.linspace(0.2, 1, 3), "b": np.linspace(-0.1, 0.5, 4)}


def rows(count=150):
    random = np.random.default_rng(1)
    x = random.uniform(0, 1, count)
    scales = {"s": random.uniform(0.5, 2, count), "w": random.integers(0, 4, count) * 1.0}
    return {
        "x": x,
        "y": x + random.normal(size=count),
        "label": 1.0 * (random.random(count) < x),
        "count": random.poisson(1 + x) * 1.0,
    } | scales


def huber(y, f, sample_weight=None):
    return np.average(special.huber(0.7, y - f), weights=sample_weight)


CASES = [
    ("mse", "a*exp(b*x)", "y", metrics.mean_squared_error),
    ("mse", "a + b*x", "y", metrics.mean_squared_error),
    ("mae", "a + b*x", "y", metrics.mean_absolute_error),
    ({"name": "huber", "delta": 0.7}, "a + b*x", "y", huber),
    (
        {"name": "quantile", "alpha": 0.9},
        "a + b*x",
        "y",
        lambda *a, **k: metrics.mean_pinball_loss(*a, alpha=0.9, **k),
    ),
    (
        {"name": "quantile", "alpha": 0},
        "a + b*x",
        "y",
        lambda *a, **k: metrics.mean_pinball_loss(*a, alpha=0.0, **k),
    ),
    ("log_loss", "sigmoid(a + b*x)", "label", metrics.log_loss),
    ("log_loss", "(1 + erf(a + b*x))/2", "label", metrics.log_loss),
    ("poisson", "a + b*x", "count", metrics.mean_poisson_deviance),
    ("poisson", "exp(a + b*x)", "count", metrics.mean_poisson_deviance),
]


def each_cell(formula, data, measure):
    table = references.predictions(formula, data, AXES)
    return np.array([[measure(predicted) for predicted in line] for line in table])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("loss", "formula", "target", "reference"), CASES)
def test_losses_match_their_references(backend, loss, formula, target, reference, weights):
    data = rows()
    land = lossmap.compute(
        data, formula, loss=loss, target=target, weights=weights, grid=AXES, descent=[], backend=backend
    )
    expected = each_cell(formula, data, lambda f: reference(data[target], f, sample_weight=data.get(weights)))
    np.testing.assert_allclose(land.loss, expected, rtol=1e-12)


@pytest.mark.references
def test_huber_is_pytorchs():
    torch, data = pytest.importorskip("torch"), rows()
    land = lossmap.compute(data, "a + b*x", loss="huber", grid=AXES)
    expected = each_cell(
        "a + b*x",
        data,
        lambda f: torch.nn.functional.huber_loss(torch.tensor(f), torch.tensor(data["y"])).item(),
    )
    np.testing.assert_allclose(land.loss, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("loss", "measure"), [("chi2", lambda r: np.sum(r**2)), ("mae", lambda r: np.mean(np.abs(r)))]
)
def test_sigma_divides_the_residuals(backend, loss, measure):
    data = rows()
    land = lossmap.compute(data, "a + b*x", loss=loss, sigma="s", grid=AXES, descent=[], backend=backend)
    np.testing.assert_allclose(
        land.loss, each_cell("a + b*x", data, lambda f: measure((f - data["y"]) / data["s"])), rtol=1e-12
    )


def test_a_model_outside_a_losss_domain_is_not_finite(backend):
    fields = {"grid": {"a": [-0.5, 0, 0.5, 1, 1.5]}, "descent": [], "backend": backend}
    likely = lossmap.compute({"y": [1, 1]}, "a", loss="log_loss", **fields)
    np.testing.assert_allclose(likely.loss, [np.nan, np.nan, np.log(2), 0, np.nan])
    counted = lossmap.compute({"y": [0, 0]}, "a", loss="poisson", **fields)
    np.testing.assert_allclose(counted.loss, [np.nan, 0, 1, 2, 3])


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_a_thousand_features_with_three_on_the_grid(backend, kind):
    random = np.random.default_rng(0)
    features, y = random.normal(size=(40, 1000)), random.integers(2, size=40)
    data = {f"f {k}": features[:, k] for k in range(1000)} | {"y": y, "note": ["text"] * 40}
    fixed = {f"w_f {k}": value for k, value in enumerate(random.normal(0, 0.03, 1000)) if k not in (3, 7)}
    grid = {"w_f 7": [0.1, 0.2], "intercept": [-1, 1], "w_f 3": [0.3, 0.4, 0.5]}
    land = lossmap.compute(data, {"kind": kind}, grid=grid, fixed=fixed, descent=[], backend=backend)
    z = features @ [(fixed | {"w_f 7": 0.2, "w_f 3": 0.5})[f"w_f {k}"] for k in range(1000)] - 1
    predicted = z if kind == "linear" else special.expit(z)
    reference = metrics.mean_squared_error if kind == "linear" else metrics.log_loss
    assert land.loss[1, 0, 2] == pytest.approx(reference(y, predicted), rel=1e-12)
    np.testing.assert_allclose(
        land.predict(data, {"w_f 7": 0.2, "intercept": -1, "w_f 3": 0.5}), predicted, rtol=1e-10
    )


@pytest.mark.parametrize(("loss", "formula", "target", "reference"), [CASES[0], CASES[1], CASES[6]])
def test_a_split_gives_both_surfaces(backend, loss, formula, target, reference):
    data = rows()
    parts = [
        {name: values[part] for name, values in data.items()}
        for part in train_test_split(np.arange(150), test_size=0.2, random_state=10)
    ]
    run = {"learning_rate": 0.1, "steps": 3, "start": {"a": 0.2, "b": 0.5}}
    land = lossmap.compute(
        data,
        formula,
        loss=loss,
        target=target,
        grid=AXES,
        split={"test_size": 0.2, "seed": 10},
        descent=[run],
        backend=backend,
    )
    train, test = (
        each_cell(formula, part, lambda f, part=part: reference(part[target], f)) for part in parts
    )
    np.testing.assert_allclose(land.loss, train, rtol=1e-12)
    np.testing.assert_allclose(land.test_loss, test, rtol=1e-12)
    assert (land.run.rows, land.run.test_rows) == (120, 30)
    assert land.argmin.test_loss == pytest.approx(test[land.argmin.index])
    assert (land.test_argmin.loss, land.descent[0].test_loss[0]) == pytest.approx((test.min(), test[0, 3]))
    assert land.descent[0].test_loss[-1] == pytest.approx(
        reference(parts[1][target], land.predict(parts[1], land.descent[0].params))
    )
    if loss == "log_loss":
        for found, part in zip((land.accuracy, land.test_accuracy), parts, strict=True):
            np.testing.assert_allclose(
                found,
                each_cell(formula, part, lambda p, part=part: metrics.accuracy_score(part[target], p > 0.5)),
            )


def test_nothing_that_is_fitted_sees_a_test_row():
    data, fields = rows(), {"split": {"test_size": 0.2, "seed": 10}, "profile": ["k"]}
    spoilt = data | {"y": data["y"].copy()}
    spoilt["y"][train_test_split(np.arange(150), test_size=0.2, random_state=10)[1]] += 100
    one, other = (
        lossmap.compute(each, "a + b*sin(k*x)", backend="numpy", **fields) for each in (data, spoilt)
    )
    assert np.array_equal(one.loss, other.loss) and np.array_equal(one.descent[0].path, other.descent[0].path)
    assert one.optimum.params == other.optimum.params
    assert other.optimum.test_loss > 5000


def test_a_text_target_serves_for_log_loss():
    data = {"length": [3, 4, 3.5, 5.5, 2, 3, 2, 1, 4], "y": ["red"] * 4 + ["blue"] * 5}
    land = lossmap.compute(data, {"kind": "logistic"})
    assert land.model.classes == ["blue", "red"]
    assert list(land.predict({"length": [1, 6]}) > 0.5) == [False, True]


def test_predictions_use_the_optimum_the_fixed_values_and_any_given():
    land = lossmap.compute(
        {"X": [0, 1, 2], "y": [1, 3, 5]}, "a*x + c", grid={"a": (0, 5, 4)}, fixed={"c": 1}, polish=True
    )
    np.testing.assert_allclose(land.predict({"X": [10, 20]}), [21, 41])
    np.testing.assert_allclose(land.predict({"x": [10]}, {"c": 0}), [20])
    with pytest.raises(lossmap.InputError, match="'k' is not a parameter"):
        land.predict({"x": [1]}, {"k": 0})


@pytest.mark.parametrize("fields", [{}, {"split": {"test_size": 0.5, "seed": 1}}])
def test_a_row_of_no_weight_has_no_effect_even_where_the_model_is_undefined(fields):
    data = {"x": [0, 1, 2, 3], "y": [9, 0, 1, 2], "w": [0, 1, 1, 3]}
    land = lossmap.compute(data, "a*log(x)", weights="w", grid={"a": [0, 2]}, **fields)
    rows = [1] if fields else [1, 2, 3]  # The split trains on rows 0 and 1.
    x, y, w = (np.take(values, rows) for values in data.values())
    np.testing.assert_allclose(land.loss, [np.average((a * np.log(x) - y) ** 2, weights=w) for a in (0, 2)])


@pytest.mark.parametrize("loss", ["mae", "huber", {"name": "quantile", "alpha": 0.9}])
@pytest.mark.parametrize("wave", [0, 12])
def test_a_robust_fit_is_called_poor_for_a_missed_wave_and_not_for_skewed_noise(loss, wave):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 3000)
    y = 500 + 2 * x + wave * np.sin(x) + random.exponential(1, len(x)) ** 2
    land = lossmap.compute({"x": x, "y": y}, "a + b*x", loss=loss, descent=[])
    assert ("poor_fit" in [note.code for note in land.notes]) == bool(wave)
