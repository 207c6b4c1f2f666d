"""Small random PyTorch networks with their data, and their landscapes by plain PyTorch."""

import copy
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

GRID = {"alpha": [-0.4, 0, 0.7], "beta": [-0.5, 0.3]}
CENTRE = {"alpha": [0]}
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}


class Residual(nn.Module):
    def __init__(self, width=3):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(2, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(inplace=True)
        )
        self.conv, self.norm = nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)
        self.drop, self.head = nn.Dropout(), nn.Linear(4 * width, 4)

    def forward(self, images):
        x = self.stem(images)
        y = self.norm(self.conv(x))
        y += x
        return self.head(self.drop(F.adaptive_avg_pool2d(F.relu(y), 2).flatten(1)))


class Transformer(nn.Module):
    """It takes keywords, and gives its own loss over the labels that are no padding."""

    def __init__(self):
        super().__init__()
        self.embedding, self.places = nn.Embedding(7, 4), nn.Parameter(torch.randn(5, 4))
        self.block = nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", batch_first=True)
        self.head = nn.Linear(4, 7, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(5))

    def forward(self, tokens, labels=None):
        logits = self.head(self.block(self.embedding(tokens) + self.places, self.mask))
        loss = None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return {"loss": loss, "logits": logits}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(2, 3, batch_first=True), nn.Linear(3, 1)

    def forward(self, steps):
        return self.head(self.lstm(steps)[0][:, -1])


def residual(seed=0, rows=21):
    torch.manual_seed(seed)
    module = Residual()
    for norm in (module.stem[1], module.norm):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            nn.init.uniform_(tensor, 0.2, 1.5)
    torch.manual_seed(100)
    return module, (torch.randn(rows, 2, 6, 6), torch.randint(4, (rows,))), nn.CrossEntropyLoss()


def transformer(seed=0, rows=21):
    torch.manual_seed(100)
    tokens = torch.randint(7, (rows, 5))
    labels = tokens.roll(-1, 1).masked_fill(torch.arange(5) > torch.randint(5, (rows, 1)), -100)
    torch.manual_seed(seed)
    return Transformer(), {"tokens": tokens, "labels": labels}, None


def recurrent(seed=0, rows=21):
    torch.manual_seed(100)
    data = torch.randn(rows, 4, 2), torch.randn(rows, 1)
    torch.manual_seed(seed)
    return Recurrent(), data, lambda output, target: F.smooth_l1_loss(output, target) + output.square().mean()


def dense(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), (torch.randn(9, 3), torch.randn(9, 3))


CASES = {"residual": residual, "transformer": transformer, "recurrent": recurrent}


def doubled(module):
    return copy.deepcopy(module).double().eval()


def own_loss(call, data, criterion):
    """In float64, with all the rows in one batch."""
    if isinstance(data, dict):
        return call(**data)["loss"]
    *inputs, target = (part.double() if part.is_floating_point() else part for part in data)
    return criterion(call(*inputs), target)


def moved(module, land, *steps):
    """A copy of the module, in float64, at a place on the landscape's plane."""
    copied = doubled(module)
    state = copied.state_dict()
    for name, centre in land.network.weights.items():
        along = (
            step * way[name] for step, way in zip(steps, land.network.directions, strict=False) if name in way
        )
        state[name].copy_(torch.tensor(centre.astype(float) + sum(along)))
    return copied


def plain_loop(land, module, score):
    cells = np.empty(land.loss.shape)
    with torch.no_grad():
        for index in np.ndindex(cells.shape):
            cells[index] = score(
                moved(module, land, *(axis[k] for axis, k in zip(land.axes.values(), index, strict=True)))
            )
    return cells


def assert_cells(land, module, data, criterion):
    expected = plain_loop(land, module, lambda copied: own_loss(copied, data, criterion))
    np.testing.assert_allclose(land.loss, expected, TOLERANCES[land.run.dtype])


def full_hessian(module, data, criterion, chosen=lambda name: True):
    module = doubled(module)
    tensors = {name: tensor.detach() for name, tensor in module.named_parameters() if chosen(name)}

    def loss(flat):
        parts = flat.split([tensor.numel() for tensor in tensors.values()])
        state = {name: part.view_as(tensors[name]) for name, part in zip(tensors, parts, strict=True)}
        return own_loss(lambda *a, **k: torch.func.functional_call(module, state, a, k), data, criterion)

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return torch.autograd.functional.hessian(
            loss, nn.utils.parameters_to_vector(tensors.values())
        ).numpy()


@cache
def hessian_of(case):
    return full_hessian(*CASES[case]())


def assert_spectrum(found, hessian, dtype):
    """Of a request for the top five, and an exact trace."""
    values = np.linalg.eigvalsh(hessian)[::-1]
    np.testing.assert_allclose(found.eigenvalues, values[:5], 1e-4 if dtype == "float32" else 1e-8)
    np.testing.assert_allclose(found.lowest, values[-1], 1e-4 if dtype == "float32" else 1e-8)
    np.testing.assert_allclose(found.trace, values.sum(), TOLERANCES[dtype])
    assert (found.size, found.trace_stderr) == (len(values), 0)
