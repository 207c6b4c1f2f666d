"""Data that is larger than the GPU."""

import numpy as np
import pytest

import lossmap
from tests import references


@pytest.mark.gpu
@pytest.mark.quick
@pytest.mark.parametrize("asked", ["cuda", "auto"])
def test_data_that_is_larger_than_the_card_is_not_refused(card, asked):
    card.memory = 4 << 20
    x, y = np.random.default_rng(0).random((2, 300_000))
    assert x.nbytes + y.nbytes > card.memory
    data, grid = {"x": x, "y": y}, {"a": np.linspace(1, 2, 6), "b": np.linspace(1, 2, 8)}
    land = lossmap.compute(data, "sin(a*x + b)", grid=grid, method="direct", descent=[], backend=asked)
    assert asked == "auto" or card.counts["upload_bytes"] > x.nbytes + y.nbytes
    np.testing.assert_allclose(land.loss, references.mse("sin(a*x + b)", data, grid), rtol=1e-13)
