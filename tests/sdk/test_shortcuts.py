"""`condensed` and `interpolated` surfaces against sums in extended precision, on cases made to fool them."""

import numpy as np
import pytest

import lossmap
from lossmap_kernels.backends import get_backend
from lossmap_kernels.models.formula import objective, settling
from lossmap_kernels.objective import Bounds
from lossmap_kernels.surfaces import division
from lossmap_kernels.sweep import Execution
from lossmap_kernels.threads import one_thread
from lossmap_kernels.tiles import mesh
from tests import references
from tests.kernels import graphs

PEAK = "2*exp(-(x-a)**2/(2*b*b))"
SHORTCUTS = ("condensed", "interpolated")
LONG = np.longdouble


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """The planner looks and divides as it would at many times these sizes."""
    monkeypatch.setattr(division, "LOOK_SECONDS", 3e-5)
    monkeypatch.setattr(division, "_MOST_LOOKS", 40)


def compute(data, model, **fields):
    return lossmap.compute(data, model, **{"descent": [], "backend": "numpy", **fields})


def exact(formula, data, points, loss="mse"):
    """The loss at each point, and what the accuracy rule allows for rounding."""
    columns = {name: np.asarray(values, LONG) for name, values in data.items()}
    names = references.FUNCTIONS | {"sigmoid": lambda z: 1 / (1 + np.exp(-z))}
    names |= {
        name: lambda z, name=name: references.FUNCTIONS[name](z.astype(float)) for name in ("erf", "erfc")
    }
    y, weights, sigma = columns["y"], columns.get("w", np.ones(1)), columns.get("s", 1)
    with np.errstate(all="ignore"):
        given = {name: np.asarray(values, LONG)[:, None] for name, values in points.items()}
        f = eval(formula, names | columns | given) + 0 * y
        terms = {
            "mse": lambda: ((f - y) / sigma) ** 2,
            "mae": lambda: np.abs(f - y) / sigma,
            "quantile": lambda: np.abs(f - y) / sigma / 2,
            "huber": lambda: np.where((r := np.abs(f - y) / sigma) < 1, r * r / 2, r - 0.5),
            "log_loss": lambda: -(y * np.log(f) + (1 - y) * np.log1p(-f)),
            "poisson": lambda: 2 * (np.where(y > 0, y * np.log(y / f), 0) + f - y),
            "nll": lambda: -np.log(f) * len(y),
        }[loss]()
        weights = np.broadcast_to(weights, y.shape) / np.broadcast_to(weights, y.shape).sum()
        value = (terms @ weights).astype(float)
        delta = np.finfo(float).eps * np.sqrt(((np.abs(f) + np.abs(y)) / sigma) ** 2 @ weights).astype(float)
        slope = 1 if loss in ("mae", "quantile") else np.sqrt(np.abs(value)) + delta
        return value, 100 * delta * slope


def check(data, formula, grid, loss="mse", cells=60, **fields):
    """Every cell against `direct`. The lowest, the worst and some others against extended precision."""
    fields |= {field: name for field, name in (("weights", "w"), ("sigma", "s")) if name in data}
    given = {name: values for name, values in data.items() if loss != "nll" or name != "y"}
    land = compute(given, formula, grid=grid, loss=loss, **fields)
    direct = compute(given, formula, grid=grid, loss=loss, method="direct", **fields | {"backend": "cpu"})
    assert direct.run.method == "direct"
    np.testing.assert_array_equal(np.isnan(land.loss), np.isnan(direct.loss))
    finite = np.flatnonzero(np.isfinite(land.loss))
    found, summed = land.loss.ravel()[finite], direct.loss.ravel()[finite]
    apart = np.abs(found - summed) / np.maximum(np.abs(summed), 1e-300)
    picks = np.r_[
        found.argsort()[:5], apart.argsort()[-cells // 2 :], np.linspace(0, len(finite) - 1, cells // 2)
    ]
    picks = picks.astype(int)
    indices = np.unravel_index(finite[picks], land.loss.shape)
    points = {name: values[at] for (name, values), at in zip(land.axes.items(), indices, strict=True)}
    expected, rounding = exact(formula, data, points, loss)
    rounding += 2 * np.abs(summed[picks] - expected)  # What rounding inside the model forces on any method.
    assert (np.abs(found[picks] - expected) <= 1e-9 * np.abs(expected) + rounding).all()
    assert land.argmin.loss == land.loss[land.argmin.index] == np.nanmin(land.loss)
    assert abs(land.argmin.loss - direct.argmin.loss) <= 1e-13 * abs(direct.argmin.loss) + rounding[0]
    if land.accuracy is not None:
        np.testing.assert_allclose(land.accuracy, direct.accuracy, rtol=1e-13)
    return land


def sampled(kind, random, rows):
    """A column within about 0.1 to 3."""
    return {
        "even": lambda: np.linspace(0.1, 3, rows),
        "uniform": lambda: random.uniform(0.1, 3, rows),
        "normal": lambda: np.abs(random.normal(1.5, 0.3, rows)),
        "decades": lambda: 3 * 10 ** random.uniform(-9, 0, rows),
        "repeated": lambda: random.choice(np.linspace(0.1, 3, 23), rows),
        "clumped": lambda: random.choice([0.1, 0.11, 1.7, 3], rows) + 1e-7 * random.normal(size=rows),
        "outlying": lambda: np.append(random.uniform(0.1, 0.2, rows - 3), [1, 2.9, 3]),
        "constant": lambda: np.full(rows, 1.3),
    }[kind]()


KINDS = ("even", "uniform", "normal", "decades", "repeated", "clumped", "outlying", "constant")
BOX = {"a": (0.5, 2, 90), "b": (0.5, 2, 80)}


def noisy(formula, rows=4000, kind="uniform", noise=0.1, seed=0, **truth):
    random = np.random.default_rng(seed)
    data = {"x": sampled(kind, random, rows)}
    y = eval(formula, references.FUNCTIONS | data | {"a": 1.2, "b": 0.8} | truth)
    return data | {"y": y + noise * random.normal(size=rows)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("formula", [PEAK, "x/(a + x + b*x*x)", "exp(-(b*x)**a)"])
def test_columns_of_every_spread(formula, kind):
    assert check(noisy(formula, kind=kind), formula, BOX).run.method in SHORTCUTS


@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-10, 0])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_nearly_exact_fits_on_a_cell(noise, offset):
    formula, grid = f"sin(a*x + b) + {offset}", {"a": (0.5, 2, 76), "b": (0.5, 2, 76)}
    land = check(noisy(formula, noise=noise), formula, grid)
    assert land.argmin.params == pytest.approx({"a": 1.2, "b": 0.8})


@pytest.mark.parametrize(
    ("formula", "grid"),
    [
        # A needle between the nodes: in x, in a parameter, and in both.
        ("sin(a*x + b) + 50*exp(-((x - 1.37)/0.0004)**2)*a", BOX),
        ("sin(a*x + b) + exp(-((a - 1.0056179775280898)/1e-5)**2)", BOX),
        ("sin(a*x + b) + exp(-((x - a)/0.001)**2)", BOX),
        ("sin(a*x + b) + 1e-6*exp(-((a - b)/0.003)**2)", BOX),
        # Poles near the axis, and on it.
        ("a/(1e-6 + (x - 1.5)**2) + sin(b*x)", BOX),
        ("sin(b*x)/(1e-8 + (a - 1.3)**2)", BOX),
        ("sin(b*x)/(x + a)", BOX | {"a": (-0.5, 4, 91)}),
        ("tan(a*x/3 + b/9)", BOX),
        (PEAK, BOX | {"b": (-2, 2, 161)}),
        ("tanh(400*(x - a))*b", BOX),
        # Kinks and steps.
        ("abs(x - a)*sin(b)", BOX),
        ("abs(x - 1.7)*sin(a*b)", BOX),
        ("abs(a - 1.3)*sin(b*x)", BOX),
        ("where(x > 1.1, sin(a*x), b**2)", BOX),
        ("floor(3*a)*sin(b*x) + max(a, b)", BOX),
        ("sin(a*x + b) + (a == 1)", {"a": (0.5, 2, 76), "b": (0.5, 2, 76)}),
        # The edge of a domain, and overflow.
        ("sqrt(a*x - b)", {"a": (0.5, 20, 90), "b": (-2, 1, 80)}),
        ("log(a + b*x)", {"a": (-1, 4, 101), "b": (0, 2, 81)}),
        ("arcsin(a*x/4)*b", BOX),
        ("sin(b*x)*sqrt(a - 1)", {"a": (0.5, 2, 76), "b": (0.5, 2, 76)}),
        ("exp(a*x)*sin(b)", BOX | {"a": (-300, 100, 200)}),
        # Many turns, and axes of other kinds.
        ("sin(40*a*x + b)", BOX),
        ("x**a/(b + x**a)", {"a": (0.3, 4, 90), "b": (1e-4, 1e4, 200, "log")}),
        ("exp(b*x)*sin(a)", {"a": (2, 0.5, 70), "b": (-1e3, -1e-3, 200, "log")}),
        ("sin(a*x + b)", {"a": np.random.default_rng(0).uniform(0, 2, 90).round(1), "b": (1, 1 + 1e-13, 80)}),
        ("sin(a*x + 0.3)", {"a": (0, 3, 3000)}),
    ],
)
def test_what_is_made_to_fool_a_shortcut(formula, grid):
    check(noisy("sin(a*x + b)", rows=3000), formula, grid)


@pytest.mark.parametrize("loss", ["mae", "huber", "quantile"])
@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("a + b*x", ""),
        (PEAK, "w"),
        ("max(a*x, min(b, 3 - x)) + abs(a - 1.2)", "s"),
        ("a*relu(x - b)**2", "ws"),
    ],
)
def test_rows_that_stay_clear_of_the_kinks_are_interpolated(formula, columns, loss):
    data, random = noisy(formula, rows=3000, noise=1), np.random.default_rng(1)
    data |= {name: random.uniform(0.5, 2, 3000) for name in columns}
    data["y"][:30] *= 1e6
    grid = {"a": (1, 1.4, 90), "b": (0.6, 1, 80)}
    assert check(data, formula, grid, loss).run.method == "interpolated"


@pytest.mark.parametrize(
    "formula",
    [
        "a*x + b + 50*exp(-((a - 1.0056179775280898)/1e-5)**2)",  # Every row crosses, between the nodes.
        "a*x + b + 9*exp(-((x - a)/0.001)**2)",
        "a*x + b + 1e-3/(a - 1.3)",
        "a*x + sqrt(b - 0.7)",
        "a*x + max(b, log(x + 1 - a))",
        "where(x > a, a*x, b)",
        "a*x + b",  # Every row lies on its kink at one cell.
    ],
)
@pytest.mark.parametrize("noise", [0, 2])
def test_what_is_made_to_fool_the_steady_rows(formula, noise):
    grid = {"a": (0.5, 2, 76), "b": (0.5, 2, 76)}
    check(noisy("a*x + b", rows=2000, noise=noise), formula, grid, "mae")


def test_a_kink_that_moves_along_a_column_leaves_the_other_rows_to_interpolate():
    data, formula = noisy("tanh(a*abs(x - b))", rows=5000), "tanh(a*abs(x - b)) + 0.01*z"
    data["z"] = np.random.default_rng(1).normal(size=5000)
    rows = graphs.objective(formula, data, ["a", "b"], "numpy", "mse")
    steady, restless = rows.parted(Bounds(np.array([1, 0.7]), np.array([2, 0.9])))
    is_restless = (data["x"] > 0.7) & (data["x"] < 0.9)
    np.testing.assert_array_equal(restless, np.flatnonzero(is_restless))
    squares = (np.tanh(1.5 * np.abs(data["x"] - 0.8)) + 0.01 * data["z"] - data["y"]) ** 2
    assert steady.losses(np.array([[1.5], [0.8]])) == pytest.approx(
        squares[~is_restless].sum() / 5000, rel=1e-13
    )
    assert check(data, formula, {"a": (1, 2, 90), "b": (0.7, 0.9, 80)}).run.method == "interpolated"


def test_a_pole_costs_only_the_cells_beside_it():
    data, grid = noisy(PEAK, rows=20_000), {"a": (0.5, 2, 64), "b": (0, 2, 128)}
    assert check(data, PEAK, grid, cells=20).run.method == "condensed"


@pytest.mark.parametrize(
    ("formula", "grid"),
    [
        ("exp(-((x - a)/b)**2)", {"a": (1.7e12 + 500, 1.7e12 + 2000, 90), "b": (500, 2000, 80)}),
        ("exp(-(x - 1.7e12)/a)*sin(b)", {"a": (500, 2000, 90), "b": (0.5, 2, 80)}),
        ("sin(a*x + b)", {"a": (1e-3, 1e-3 + 2e-12, 90), "b": (0.5, 2, 80)}),
        ("tanh(a + b*x)", {"a": (-1.7e9 - 1, -1.7e9 + 1, 90), "b": (1e-3, 1e-3 + 1e-12, 80)}),
    ],
)
def test_timestamps(formula, grid):
    data = noisy(PEAK, noise=0.01)
    check(data | {"x": 1.7e12 + np.round(1000 * data["x"], 2)}, formula, grid)


@pytest.mark.parametrize("decades", [0.3, 3, 30])
@pytest.mark.parametrize("columns", ["w", "s", "ws"])
def test_weights_over_many_decades(decades, columns):
    data, random = noisy(PEAK), np.random.default_rng(1)
    data |= {name: 10 ** random.uniform(-decades, decades, 4000) for name in columns}
    assert check(data, PEAK, BOX).run.method in SHORTCUTS


@pytest.mark.parametrize("size", [1e3, 1e9, 1e100])
def test_an_outlier_in_the_target(size):
    data = noisy(PEAK)
    data["y"][1234] = size
    check(data, PEAK, BOX)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("log_loss", "sigmoid(a*x - 2*b)"),
        ("log_loss", "sigmoid(a*x - b*z)"),
        ("log_loss", "0.05 + 0.9*x/(a + b*b + x)"),
        ("poisson", "exp(a*sin(b*x))"),
        ("poisson", "30*exp(-(x - a)**2*8/b)"),
        ("poisson", "a*x + sin(b*x)**2"),
        ("nll", "exp(-(x - a)**2/(2*b*b))/(b*sqrt(2*pi))"),
        ("nll", "0.5*a*exp(-a*x) + 0.5*b*exp(-b*x)"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_likelihoods(loss, formula, weighted):
    random = np.random.default_rng(2)
    data = {"x": random.uniform(0.1, 3, 6000), "z": random.normal(size=6000)}
    mean = eval(formula, references.FUNCTIONS | data | {"a": 1.2, "b": 0.8})
    data["y"] = 1.0 * (random.poisson(mean) if loss == "poisson" else random.random(6000) < mean)
    if weighted:
        weights = random.uniform(0, 2, 6000)
        data["w"] = weights / weights.mean()
    assert check(data, formula, BOX, loss).run.method in SHORTCUTS


@pytest.mark.parametrize(
    "formula", ["sigmoid(a*x + b)", "sigmoid((x - b)/a)", "0.5 + 0.4*tanh(b - a*sqrt(x + 8))"]
)
def test_the_accuracy_of_a_cut_counts_rows_that_lie_on_it(formula):
    random = np.random.default_rng(4)
    x = 1.0 * random.integers(-8, 9, 8000)
    data = {"x": x, "y": 1.0 * (random.logistic(size=8000) < x), "w": 1.0 * random.integers(1, 4, 8000)}
    grid = {"a": np.arange(-40, 41) / 16, "b": np.arange(-40, 41) / 8}
    land = compute(data, formula, grid=grid, loss="log_loss", weights="w")
    values, places = np.unique(x, return_inverse=True)
    says_one = references.predictions(formula, {"x": values, "y": values}, grid) > 0.5
    ones, zeros = (np.bincount(places, data["w"] * (data["y"] == label)) for label in (1, 0))
    expected = np.where(np.isnan(land.loss), np.nan, (says_one @ ones + ~says_one @ zeros) / data["w"].sum())
    assert land.run.method in SHORTCUTS
    np.testing.assert_allclose(land.accuracy, expected, rtol=1e-13)


@pytest.mark.parametrize(
    "formula",
    [
        "sigmoid(a*x*x - b)",
        "sigmoid(a*x + b*z)",
        "sigmoid(a*x*z - b*u)",
        "1/(1 + exp(a*x - b*z))",
        "sigmoid(log(x - a) + b*z)",
    ],
)
@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_an_accuracy_that_skips_settled_rows_is_exact_with_ties_and_outliers(formula, backend, monkeypatch):
    monkeypatch.setattr(settling, "_LEAST_WORK", 0)
    random = np.random.default_rng(5)
    x, z, u = random.integers(-16, 17, (3, 900)) / 4
    x[7], z[8] = 2.0**5, -(2.0**3)
    data = {"x": x, "z": z, "u": u, "y": 1.0 * (random.logistic(size=900) < x + z)}
    accuracy = graphs.objective(formula, data, ["a", "b"], backend, "log_loss").only("accuracy")
    skipped = 0
    for a, b in random.integers(-16, 16, (12, 2)):
        axes = {"a": np.arange(a, a + 6) / 16, "b": np.arange(b, b + 7) / 8}
        predictions = references.predictions(formula, data, axes)
        expected = ((predictions > 0.5) == data["y"]).sum(axis=-1) * (1 / 900)
        by_grid = accuracy.grid_method((6, 7), "float64").evaluate([*axes.values()])["loss"]
        np.testing.assert_array_equal(by_grid, expected)
        np.testing.assert_array_equal(accuracy.losses(mesh([*axes.values()])), expected.ravel())
        skipped += 900 - len(accuracy.narrowed([*axes.values()], 42)[0].rows)
    assert skipped > 12 * 900 / 5


def test_few_valued_columns_split_the_rows_even_if_a_value_is_rare():
    data, formula = noisy(PEAK, rows=30_000), "exp(-(x - a*z)**2/b)"
    data["z"] = np.random.default_rng(3).choice([0.5, 1, 1.5], 30_000)
    data["z"][[17, 20_001]] = 0.77, 1.9
    assert check(data, formula, BOX, cells=20).run.method == "condensed"


@pytest.mark.parametrize("seed", range(55))
def test_random_formulas(seed):
    random = np.random.default_rng(seed)
    names = "abc"[: random.choice([1, 2, 2, 3])]
    formula, rows = (
        references.random_formula(random, list(names), smooth=seed % 4 > 0),
        random.choice([9, 300, 3000]),
    )
    data = {"x": sampled(random.choice(KINDS), random, rows), "z": random.normal(size=rows)}
    data["y"] = np.exp(-data["x"]) + 10 ** random.uniform(-5, 0) * random.normal(size=rows)
    size, lows = round((1.5e7 / max(rows, 300)) ** (1 / len(names))), random.uniform(-1, 1.5, 3)
    grid = {
        name: (low, low + 10 ** random.uniform(-2, 0.5), size) for name, low in zip(names, lows, strict=False)
    }
    loss = "mse" if seed < 40 else ("mae", "huber", "quantile")[seed % 3]
    try:
        check(data, formula, grid, loss, cells=20)
    except lossmap.InputError as error:
        assert "not finite at any cell" in str(error)
        with pytest.raises(lossmap.InputError):
            compute(data, formula, grid=grid, method="direct")


@pytest.mark.parametrize(
    "fields",
    [
        {"split": {"test_size": 0.4}},
        {"penalty": "0.3*(a - 2)^2 + 0.1*abs(b)"},
        {"surface": False},
        {"dtype": "float32"},
        {"loss": "huber", "dtype": "float32"},
        {"loss": "mae", "split": {"test_size": 0.4}, "penalty": "0.3*(a - 2)^2"},
        {"loss": {"formula": "log(1 + (prediction - target)^2)"}},
        {"grid": dict.fromkeys("abc", (0.5, 2, 36)), "fixed": {}},
    ],
)
def test_with_other_fields(backend, fields):
    rows = 2000 if fields.get("loss") in ("huber", "mae") else 20_000
    data, formula = noisy(PEAK, rows=rows), "c*tanh(a*x/3 + b)"
    fields = {"grid": {"a": (0.5, 2, 150), "b": (0.5, 2, 140)}, "fixed": {"c": 1.5}} | fields
    land = compute(data, formula, backend=backend, **fields)
    direct = compute(data, formula, backend="cpu", method="direct", **fields | {"dtype": "float64"})
    assert land.run.method in SHORTCUTS or backend == "cuda"
    assert land.argmin.index == direct.argmin.index
    tolerance = 1e-5 if "dtype" in fields else 1e-9
    for name in ("loss", "test_loss"):
        if getattr(direct, name) is not None:
            np.testing.assert_allclose(getattr(land, name), getattr(direct, name), rtol=tolerance)
    assert land.argmin.loss == pytest.approx(direct.argmin.loss, rel=1e-7 if "dtype" in fields else 1e-14)
    if "split" in fields:
        assert land.test_argmin.loss == pytest.approx(direct.test_argmin.loss, rel=1e-14)


def test_on_every_back_end(backend, monkeypatch):
    monkeypatch.setattr(objective, "best_layout", objective.best_layout.__wrapped__)
    monkeypatch.setattr(
        type(get_backend(backend)), "seconds", lambda _, sums, *sizes: 1e-9 * sums.work(*sizes)
    )
    data = noisy(PEAK, rows=2000)
    data["y"] = 1.0 * (data["y"] > 1)
    land = check(
        data, "sigmoid(a*x - 2*b)", {"a": (0.5, 2, 50), "b": (0.5, 2, 40)}, "log_loss", backend=backend
    )
    assert (land.run.method, land.run.backend) == ("condensed", backend)
    grid = {"a": (1, 1.4, 50), "b": (0.6, 1, 40)}
    land = check(noisy("a + b*x", rows=600, noise=1), "a + b*x", grid, "huber", backend=backend)
    assert (land.run.method, land.run.backend) == ("interpolated", backend)


@pytest.mark.parametrize("noise", [0.1, 1e-5])
def test_a_large_grid_is_filled_from_a_shortened_series(noise):
    x = np.linspace(0.1, 3, 11)
    data = {"x": x, "y": np.log(1 + x) + noise * np.cos(9 * x)}
    grid = {"a": (0.5, 2, 601), "b": (0.5, 2, 901)}
    assert check(data, "log(a + b*x)", grid).run.method == "interpolated"


def test_equal_cells_give_the_first_as_direct_does():
    data, grid = noisy("cos(a*x)"), {"a": np.arange(-100, 101) / 50, "b": (0.5, 2, 60)}
    assert check(data, "cos(a*x)*tanh(b)", grid).argmin.params["a"] == -1.2
    level = check(data, "cos(a*x) + 0*sin(b)", grid | {"b": (0.5, 2, 300)})
    assert abs(level.argmin.params["a"]) == 1.2


@pytest.mark.parametrize(("loss", "rows"), [("mse", 70_000), ("huber", 60)])
def test_threads_change_no_bit(monkeypatch, loss, rows):
    data, grid = noisy(PEAK, rows=rows), {"a": (0.5, 2, 900), "b": (0.5, 2, 700)}
    land = compute(data, PEAK, grid=grid, loss=loss)
    assert land.run.method in SHORTCUTS
    monkeypatch.setattr(Execution, "workers", 37)
    with one_thread():
        np.testing.assert_array_equal(compute(data, PEAK, grid=grid, loss=loss).loss, land.loss)


def test_direct_turns_off_the_linear_methods_too():
    for formula in ("a + b*x", "a*exp(-b*x)"):
        assert check(noisy(formula, rows=50), formula, BOX).run.method != "direct"
