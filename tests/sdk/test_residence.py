"""What stays on the GPU within a request and between two, counted on the emulator."""

import gc

import numpy as np
import pytest

import lossmap
from lossmap.settings import Settings
from lossmap.tables import as_table, open_table, save_table
from lossmap_kernels.arrays import declare_lasting, lasting_name
from lossmap_kernels.backends import get_backend
from tests import references

on_a_card = [pytest.mark.gpu, pytest.mark.quick]
WAVE, GRID = "sin(a*x + b)", {"a": np.linspace(1, 2, 3), "b": np.linspace(1, 2, 4)}
NETWORK = {"kind": "network", "layers": [{"units": 1, "activation": "sigmoid"}], "directions": "random"}
PLANE = {"alpha": (-1, 1, 4), "beta": (-1, 1, 3)}


def columns(rows, *width, seed=0):
    random = np.random.default_rng(seed)
    return {"x": random.random((rows, *width)), "y": random.random(rows)}


def stored(data, folder):
    """Each call opens it anew, as each request to a server does."""
    save_table(as_table(data, Settings()), folder)
    return lambda: open_table(folder)


def wave(data, backend="cuda", **fields):
    fields = {"grid": GRID, "method": "direct", "descent": [], **fields}
    return lossmap.compute(data, WAVE, backend=backend, **fields)


def uploaded(card, work):
    card.forget()
    return work(), card.counts["upload_bytes"]


def test_only_what_was_declared_lasting_has_a_name_and_each_view_its_own():
    whole, other = np.arange(12.0), np.arange(12.0)
    other.flags.writeable = False
    declare_lasting(whole, "table")
    views = whole, whole[:6], whole[6:], whole[::2], whole.reshape(3, 4), whole.view(np.int64)
    assert len({*map(lasting_name, views)} - {None}) == len(views)
    assert lasting_name(whole[6:][:]) == lasting_name(whole[6:])
    assert lasting_name(other) is lasting_name(whole.copy()) is lasting_name(whole[[0, 1]]) is None


class TestOnACard:
    pytestmark = on_a_card

    @pytest.mark.parametrize("train", [{}, {"batch_size": 500}])
    def test_a_networks_rows_are_sent_once_for_all_its_epochs_and_cells(self, card, monkeypatch, train):
        monkeypatch.setattr("lossmap_kernels.models.dense.objective._HELD_BYTES", 0)
        data, model = columns(1000, 100), NETWORK | {"train": {"epochs": 4, "learning_rate": 0.01, **train}}
        get_backend("cuda")

        def compute(backend):
            return lossmap.compute(data, model, grid=PLANE, split={}, backend=backend)

        land, size = uploaded(card, lambda: compute("cuda"))
        assert data["x"].nbytes < size < 1.4 * data["x"].nbytes
        np.testing.assert_allclose(land.test_loss, compute("numpy").test_loss, rtol=1e-9)

    def test_a_network_whose_rows_do_not_fit_takes_them_a_block_at_a_time(self, card):
        card.memory, data = 4 << 20, columns(3000, 100)
        model = NETWORK | {"train": {"epochs": 1, "learning_rate": 0.01}}
        found, expected = (lossmap.compute(data, model, grid=PLANE, backend=on) for on in ("cuda", "numpy"))
        assert data["x"].nbytes > card.memory / 2
        np.testing.assert_allclose(found.loss, expected.loss, rtol=1e-9)

    @pytest.mark.parametrize(("split", "share"), [(None, 0.02), ({"test_size": 0.5}, 0.52)])
    def test_a_stored_tables_columns_are_sent_for_its_first_request_only(self, card, tmp_path, split, share):
        """A split's row numbers are as large as one of the two columns."""
        table = stored(data := columns(20_000), tmp_path)
        first, size = uploaded(card, lambda: wave(table(), split=split))
        second, again = uploaded(card, lambda: wave(table(), split=split))
        assert size > 16 * 20_000 > again / share
        assert np.array_equal(first.loss, second.loss)
        np.testing.assert_allclose(second.loss, wave(data, "numpy", split=split).loss, rtol=1e-13)

    @pytest.mark.parametrize("width", [(40,), ()])
    def test_so_are_those_that_a_network_reads(self, card, tmp_path, width):
        data = columns(2000, *width) | {f"z{k}": columns(2000, seed=k + 1)["x"] for k in range(9)}
        table, model = stored(data, tmp_path), NETWORK | {"train": {"epochs": 1, "learning_rate": 0.01}}
        sizes = [
            uploaded(card, lambda: lossmap.compute(table(), model, grid=PLANE, backend="cuda"))[1]
            for _ in "12"
        ]
        assert sizes[0] > 10 * data["y"].nbytes and sizes[1] < 1.5 * data["y"].nbytes

    def test_nothing_stale_is_served_for_a_changed_array_or_a_table_saved_again(self, card, tmp_path):
        data = columns(3000)
        data["x"].flags.writeable = False  # Which its owner can undo.
        for source in (lambda: data, lambda: stored(data, tmp_path)()):
            for _ in range(2):
                np.testing.assert_allclose(wave(source()).loss, references.mse(WAVE, data, GRID), rtol=1e-13)
                data["x"].flags.writeable = True
                data["x"][1234] += 1
                data["x"].flags.writeable = False

    def test_a_request_leaves_none_of_its_rows_behind(self, card):
        import cupy

        data, pool = columns(4000), cupy.get_default_memory_pool()
        get_backend("cuda")
        gc.disable()
        try:
            before = pool.used_bytes()
            wave(data, descent=[{"steps": 2}], basins={"steps": 2})
            assert pool.used_bytes() - before < data["x"].nbytes
        finally:
            gc.enable()

    def test_kept_columns_are_bounded_and_give_way_to_any_work(self, card, tmp_path):
        import cupy

        pool = cupy.get_default_memory_pool()
        before = pool.used_bytes()
        card.memory = before + (4 << 20)
        backend = get_backend("cuda")
        for number in range(8):
            backend.hold([stored(columns(40_000), tmp_path / str(number))().column("x").values])
        assert 500_000 < pool.used_bytes() - before <= card.memory / 4 + 10_000
        with backend.session():
            assert backend.xp.empty(card.memory - before - 100_000, np.uint8).size
