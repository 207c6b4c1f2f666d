"""Every back end passes these. `pytest -m gpu` runs it on a card, and `make emulate` without."""

import numpy as np
import pytest

from lossmap_kernels.models.formula.direct import Layout
from lossmap_kernels.threads import one_thread
from lossmap_kernels.tiles import Tiling
from tests import references
from tests.kernels.graphs import rows, surface, sweep

LAYOUTS = {
    "flat": Layout((), (0, 1)),
    "hoisted": Layout((0,), (1,)),
    "transposed": Layout((1,), (0,)),
    "tall": Layout((), (0, 1), tall=True),
    "tall, hoisted": Layout((0,), (1,), tall=True),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-13), ("float32", 1e-5)])
def test_layouts_are_right_at_ragged_sizes(backend, layout, dtype, tolerance):
    formula = "c*exp(-a*x)*sin(b*z) + log(x)/(1 + a*a + b*b) + a*b*x"
    for count, shape in [(1, (1, 1)), (7, (3, 5)), (65, (131, 3)), (130, (2, 261)), (4200, (3, 2))]:
        data, axes = rows(count), {"a": np.linspace(0.1, 2, shape[0]), "b": np.linspace(-1, 3, shape[1])}
        of = surface(formula, data, axes, backend, dtype=dtype, fixed={"c": 1.5}, chosen=LAYOUTS[layout])
        loss = sweep(of)[1]["loss"]
        assert loss.dtype == dtype
        np.testing.assert_allclose(loss, references.mse(formula, data, axes, {"c": 1.5}), rtol=tolerance)


@pytest.mark.parametrize("seed", range(12))
def test_random_formulas_agree_with_python_whatever_the_method(backend, seed):
    random = np.random.default_rng(seed)
    names = list("abcd"[: random.integers(1, 5)])
    formula, data = references.random_formula(random, names), rows(random.integers(1, 90), seed)
    if seed % 2:
        formula, names = f"s*{formula} - t/2", [*names, "s", "t"]
    axes = {name: random.uniform(-1, 2, random.integers(1, 5)) for name in random.permutation(names)}
    expected = references.mse(formula, data, axes)
    outer = sorted(random.permutation(len(axes))[: len(axes) // 2].tolist())
    layout = Layout(tuple(outer), tuple(k for k in range(len(axes)) if k not in outer), tall=seed % 3 == 0)
    for chosen in (None, layout):
        summary, arrays = sweep(surface(formula, data, axes, backend, chosen=chosen))
        np.testing.assert_allclose(arrays["loss"], expected, rtol=1e-10, err_msg=formula)
        assert summary["counts"]["loss"] == np.isnan(expected).sum()


@pytest.mark.parametrize(
    "formula",
    [
        *("sqrt(1 - a*x) + b", "b + sqrt(1 - x/(100*a))", "b/(a*x - 1)", "b*(a*x >= 1)"),
        *(
            "b*arcsin(2 - a*x - 2*(x < 5))",
            "b*arccos((a*x - 1)*1e17*(x > 5))",
            "b*log2(a*x - 1)",
            "b*lgamma(a*x - 1)",
        ),
        *("b*sign(a*x - 1)", "b*floor(1 - a*x)", "b*arctan2(1 - a*x, -1)"),
    ],
)
def test_a_cell_on_the_edge_of_a_domain_is_not_moved_over_it_by_fusing(backend, formula):
    data, axes = (
        {"y": [1.0, 2.0], "x": [10.0, 3.0]},
        {"b": np.arange(1.0, 3), "a": np.array([0.1, 0.05, 0.49])},
    )
    loss = sweep(surface(formula, data, axes, backend, chosen=LAYOUTS["hoisted"]))[1]["loss"]
    np.testing.assert_allclose(loss, references.mse(formula, data, axes), rtol=1e-14)


@pytest.mark.parametrize("count", [1, 2, 65, 128])
def test_a_loop_of_divisions_is_right_for_odd_and_even_rows(backend, count):
    data, axes = rows(count), {"a": np.linspace(0, 1, 3), "b": np.linspace(0, 2, 35)}
    loss = sweep(surface("x/(a + b*x)", data, axes, backend, chosen=LAYOUTS["hoisted"]))[1]["loss"]
    np.testing.assert_allclose(loss, references.mse("x/(a + b*x)", data, axes), rtol=1e-13)


def test_powers_are_right_for_any_sign_of_base_and_exponent(backend):
    axes = {"a": np.array([-2, -1, 0, 0.5, 1]), "b": np.array([-3, -0.5, 0, 1, 2, 2.5])}
    for x in (0.0, 3.0):
        data = {"y": [0.25], "x": [x]}
        loss = sweep(surface("(a*x)**b", data, axes, backend, chosen=LAYOUTS["hoisted"]))[1]["loss"]
        np.testing.assert_allclose(loss, references.mse("(a*x)**b", data, axes), rtol=1e-14)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_log_loss_is_exact_at_huge_logits_and_at_tiny_losses(backend, layout, dtype):
    signs = np.resize([1.0, -1.0], 300)
    data, axes = {"y": (signs > 0) * 1.0, "x": signs}, {"b": [0], "a": [-1000, 0, 40, 1000]}
    layers = sweep(
        surface("1/(1 + exp(-(a*x + b)))", data, axes, backend, "log_loss", dtype, chosen=LAYOUTS[layout])
    )[1]
    np.testing.assert_allclose(
        layers["loss"], [[1000, np.log(2), np.exp(-40), 0]], rtol=50 * np.finfo(dtype).eps
    )
    np.testing.assert_allclose(layers["accuracy"], [[0, 0.5, 1, 1]], rtol=1e-15)


@pytest.mark.parametrize("formula", ["a + b*x", "a*exp(-b*x)", "sin(a*x + b)"])
def test_the_result_depends_on_neither_tiles_nor_threads(backend, formula):
    of = surface(formula, rows(150), {"a": np.linspace(-1, 1, 9), "b": np.linspace(0, 2, 20)}, backend)
    whole, arrays = sweep(of, Tiling((9, 20), (9, 20)))
    with one_thread():
        pieces, again = sweep(of, Tiling((9, 20), (4, 7)))
    assert np.array_equal(arrays["loss"], again["loss"])
    assert whole == pieces


def test_many_rows_sum_the_same_on_any_number_of_threads(backend):
    data, axes = rows(300_000), {"a": np.linspace(0.5, 1, 3), "b": np.linspace(0, 2, 4)}
    of = surface("sin(a*x + b)", data, axes, backend)
    shared = sweep(of)[1]["loss"]
    with one_thread():
        assert np.array_equal(shared, sweep(of)[1]["loss"])
    np.testing.assert_allclose(shared, references.mse("sin(a*x + b)", data, axes), rtol=1e-13)


def test_float32_keeps_five_digits_over_ten_million_rows(backend):
    x = np.linspace(0, 1, 10**7)
    data, axes = {"y": 0.1 + x * x, "x": x}, {"a": np.array([0.5, 2.0]), "b": np.ones(1)}
    for layout in ("flat", "tall"):
        loss = sweep(surface("a*a*x*b", data, axes, backend, dtype="float32", chosen=LAYOUTS[layout]))[1][
            "loss"
        ]
        np.testing.assert_allclose(loss, references.mse("a*a*x*b", data, axes), rtol=1e-6)


def test_a_formula_with_more_to_hoist_than_shared_memory_holds(backend):
    formula = " + ".join(f"(a + {k}*x)*(b - {k}*z)" for k in range(1, 86))
    data, axes = rows(9), {"a": np.linspace(0, 1, 3), "b": np.linspace(1, 2, 4)}
    loss = sweep(surface(formula, data, axes, backend, chosen=LAYOUTS["hoisted"]))[1]["loss"]
    np.testing.assert_allclose(loss, references.mse(formula, data, axes), rtol=1e-12)


def test_a_very_long_formula_is_compiled_plainly_and_is_right(backend):
    formula = " + ".join(f"sin({k}*a*x + b)/(2 + tanh(a*b*z))" for k in range(250))
    data, axes = rows(70), {"a": np.linspace(0, 1, 3), "b": np.linspace(1, 2, 11)}
    for layout in ("hoisted", "tall"):
        loss = sweep(surface(formula, data, axes, backend, chosen=LAYOUTS[layout]))[1]["loss"]
        np.testing.assert_allclose(loss, references.mse(formula, data, axes), rtol=1e-11)
