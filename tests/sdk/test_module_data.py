"""The forms of data that a PyTorch module takes."""

import numpy as np
import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from torch.utils.data import DataLoader, TensorDataset  # noqa: E402

from tests.modules import (  # noqa: E402
    GRID,
    assert_cells,
    plain_loop,
    residual,
)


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
        [{"image": images, "label": labels}],
        {"pictures": images, "y": np.array(list("abcd"))[labels]},
    ]
    for form in forms:
        land = lossmap.compute(form, module, grid=GRID)
        assert_cells(land, module, (images, labels), F.cross_entropy)
    assert sorted(reads) == sorted([*range(21)] * 2)
    right = plain_loop(land, module, lambda each: (each(images.double()).argmax(1) == labels).double().mean())
    np.testing.assert_allclose(land.accuracy, right, 1e-6)


def test_a_loader_that_shuffles_and_augments_gives_every_call_the_same_rows():
    def noisy(rows):
        images, labels = torch.utils.data.default_collate(rows)
        return images + torch.randn_like(images), labels

    module, data, _ = residual()
    loader = DataLoader(TensorDataset(*data), 8, shuffle=True, drop_last=True, collate_fn=noisy)
    before, first = torch.get_rng_state(), lossmap.compute(loader, module, grid=GRID)
    assert torch.equal(before, torch.get_rng_state())
    torch.manual_seed(1)
    np.testing.assert_allclose(lossmap.compute(loader, module, grid=GRID).loss, first.loss, 1e-6)


def test_several_inputs_keep_their_types():
    class Both(nn.Embedding):
        def forward(self, tokens, pixels, mask):
            assert (tokens.dtype, pixels.dtype, mask.dtype) == (torch.int32, torch.uint8, torch.bool)
            return super().forward(tokens) * pixels.mean((1, 2), dtype=self.weight.dtype)[:, None] * mask

    inputs = torch.randint(5, (9,)).int(), torch.randint(9, (9, 2, 2)).byte(), torch.rand(9, 2) > 0.3
    module, target = Both(5, 2), torch.randn(9, 2)
    for data in ((*inputs, target), (inputs, target)):
        assert_cells(lossmap.compute(data, module, grid=GRID), module, (*inputs, target), F.mse_loss)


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


def test_a_table_may_have_columns_that_the_module_does_not_name():
    class Two(nn.Bilinear):
        def forward(self, x, z):
            return super().forward(x, z)

    torch.manual_seed(0)
    module, (x, z, y) = Two(2, 2, 2), torch.randn(3, 9, 2)
    land = lossmap.compute({"id": np.arange(9), "z": z, "x": x, "y": y}, module, grid=GRID)
    assert_cells(land, module, (x, z, y), F.mse_loss)
