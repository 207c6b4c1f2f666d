"""A PyTorch module's losses are those of all the rows together, whatever the batches."""

import numpy as np
import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from torch.utils.data import DataLoader, TensorDataset  # noqa: E402

from tests.modules import (  # noqa: E402
    GRID,
    TOLERANCES,
    assert_cells,
    dense,
    own_loss,
    plain_loop,
    residual,
)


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
