"""The cells of any PyTorch module, run as itself or as a graph, against plain PyTorch."""

import copy

import numpy as np
import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from torch.utils.data import DataLoader, TensorDataset  # noqa: E402

from tests.modules import (  # noqa: E402
    CASES,
    CENTRE,
    GRID,
    TOLERANCES,
    assert_cells,
    dense,
    doubled,
    hessian_of,
    own_loss,
    residual,
)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", CASES)
def test_every_cell_matches_a_plain_loop(case, dtype):
    module, data, criterion = CASES[case]()
    land = lossmap.compute(data, module, loss=criterion, grid=GRID, dtype=dtype)
    assert (land.run.method, land.run.dtype) == ("module", dtype)
    assert {note.code for note in land.notes} <= {"minimum_on_edge"}
    assert land.network.size == sum(tensor.numel() for tensor in module.parameters())
    assert land.network.centre.loss == pytest.approx(own_loss(doubled(module), data, criterion).item(), 1e-5)
    assert_cells(land, module, data, criterion)


def test_the_module_and_pytorch_come_back_untouched(exporting):
    module, data, _ = residual()
    module.norm.eval()
    module.head.requires_grad_(False)
    before, random, tensors = copy.deepcopy(module), torch.get_rng_state(), list(module.parameters())
    with torch.inference_mode(), torch.autocast("cpu"):
        land = lossmap.compute(
            data, module, grid=GRID, batch_norm="recomputed", curvature={"top": 1, "lowest": False}
        )
    with pytest.raises(lossmap.InputError, match="ZeroDivisionError"):
        lossmap.compute(data, module, loss=lambda output, target: 1 / 0, dtype="float64")
    assert torch.equal(random, torch.get_rng_state()) and torch.backends.mha.get_fastpath_enabled()
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert [layer.training for layer in module.modules()] == [layer.training for layer in before.modules()]
    assert all(a is b and a.grad is None for a, b in zip(tensors, module.parameters(), strict=True))
    assert module.conv.weight.requires_grad and not module.head.weight.requires_grad
    assert land.run.method == "graph"
    by_module = lossmap.compute(data, module, grid=GRID, batch_norm="recomputed", method="direct")
    assert by_module.run.method == "module"
    np.testing.assert_allclose(land.loss, by_module.loss, 1e-5)


def hooked(module):
    module[0].register_forward_hook(lambda layer, inputs, output: output.clamp(max=0.5))


def hooked_on_rare_rows(module):
    module[2].register_forward_pre_hook(lambda layer, inputs: inputs[0] * (inputs[0].abs() != 0.123))


def used_twice(module):
    module[2] = module[0]


def tied(module):
    module[2].weight = module[0].weight


def normed(module):
    nn.utils.parametrizations.weight_norm(module[0])


def with_another_forward(module):
    module[1].forward = torch.sin


@pytest.mark.parametrize(
    "change", [hooked, hooked_on_rare_rows, used_twice, tied, normed, with_another_forward]
)
@pytest.mark.parametrize("convert", [lossmap.from_torch, lambda module: module], ids=["converted", "bare"])
def test_what_only_looks_like_a_dense_chain(change, convert):
    module, data = dense()
    change(module)
    table = {"x": data[0].numpy(), "y": data[1].numpy()}
    land = lossmap.compute(table, convert(module), grid=GRID, dtype="float64")
    assert land.run.method == "module"
    assert list(land.network.directions[0]) == [name for name, _ in module.named_parameters()]
    assert_cells(land, module, data, F.mse_loss)


def test_a_dense_chain_keeps_its_path_and_its_own_names():
    (first, data), (second, _) = dense(), dense(1)
    first, second = (nn.Sequential(nn.Flatten(), each) for each in (first, second))
    land = lossmap.compute(DataLoader(TensorDataset(*data), 4), first, loss=nn.MSELoss(), grid=GRID)
    assert (land.run.method, land.run.dtype) == ("network", "float32")
    assert list(land.network.weights) == list(first.state_dict())
    assert_cells(land, first, data, F.mse_loss)

    table, model = {"x": data[0], "y": data[1]}, lossmap.from_torch(first, project=[second.state_dict()])
    land = lossmap.compute(table, model, grid=CENTRE)
    assert land.network.points[0].loss == pytest.approx(
        own_loss(doubled(second), data, F.mse_loss).item(), 1e-9
    )
    land = lossmap.compute(table, model, loss=F.l1_loss, grid=GRID)
    assert_cells(land, first, data, F.l1_loss)
    land = lossmap.compute(table, model, directions={"parameters": "1.2.*"}, grid=GRID)
    assert [name for name, way in land.network.directions[0].items() if way.any()] == ["1.2.weight"]
    assert_cells(land, first, data, F.mse_loss)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_is_in_evaluation_mode_too():
    plain, data = dense()
    plain.append(nn.Dropout())
    module = torch.jit.script(copy.deepcopy(plain))
    assert_cells(lossmap.compute(data, module, grid=GRID), plain, data, F.mse_loss)
    assert all(layer.training for layer in module.modules())
    with pytest.raises(lossmap.InputError, match="TorchScript hides how 'running_var' is used"):
        lossmap.compute(data, torch.jit.script(nn.BatchNorm1d(3)))


def test_control_flow_that_has_no_graph(exporting):
    class Branching(nn.Linear):
        def forward(self, x):
            return super().forward(x) * (2 if self.weight.sum() > 0 else -1)

    module, data = Branching(3, 3), dense()[1]
    land = lossmap.compute(data, module, grid={"alpha": (-9, 9, 5)})
    assert land.run.method == "module"
    assert_cells(land, module, data, F.mse_loss)


@pytest.mark.parametrize("seed", range(4))
def test_seeded_stacks_of_layers_as_graphs(seed, exporting):
    """Whatever is folded, laid out anew, done in place or computed once."""

    class Gelu(nn.Module):
        def forward(self, x):
            return 0.5 * x * (1.0 + torch.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * torch.pow(x, 3.0))))

    class Skip(nn.Sequential):
        def forward(self, x):
            inner = super().forward(x)
            return (inner + x).relu() + inner.relu()

    class Flat(nn.Module):
        def forward(self, x):
            return x.view(len(x) if seed == 1 else x.shape[0], -1)

    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    layers = [
        nn.ReLU(),
        Gelu(),
        nn.GELU("tanh"),
        nn.GroupNorm(1, 2),
        nn.ConvTranspose2d(2, 2, 1),
        Skip(nn.Conv2d(2, 2, 1)),
    ]
    layers += [Skip(nn.Conv2d(2, 2, 3, padding=1, bias=seed % 2), nn.BatchNorm2d(2, affine=seed < 2))]
    module = nn.Sequential(*(layers[k] for k in random.permutation(len(layers))), Flat(), nn.Linear(72, 4))
    data = residual(rows=int(random.integers(5, 40)))[1]
    module(data[0])
    moving = [name for name, tensor in module.named_parameters() if tensor.ndim > 1][seed:]
    dtype = ["float32", "float64"][seed // 2]
    land = lossmap.compute(data, module, grid=GRID, directions={"parameters": moving}, dtype=dtype)
    assert land.run.method == "graph"
    assert_cells(land, module, data, F.cross_entropy)


def test_each_filter_has_its_own_norm():
    class Conv1D(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.gain = nn.Parameter(torch.randn(4, 3)), nn.Parameter(torch.tensor(2.0))

        def forward(self, x):
            return self.gain * x @ self.weight

    layers = [nn.Conv2d(2, 4, 3), nn.ConvTranspose2d(4, 6, 2, groups=2), nn.ConvTranspose2d(6, 4, 2)]
    module = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), Conv1D())
    land = lossmap.compute((residual()[1][0], torch.randn(21, 3)), module, grid=GRID)
    filters = {
        "0.weight": list,
        "1.weight": lambda w: [w[2 * group : 2 * group + 2, k] for group in range(2) for k in range(3)],
        "2.weight": lambda w: [w[:, k] for k in range(4)],
        "5.weight": lambda w: list(w.T),
    }
    for direction in land.network.directions:
        for name, tensor in module.state_dict().items():
            if name in filters:
                norms = [
                    [np.linalg.norm(each) for each in filters[name](w)]
                    for w in (direction[name], tensor.numpy())
                ]
                np.testing.assert_allclose(*norms, 1e-6)
            else:
                assert not direction[name].any()


def test_batches_side_by_side_give_the_same_and_leave_the_threads_alone(exporting, monkeypatch):
    monkeypatch.setattr("lossmap_kernels.models.pytorch.trial.MOST_ROWS", 4)
    (module, data, criterion), threads = residual(), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        land = lossmap.compute(
            data, module, grid=GRID, curvature={"top": 1, "lowest": False}, dtype="float64"
        )
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert_cells(land, module, data, criterion)
    top = np.linalg.eigvalsh(hessian_of("residual"))[-1]
    assert land.network.curvature.eigenvalues[0] == pytest.approx(top, 1e-8)


def test_a_random_module_draws_the_same_at_every_cell():
    module, data, _ = residual()
    module.drop.forward = F.dropout
    land = lossmap.compute(data, module, grid={"alpha": [0, 1, 0]})
    assert "random_module" in [note.code for note in land.notes]
    assert land.loss[0] == land.loss[2] == pytest.approx(land.network.centre.loss)
