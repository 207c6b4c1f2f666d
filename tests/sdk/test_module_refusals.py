"""What a PyTorch module cannot be given, and the words for it."""

import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


from tests.modules import (  # noqa: E402
    CENTRE,
    residual,
)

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
