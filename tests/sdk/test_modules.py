"""Landscapes of any PyTorch module, against plain PyTorch."""

import copy

import numpy as np
import pytest

import lossmap
from lossmap.engine.network import pytorch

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
    doubled,
    full_hessian,
    moved,
    own_loss,
    plain_loop,
    residual,
    transformer,
)


@pytest.fixture
def exporting(monkeypatch):
    """Even the least work is worth a graph."""
    monkeypatch.setattr(pytorch, "_WORTH_EXPORTING", 0)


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


def dense(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), (torch.randn(9, 3), torch.randn(9, 3))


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


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_a_label_for_each_token(dtype, exporting):
    torch.manual_seed(0)
    module, tokens = nn.Sequential(nn.Embedding(300, 4), nn.Linear(4, 300)), torch.randint(300, (9, 5))
    data = tokens, tokens.roll(1).masked_fill(tokens < 100, -100)

    def criterion(logits, labels):
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())

    for loss, method in ((criterion, "auto"), ("cross_entropy", "direct")):
        land = lossmap.compute(data, module, loss=loss, grid={"alpha": [0, 30]}, dtype=dtype, method=method)
        assert land.run.method == ("graph" if method == "auto" else "module")
        assert_cells(land, module, data, criterion)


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


def test_every_form_of_data_is_read_once():
    module, (images, labels), _ = residual()
    reads = []

    class Counted(torch.utils.data.Dataset):
        def __len__(self):
            return len(labels)

        def __getitem__(self, row):
            reads.append(row)
            return images[row], int(labels[row])

    forms = [
        Counted(),
        DataLoader(Counted(), 4, shuffle=True),
        (images.numpy(), labels.tolist()),
        [(images[:5], labels[:5]), (images[5:], labels[5:])],
        ({"images": images[k : k + 7], "y": labels[k : k + 7]} for k in range(0, 21, 7)),
        {"pictures": images, "y": np.array(list("abcd"))[labels]},
    ]
    for form in forms:
        land = lossmap.compute(form, module, grid=GRID)
        assert_cells(land, module, (images, labels), F.cross_entropy)
    assert sorted(reads) == sorted([*range(21)] * 2)
    right = plain_loop(land, module, lambda each: (each(images.double()).argmax(1) == labels).double().mean())
    np.testing.assert_allclose(land.accuracy, right, 1e-6)


def test_several_inputs_keep_their_types():
    class Both(nn.Embedding):
        def forward(self, tokens, pixels, mask):
            assert (tokens.dtype, pixels.dtype, mask.dtype) == (torch.int32, torch.uint8, torch.bool)
            return super().forward(tokens) * pixels.mean((1, 2), dtype=self.weight.dtype)[:, None] * mask

    inputs = torch.randint(5, (9,)).int(), torch.randint(9, (9, 2, 2)).byte(), torch.rand(9, 2) > 0.3
    module, target = Both(5, 2), torch.randn(9, 2)
    for data in ((*inputs, target), (inputs, target)):
        assert_cells(lossmap.compute(data, module, grid=GRID), module, (*inputs, target), F.mse_loss)


@pytest.mark.parametrize(
    "criterion",
    [
        nn.CrossEntropyLoss(
            torch.tensor([1, 5, 0.2, 2], dtype=torch.float64), ignore_index=2, label_smoothing=0.1
        ),
        lambda output, target: F.nll_loss(output.log_softmax(1), target, ignore_index=0),
        nn.MultiMarginLoss(),
    ],
)
def test_a_loss_is_that_of_all_the_rows_whatever_the_batches(criterion, monkeypatch):
    monkeypatch.setattr("lossmap_kernels.models.pytorch.trial.MOST_ROWS", 2)
    module, data, _ = residual()
    assert_cells(
        lossmap.compute(data, module, loss=criterion, grid=GRID, dtype="float64"), module, data, criterion
    )


@pytest.mark.parametrize(
    ("ending", "loss", "rows_loss"),
    [
        (nn.Softmax(1), "cross_entropy", lambda p, y: F.nll_loss(p.log(), y, reduction="none")),
        (nn.Identity(), "cross_entropy", lambda z, y: F.cross_entropy(z, y, reduction="none")),
        (nn.Sigmoid(), "log_loss", lambda p, y: F.binary_cross_entropy(p, y, reduction="none").mean(1)),
        (
            nn.Identity(),
            "log_loss",
            lambda z, y: F.binary_cross_entropy(z.sigmoid(), y, reduction="none").mean(1),
        ),
        (nn.Identity(), "half_mse", lambda z, y: (z - y).square().mean(1) / 2),
    ],
)
def test_named_losses_with_weights(ending, loss, rows_loss):
    module, (images, labels), _ = residual()
    module, weights = nn.Sequential(module, ending), torch.rand(21, dtype=torch.float64)
    target = labels if loss == "cross_entropy" else F.one_hot(labels).double()
    data = {"images": images, "y": target, "w": weights}
    land = lossmap.compute(data, module, loss=loss, weights="w", grid=GRID, dtype="float64")
    assert_cells(land, module, (images, target), lambda *pair: rows_loss(*pair) @ weights / weights.sum())


def test_rows_that_depend_on_each_other_keep_the_loaders_batches():
    module, data, criterion = residual()
    module.norm = nn.BatchNorm2d(3, track_running_stats=False)
    loader = DataLoader(TensorDataset(*data), 7)
    land = lossmap.compute(loader, module, grid=GRID)
    assert "depends_on_batches" in [note.code for note in land.notes]
    expected = plain_loop(
        land, module, lambda each: sum(own_loss(each, batch, criterion) for batch in loader) / 3
    )
    np.testing.assert_allclose(land.loss, expected, 1e-4)


def test_a_mean_that_skips_a_rare_row_is_taken_over_all_the_rows():
    def masked(output, target):
        counts = target[:, 0] < 10
        return ((output - target).square().sum(1) * counts).sum() / counts.sum()

    module, data = dense()[0], (torch.randn(40, 3), torch.randn(40, 3))
    data[1][3] = 99
    land = lossmap.compute(data, module, loss=masked, grid=GRID)
    assert "depends_on_batches" in [note.code for note in land.notes]
    assert_cells(land, module, data, masked)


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
    top = np.linalg.eigvalsh(full_hessian(module, data, criterion))[-1]
    assert land.network.curvature.eigenvalues[0] == pytest.approx(top, 1e-8)


def test_a_random_module_draws_the_same_at_every_cell():
    module, data, _ = residual()
    module.drop.forward = F.dropout
    land = lossmap.compute(data, module, grid={"alpha": [0, 1, 0]})
    assert "random_module" in [note.code for note in land.notes]
    assert land.loss[0] == land.loss[2] == pytest.approx(land.network.centre.loss)


def test_a_split_or_a_separate_test_set():
    from sklearn.model_selection import train_test_split

    module, data, criterion = residual()
    train, test = (tuple(part[rows] for part in data) for rows in train_test_split(range(21), random_state=0))
    for land in (
        lossmap.compute(data, module, grid=GRID, split={}),
        lossmap.compute(train, module, grid=GRID, test_data=DataLoader(TensorDataset(*test), 4)),
    ):
        assert (land.run.rows, land.run.test_rows) == (15, 6)
        assert_cells(land, module, train, criterion)
        assert_cells(land.model_copy(update={"loss": land.test_loss}), module, test, criterion)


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


IMAGES, LABELS = torch.zeros(8, 2, 6, 6), torch.arange(8) % 4


@pytest.mark.parametrize(
    ("data", "fields", "message"),
    [
        (
            (IMAGES[:, :1], LABELS),
            {},
            r"fails when called with a tensor of float32 \(3, 1, 6, 6\): .* channels",
        ),
        ((IMAGES, LABELS + 1), {}, "holds 4 in row 4, but .* classes 0 to 3"),
        ((IMAGES, LABELS[:5]), {}, "differ in length"),
        ((IMAGES / 0, LABELS), {}, "missing|no rows are left"),
        ((IMAGES, LABELS), {"loss": "mse"}, r"the shape \(4,\) and its target \(\)"),
        ((IMAGES, LABELS), {"loss": "mae"}, "a torch.nn loss or a function"),
        ((IMAGES, LABELS), {"loss": nn.CrossEntropyLoss}, "is a class"),
        ((IMAGES, LABELS), {"loss": nn.CrossEntropyLoss(reduction="sum")}, "reduction='sum'"),
        (
            (IMAGES, LABELS),
            {"loss": lambda z, y: F.cross_entropy(z, y, reduction="sum")},
            "the sum over a batch",
        ),
        ((IMAGES, LABELS), {"loss": lambda z, y: z}, r"gives the shape \(2, 4\)"),
        ((IMAGES, LABELS), {"directions": {"parameters": ["stem"]}}, "'stem' matches no tensor"),
        ((IMAGES, LABELS), {"batch_norm": "interpolated"}, "no checkpoints to interpolate"),
        ((IMAGES, LABELS), {"dtype": "float16"}, "dtype: 'float16'"),
        ((IMAGES, LABELS), {"test_data": (IMAGES[..., :3], LABELS)}, "test_data: column 'x' differs"),
        ((IMAGES, LABELS), {"test_data": (IMAGES, LABELS), "split": {}}, "Give one of them"),
        ((IMAGES,), {}, "no `.loss` of its own"),
        ([(IMAGES, LABELS), (IMAGES[..., :3], LABELS)], {}, r"\(2, 6, 3\) in batch 2"),
        (iter([]), {}, "no batches"),
        (None, {}, "Give the data itself"),
    ],
)
def test_refusals(data, fields, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(data, residual()[0], grid=CENTRE, **fields)


def test_only_dense_chains_are_trained():
    module, data, _ = residual()
    with pytest.raises(lossmap.InputError, match="Train this module yourself"):
        lossmap.compute(data, lossmap.from_torch(module, train={}))
