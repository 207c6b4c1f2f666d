"""A PyTorch module's spectrum and sharpest directions, against its full Hessian."""

from functools import cache

import numpy as np
import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn = torch.nn

from tests.modules import CASES, CENTRE, GRID, assert_cells, assert_spectrum, full_hessian  # noqa: E402


@cache
def hessian_of(case):
    return full_hessian(*CASES[case]())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", CASES)
def test_eigenvalues_and_the_trace(case, dtype):
    module, data, criterion = CASES[case]()
    curvature = {"top": 5, "trace": True, "probes": 300}
    land = lossmap.compute(data, module, loss=criterion, curvature=curvature, grid=CENTRE, dtype=dtype)
    assert_spectrum(land.network.curvature, hessian_of(case), dtype)
    assert not land.notes


def test_the_sharpest_directions_within_some_tensors():
    module, data, criterion = CASES["residual"]()
    directions = {"kind": "hessian", "parameters": ["conv.*", "head.*"]}
    land = lossmap.compute(data, module, directions=directions, grid=GRID, dtype="float64")
    values, vectors = np.linalg.eigh(
        full_hessian(module, data, criterion, lambda name: name[:4] in ("conv", "head"))
    )
    np.testing.assert_allclose(land.network.eigenvalues, values[:-3:-1], 1e-9)
    for direction, vector in zip(land.network.directions, vectors.T[:-3:-1], strict=True):
        found = np.concatenate(
            [direction[name].ravel() for name in ("conv.weight", "head.weight", "head.bias")]
        )
        assert abs(found @ vector) == pytest.approx(1, 1e-9)
    assert_cells(land, module, data, criterion)


def test_a_graphs_convolutions_of_every_shape(monkeypatch):
    monkeypatch.setattr("lossmap.engine.network.pytorch._WORTH_EXPORTING", 0)
    torch.manual_seed(0)
    layers = [nn.Conv2d(2, 4, 3, 2, 2, groups=2), nn.Tanh(), nn.Conv2d(4, 1, (2, 1), dilation=2, bias=False)]
    module, data = nn.Sequential(*layers, nn.Flatten()), (torch.randn(5, 2, 6, 6), torch.randn(5, 8))
    land = lossmap.compute(data, module, curvature={"trace": True}, grid=CENTRE)
    assert land.run.method == "graph"
    assert_spectrum(land.network.curvature, full_hessian(module, data, nn.MSELoss()), "float32")
