"""A PyTorch module's outputs at a cell, also from a saved landscape."""

import numpy as np
import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


from tests.modules import (  # noqa: E402
    GRID,
    moved,
    transformer,
)


def test_predictions_before_and_after_saving(tmp_path):
    module, data, _ = transformer()
    land = lossmap.compute(data, module, grid=GRID, dtype="float64")
    land.save(tmp_path / "land.npz")
    expected = moved(module, land, 0.5, -2)(data["tokens"])["logits"].detach()
    for each in (land, lossmap.load(tmp_path / "land.npz")):
        for rows in (21, 1):
            found = each.predict({"tokens": data["tokens"][:rows]}, {"alpha": 0.5, "beta": -2})
            np.testing.assert_allclose(found, expected[:rows], 1e-9)
    with pytest.raises(lossmap.InputError, match="came as JSON"):
        lossmap.Landscape.model_validate_json(land.to_json()).predict(data)
