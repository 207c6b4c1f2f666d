"""Right answers for the surface itself, on every back end."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import lossmap
from tests import references

SEVEN = {"x": [0.1, 1.2, 2.4, 3.2, 4.1, 5.7, 6.5], "y": [1.7, 2.4, 3.5, 3.0, 6.1, 9.4, 8.2]}


def compute(data, model, **fields):
    return lossmap.compute(data, model, **{"descent": [], **fields})


def codes(land):
    return [note.code for note in land.notes]


def decay(rows=60):
    random = np.random.default_rng(0)
    x = random.uniform(0, 4, rows)
    return {"x": x, "y": 2 * np.exp(-0.7 * x) + 0.3 + random.normal(0, 0.05, rows)}


@pytest.mark.parametrize(
    ("order", "index"), [(("theta1", "theta0"), (111, 91)), (("theta0", "theta1"), (91, 111))]
)
def test_the_seven_point_line(backend, order, index):
    land = compute(SEVEN, "theta0 + theta1*x", grid=dict.fromkeys(order, (-1, 3, 200)), backend=backend)
    assert (land.argmin.index, land.run.method, land.run.backend) == (index, "quadratic", backend)
    assert land.argmin.loss == pytest.approx(0.9483826526747164, rel=1e-13)
    assert land.argmin.params == pytest.approx({"theta0": 0.829146, "theta1": 1.231156}, abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "method"),
    [
        ("(a + b*x)/2 + c*exp(-k*x)", "quadratic"),
        ("c + exp(-b*x)*a + k", "separable"),
        ("a*b*x + c*k", "separable"),
        ("sin(a*x + b) + k*c*c", "direct"),
    ],
)
def test_each_method_fills_a_lopsided_grid_in_axis_order(backend, formula, method):
    grid = {"b": (0.1, 10, 3, "log"), "a": (-1, 3, 5), "c": [0.5, -2, 0.25, 0]}
    land = compute(decay(), formula, grid=grid, fixed={"k": 0.4}, backend=backend)
    axes = {"b": np.array([0.1, 1, 10]), "a": np.arange(-1.0, 4), "c": np.array(grid["c"])}
    expected = references.mse(formula, decay(), axes, {"k": 0.4})
    np.testing.assert_allclose(land.loss, expected, rtol=1e-12)
    assert (land.run.method, land.kind, list(land.axes)) == (method, "slice", ["b", "a", "c"])
    assert land.argmin.index == np.unravel_index(expected.argmin(), expected.shape)


def test_eight_axes_some_of_one_point(backend):
    formula = "a + b*x + c*sin(d*x) + exp(-e*x) + f*g*x + h"
    axes = {
        name: np.linspace(0.5, 1.5, size)
        for name, size in zip("abcdefgh", (2, 1, 3, 2, 1, 2, 3, 1), strict=True)
    }
    for loss, scale in (("mse", 1), ("half_mse", 0.5), ("sse", 60)):
        land = compute(decay(), formula, grid=axes, loss=loss, backend=backend)
        np.testing.assert_allclose(land.loss, scale * references.mse(formula, decay(), axes), rtol=1e-12)


def test_cells_that_are_not_finite_are_counted_and_passed_over(backend):
    land = compute(SEVEN, "log(a)*x", grid={"a": (-2, 6, 9)}, backend=backend)
    np.testing.assert_allclose(land.loss, references.mse("log(a)*x", SEVEN, land.axes), rtol=1e-13)
    assert land.argmin.params == {"a": 4}
    assert "3 of 9 cells" in land.notes[0].message
    assert land.to_json().count(b"[null,null,null,") == 1


@pytest.mark.parametrize(
    ("formula", "b"),
    [
        ("a*sin(b*x) + c*x", [0, 1]),  # A column of zeros.
        ("a*exp(-b*x) + c", [0, 1e-9, 1]),  # One that repeats another, and one that nearly does.
        ("a*exp(b*x) + c", [1, 60, 100, 500]),  # Its squares overflow, and then the column itself.
        ("a*exp(-b*(x + 1)) + c", [1, 400, 900]),  # It underflows.
        ("a*log(b*x) + c", [-1, 0, 1]),
    ],
)
@pytest.mark.parametrize("rows", [2, 1500])
def test_separable_stays_right_on_awkward_bases(backend, formula, b, rows):
    data, axes = (
        decay(rows),
        {"a": np.array([0, 1e-170, -1, 1, 2]), "b": np.resize(b, 12), "c": np.linspace(-1, 1, 9)},
    )
    land = compute(data, formula, grid=axes, backend=backend)
    assert land.run.method == "separable" or rows > 2
    np.testing.assert_allclose(land.loss, references.mse(formula, data, axes), rtol=1e-10)


@pytest.mark.parametrize("formula", ["a*x + b*x", "a*x + b*(x*0.1*3)", "a*x + b*(x + 1e-13*x*x)", "a + b*z"])
def test_quadratic_stays_right_when_many_rows_repeat_a_column(backend, formula):
    data, axes = decay(50_000), {"a": np.array([-1e3, 0, 0.3]), "b": np.array([0.1, 1.5, 1e3])}
    data["z"] = data["y"].copy()
    land = compute(data, formula, grid=axes, backend=backend)
    np.testing.assert_allclose(land.loss, references.mse(formula, data, axes), rtol=1e-10)


def assert_accurate(found, y, terms):
    """The promised bound, against exact rational arithmetic. `terms` has a list of Fractions for each row."""
    exact = float(
        sum((sum(row) - Fraction(value)) ** 2 for row, value in zip(terms, y, strict=True)) / len(y)
    )
    sizes = [abs(value) + float(sum(map(abs, row))) for row, value in zip(terms, y, strict=True)]
    delta = np.finfo(float).eps * np.sqrt(np.mean(np.square(sizes)))
    assert found >= 0
    assert abs(found - exact) <= 1e-9 * exact + 100 * (delta * np.sqrt(exact) + delta**2)


@pytest.mark.parametrize(("rows", "copies"), [(50, 1), (50, 1000)])
@pytest.mark.parametrize("formula", ["a + b*x", "a + b*x*k*k"])
def test_millisecond_timestamps(backend, formula, rows, copies):
    x = 1.7e12 + 1000.0 * np.arange(rows)
    y = 5 + 2e-4 * (x - 1.7e12) + np.random.default_rng(0).normal(0, 0.01, rows)
    grid = {"a": 5 - 3.4e8 + np.array([-0.1, 0, 0.1]), "b": 2e-4 * (1 + np.array([-1e-10, 0, 1e-10]))}
    grid |= {"k": np.ones(9)} if "k" in formula else {}
    land = compute({"x": np.tile(x, copies), "y": np.tile(y, copies)}, formula, grid=grid, backend=backend)
    for i, j in np.ndindex(3, 3):
        terms = [[Fraction(grid["a"][i]), Fraction(grid["b"][j]) * Fraction(value)] for value in x]
        assert_accurate(land.loss[i, j].max(), y, terms)


def test_a_cancellation_that_the_formula_arranges_is_kept(backend):
    x = 1.7e12 + np.arange(20.0)
    axes = {"m": np.linspace(1, 2, 3), "x0": 1.7e12 + np.linspace(0, 1, 11)}
    land = compute({"x": x, "y": np.sin(x)}, "m*(x - x0)", grid=axes, backend=backend)
    np.testing.assert_allclose(
        land.loss, references.mse("m*(x - x0)", {"x": x, "y": np.sin(x)}, axes), rtol=1e-12
    )


def test_nist_linear_problems_meet_the_accuracy_rule(backend, nist):
    for problem in (each for each in nist.values() if each["kind"] == "linear"):
        columns, values = (
            problem["columns"],
            dict(zip(problem["parameters"], problem["certified_values"], strict=True)),
        )
        grid = {name: [values[name], values[name] * (1 + 1e-6)] for name in list(values)[:3]}
        fixed = {name: value for name, value in values.items() if name not in grid}
        land = compute(columns, problem["formula"], grid=grid, fixed=fixed, backend=backend)
        assert land.run.method == "quadratic"
        for index in np.ndindex(land.loss.shape):
            at = fixed | {name: grid[name][k] for name, k in zip(grid, index, strict=True)}
            exact = [
                {name: Fraction(v) for name, v in [*at.items(), *zip(columns, row, strict=True)]}
                for row in zip(*columns.values(), strict=True)
            ]
            terms = [[eval(term, names) for term in problem["formula"].split(" + ")] for names in exact]
            assert_accurate(land.loss[index], columns["y"], terms)


def test_float32_is_opt_in(backend):
    narrow = {name: values.astype(np.float32) for name, values in decay().items()}
    axes = {"a": np.linspace(1, 3, 4), "b": np.linspace(0, 2, 5)}
    for formula in ("a + b*x", "a*exp(-b*x)", "sin(a*x + b)"):
        expected = references.mse(
            formula, {name: values.astype(float) for name, values in narrow.items()}, axes
        )
        for dtype, tolerance in (("float64", 1e-13), ("float32", 1e-5)):
            land = compute(
                narrow, formula, grid=axes, backend=backend, **{"dtype": dtype} if dtype == "float32" else {}
            )
            assert land.loss.dtype == land.run.dtype == dtype
            np.testing.assert_allclose(land.loss, expected, rtol=tolerance)


def test_without_the_surface_nothing_large_is_held(backend):
    grid = {"a": (-1, 3, 8001), "b": (-1, 3, 8001)}
    tracemalloc.start()
    land = compute({"x": [0, 1, 2], "y": [1, 3, 5]}, "a + b*x", grid=grid, surface=False, backend=backend)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (land.loss, land.argmin.index) == (None, (4000, 6000))
    assert peak < 100e6  # The surface would be 512 MB.


def test_names_find_columns_in_any_case_and_in_backticks():
    data = {"Height (in)": [1, 2, 3], "AGE": [0, 0, 1], "Weight": [2, 4, 7], "a": [9, 9, 9]}
    land = compute(data, "a*`height (IN)` + age", target="weight", grid={"a": [1, 2]})
    assert (land.argmin.loss, land.model.columns) == (pytest.approx(0, abs=1e-28), ["Height (in)", "AGE"])


def test_a_minimum_on_the_edge_is_told_the_next_grid():
    land = compute(SEVEN, "a + b*x", grid={"a": (-1, 3, 9), "b": (0, 1, 9)})
    assert codes(land) == ["minimum_on_edge"]
    assert "Try b from 0 to 2." in land.notes[0].message
