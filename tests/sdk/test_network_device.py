"""Networks on every back end, the GPU's among them, against the NumPy that PyTorch's answers vouch for."""

import numpy as np
import pytest

import lossmap


@pytest.mark.parametrize(
    ("loss", "layers", "train", "directions"),
    [
        ("cross_entropy", [(6, "gelu"), (5, "relu"), (2, "linear")], {"optimizer": "adam"}, "hessian"),
        ("log_loss", [(4, "tanh"), (1, "sigmoid")], {"batch_size": 16}, "pca"),
        pytest.param("mse", [(1, "sigmoid")], {}, "random", marks=pytest.mark.quick),
    ],
)
def test_each_back_end_agrees_with_numpy(backend, loss, layers, train, directions):
    generator = np.random.default_rng(0)
    data = {
        "x": generator.normal(size=(50, 3)),
        "y": generator.integers(2, size=50),
        "w": generator.random(50),
    }
    model = {
        "kind": "network",
        "layers": [{"units": units, "activation": name} for units, name in layers],
        "train": {**train, "epochs": 4},
        "directions": directions,
    }
    fields = {"loss": loss, "weights": "w", "split": {}, "grid": {"alpha": (-1, 1, 4), "beta": (-1, 1, 3)}}
    found, expected = (lossmap.compute(data, model, backend=name, **fields) for name in (backend, "numpy"))
    assert found.run.backend == backend
    for name, surface in expected.surfaces().items():
        np.testing.assert_allclose(found.surfaces()[name], surface, 1e-7)
    np.testing.assert_allclose(found.network.training.loss, expected.network.training.loss, 1e-9)
