"""A PyTorch module's spectrum and sharpest directions, against its full Hessian."""

import numpy as np
import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn = torch.nn

from tests.modules import CASES, CENTRE, GRID, assert_cells, assert_spectrum, full_hessian, hessian_of  # noqa: E402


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


def test_a_graphs_convolutions_of_every_shape(exporting):
    """A strided 1 × 1 filter over few channels is one that oneDNN mishandles in the fastest layout."""
    torch.manual_seed(0)
    module = nn.Sequential(
        *[nn.Conv2d(2, 4, 3, 2, 2, groups=2), nn.Tanh(), nn.Conv2d(4, 3, 1, 2, "valid")],
        *[nn.ConvTranspose2d(3, 4, 1, 2, output_padding=1), nn.Conv2d(4, 2, (3, 1), padding="same")],
        *[
            nn.Conv2d(2, 2, (2, 1), dilation=2, bias=False),
            nn.Flatten(2),
            nn.Conv1d(2, 1, 1, 2),
            nn.Flatten(),
        ],
    )
    data, curvature = (torch.randn(32, 2, 14, 14), torch.randn(32, 24)), {"trace": True, "probes": 150}
    land = lossmap.compute(data, module, curvature=curvature, grid=CENTRE)
    assert land.run.method == "graph"
    assert_spectrum(land.network.curvature, full_hessian(module, data, nn.MSELoss()), "float32")


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_a_hard_sigmoid(method, exporting):
    class Clamped(nn.Module):
        def forward(self, x):
            return nn.functional.relu6(x + 3) / 6

    torch.manual_seed(0)
    first, last, data = nn.Linear(3, 3), nn.Linear(3, 2), (5 * torch.randn(9, 3), torch.randn(9, 2))
    module = nn.Sequential(first, nn.Hardsigmoid(inplace=True), last)
    land = lossmap.compute(data, module, curvature={"trace": True}, grid=CENTRE, method=method)
    assert land.run.method == {"auto": "graph", "direct": "module"}[method]
    expected = full_hessian(nn.Sequential(first, Clamped(), last), data, nn.MSELoss())
    assert_spectrum(land.network.curvature, expected, "float32")
