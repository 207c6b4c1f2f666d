"""Which stages `auto` gives to a GPU, counted on the emulator with made-up rates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import curve_fit

import lossmap
from lossmap_kernels import backends
from lossmap_kernels.models.formula import compiling
from lossmap_kernels.models.formula.direct import best_layout
from tests import references

pytestmark = [pytest.mark.gpu, pytest.mark.quick]

MODEL = "a*exp(-b*x) + c"
KINKED = "abs(x - a)*exp(-b*x)"


@pytest.fixture(autouse=True)
def afresh(monkeypatch):
    monkeypatch.setattr(compiling, "_totals", {})
    best_layout.cache_clear()
    yield
    best_layout.cache_clear()


def decay(rows):
    x = np.linspace(0, 4, rows)
    return {"x": x, "y": 3 * np.exp(-1.5 * x) + 0.5 + np.random.default_rng(0).normal(0, 0.05, rows)}


def started(card, compile_seconds=0.1, slower=1):
    """As in a server, which starts the card before any request."""
    work = {dtype: slower * seconds for dtype, seconds in card.rates.work.items()}
    card.rates = replace(card.rates, work=work)
    backends.get_backend("cuda").compile_seconds = compile_seconds
    card.forget()


def slice_of(side, rows=2000, **fields):
    axes = {"a": np.linspace(0.5, 2, side), "b": np.linspace(0.5, 2, side)}
    return axes, lossmap.compute(decay(rows), KINKED, grid=axes, loss="mae", **fields)


def test_a_small_fit_does_not_even_start_the_card(card):
    land = lossmap.compute(decay(200), MODEL)
    expected = curve_fit(lambda x, a, b, c: a * np.exp(-b * x) + c, *decay(200).values())[0]
    np.testing.assert_allclose([land.optimum.params[name] for name in "abc"], expected, rtol=1e-5)
    assert land.run.backend != "cuda"
    assert not backends.is_started("cuda")


def test_nor_does_it_use_one_that_has_started(card):
    started(card)
    for _ in range(3):
        assert lossmap.compute(decay(200), MODEL).run.backend != "cuda"
    assert not card.counts


def test_the_surface_goes_to_the_card_and_its_descent_stays_on_the_host(card, monkeypatch):
    monkeypatch.setattr(compiling, "_PATIENCE", 0)
    started(card, compile_seconds=1e-4)
    axes, land = slice_of(48, descent=[{"steps": 200, "learning_rate": 0.01}])
    assert land.run.backend == "cuda"
    assert len(land.descent[0].loss) == 201
    assert 0 < len(card.launches_of("sums")) <= 2
    expected = np.abs(references.predictions(KINKED, decay(2000), axes) - decay(2000)["y"]).mean(axis=-1)
    np.testing.assert_allclose(land.loss, expected, rtol=1e-12)


def test_a_card_whose_float64_is_slow_gets_none_of_it(card, monkeypatch):
    monkeypatch.setattr(compiling, "_PATIENCE", 0)
    started(card, compile_seconds=1e-4, slower=1000)
    assert slice_of(48, descent=[])[1].run.backend == "cpu"
    assert not card.counts


def test_a_kernel_is_compiled_for_the_card_once_it_would_have_repaid_that(card, monkeypatch):
    monkeypatch.setattr(compiling, "_PATIENCE", 0)
    started(card, compile_seconds=0.01)
    used = []
    while len(used) < 200 and "cuda" not in used:
        used.append(slice_of(48, descent=[])[1].run.backend)
    assert used[:3] == ["cpu"] * 3
    assert used[-1] == "cuda"
