"""Running a grid's tiles, on every back end."""

import threading

import numpy as np
import pytest

from lossmap_kernels.errors import CancelledError
from lossmap_kernels.surfaces.surface import Surface
from lossmap_kernels.threads import cancellable
from lossmap_kernels.tiles import Tiling
from tests.kernels.graphs import rows, surface, sweep


def test_ties_go_to_the_first_cell_in_c_order(backend):
    of = surface("a*a*x + b*b", rows(5) | {"y": np.zeros(5)}, {"a": [2, 1, -1], "b": [3, -1, 1]}, backend)
    assert sweep(of, Tiling((3, 3), (1, 2)))[0]["best"]["loss"]["index"] == [1, 1]


@pytest.mark.quick
def test_a_tile_that_runs_out_of_memory_is_done_in_halves(backend):
    class Cramped(Surface):
        def evaluate(self, tile):
            if (tile[0].stop - tile[0].start) * (tile[1].stop - tile[1].start) > 6:
                raise MemoryError
            return super().evaluate(tile)

    of = surface("sin(a*x + b)", rows(20), {"a": np.linspace(0, 1, 5), "b": np.linspace(0, 1, 7)}, backend)
    (summary, arrays), (expected, whole) = (
        sweep(Cramped(of.grid, of.parts, of.dtype, of.methods)),
        sweep(of),
    )
    assert summary == expected
    assert np.array_equal(arrays["loss"], whole["loss"])


def test_a_cancelled_sweep_stops(backend):
    stop = threading.Event()
    stop.set()
    with cancellable(stop), pytest.raises(CancelledError):
        sweep(surface("sin(a*x)", rows(5), {"a": [1, 2]}, backend))
