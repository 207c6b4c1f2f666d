"""What the `cuda` back end asks of a card, counted on the emulator."""

import numpy as np
import pytest

from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import NO_POINTS
from lossmap_kernels.backends.program import program
from lossmap_kernels.models.formula.direct import Layout, best_layout
from lossmap_kernels.symbolic.graph import column, parameter
from lossmap_kernels.tiles import Tiling
from tests import references
from tests.kernels.graphs import objective, rows, surface, sweep

pytestmark = [pytest.mark.gpu, pytest.mark.quick]

WAVE = "sin(a*x)*cos(b*x)"
HOISTED = Layout((0,), (1,))


def axes(outer, inner):
    return {"a": np.linspace(0.5, 2, outer), "b": np.linspace(0.5, 2, inner)}


def count_sweep(card, count, side, cores=16):
    """The launches for a surface as it is planned, none of which is run."""
    best_layout.cache_clear()
    planned = surface(WAVE, rows(count), axes(side, side), "cuda")
    card.runs_kernels = False
    card.forget()
    tiling = planned.tiling(cores)
    for number in range(len(tiling)):
        planned.evaluate(tiling.tile(number))
    return card.launches_of("sums")


@pytest.mark.parametrize("cores", [2, 16, 128])
def test_a_middling_surface_is_one_launch_that_fills_the_card_whatever_the_host(card, cores):
    (launch,) = count_sweep(card, 10_000, 256, cores)
    assert launch.blocks >= 8 * card.multiprocessors


@pytest.mark.parametrize("multiprocessors", [20, 132, 1000])
def test_every_launch_of_a_large_surface_fills_the_card_in_hand(card, multiprocessors):
    card.multiprocessors = multiprocessors
    launches = count_sweep(card, 100_000, 1024)
    assert len(launches) <= 8
    assert min(launch.blocks for launch in launches) >= 8 * multiprocessors


def test_no_thread_is_idle_on_a_small_grid_of_many_rows(card):
    (launch,) = count_sweep(card, 10_000_000, 16)
    cells_of_a_thread = 8
    assert launch.grid[0] * np.prod(launch.block) * cells_of_a_thread == 16 * 16
    assert launch.blocks >= 8 * card.multiprocessors


def test_the_shape_of_a_block_changes_no_bit(card):
    of = surface(WAVE, rows(600), axes(40, 40), "cuda", chosen=HOISTED)
    card.forget()
    whole = sweep(of, Tiling((40, 40), (40, 40)))[1]["loss"]
    pieces = sweep(of, Tiling((40, 40), (13, 9)))[1]["loss"]
    assert len({launch.block for launch in card.launches_of("sums")}) >= 4
    assert np.array_equal(whole, pieces)
    np.testing.assert_allclose(whole, references.mse(WAVE, rows(600), axes(40, 40)), rtol=1e-13)


def test_a_further_pass_sends_only_its_points_and_fetches_only_its_sums(card):
    fit, points = objective(WAVE, rows(200), "ab", "cuda"), np.ones((2, 5))
    fit.slopes(points, (0, 1))
    card.forget()
    fit.slopes(points, (0, 1))
    counts = card.counts
    assert [counts[name] for name in ("launches", "uploads", "downloads", "modules")] == [1, 1, 1, 0]
    assert (counts["upload_bytes"], counts["download_bytes"]) == (points.nbytes, 3 * 5 * 8)
    assert counts["synchronisations"] <= 2


@pytest.mark.parametrize("tall", [False, True])
def test_columns_larger_than_the_card_are_streamed_to_the_same_bits(card, monkeypatch, tall):
    x, y = columns = np.random.default_rng(0).random((2, 300_001))
    sums, slopes = program((parameter(0) * column(0) * column(1),), (), (0,), tall), np.array([[1.0, 2, 3]])

    def summed():
        monkeypatch.setattr("lossmap_kernels.backends._probed", {})
        backend = get_backend("cuda")
        card.forget()
        with backend.session():
            kernel = backend.bind(sums, backend.hold([x, y]), np.zeros(1))
            return backend.to_host(kernel(NO_POINTS, slopes)).ravel()

    held = summed()
    assert len(card.launches_of("sums")) == 1
    card.memory = 4 << 20
    assert columns.nbytes > card.memory
    assert np.array_equal(summed(), held)
    assert columns.nbytes <= card.counts["upload_bytes"] < 1.01 * columns.nbytes
    np.testing.assert_allclose(held, slopes[0] * (x @ y), rtol=1e-13)
