"""A cell of ResNet-20 and of a small GPT-2 against PyTorch loops, and eigenvalues against PyHessian.

On its own: python -m benchmarks.network_modules [resnet] [gpt2] [eigenvalues]
"""

import copy
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_weights

import lossmap
from benchmarks.timing import Row, line, medians
from lossmap_kernels.threads import cores

POINTS, PEER_CELLS, REPEATS, BUDGET = 7, 3, 3, 40
"""lossmap is timed over a whole grid, its export included. A loop costs the same at every cell."""
GRID = {"alpha": (-0.2, 0.2, POINTS), "beta": (-0.2, 0.2, POINTS)}


class Normed(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs, momentum=1)
        self.folded: Any = None

    def fold(self) -> None:
        norm = self.norm
        parts = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        self.folded = list(fuse_conv_bn_weights(self.conv.weight, None, *parts))

    def forward(self, x: Any) -> Any:
        if self.folded:
            return F.conv2d(x, *self.folded, self.conv.stride, self.conv.padding)
        return self.norm(self.conv(x))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = Normed(inputs, outputs, 3, stride), Normed(outputs, outputs)
        self.shortcut = Normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Any) -> Any:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def resnet20(rows: int) -> tuple[Any, tuple[Any, Any]]:
    torch.manual_seed(0)
    widths = [16] * 4 + [32] * 3 + [64] * 3
    blocks = map(Block, widths, widths[1:])
    module = nn.Sequential(
        Normed(3, 16), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    )
    images = torch.randn(rows, 3, 32, 32)
    with torch.no_grad():
        module(images[:128])  # For BatchNorm's statistics.
    return module.eval(), (images, torch.randint(10, (rows,)))


def gpt2(rows: int) -> tuple[Any, dict[str, Any]]:
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    sizes = {"n_layer": 4, "n_embd": 128, "n_head": 4, "vocab_size": 8192, "n_positions": 64}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False)
    tokens = torch.randint(config.vocab_size, (rows, config.n_positions))
    return GPT2LMHeadModel(config).eval(), {"input_ids": tokens, "labels": tokens}


def loop(land: lossmap.Landscape, module: Any, loss: Callable[[], float]) -> list[float]:
    """The first cells, without autograd, the weights overwritten in place."""
    assert land.network and land.network.weights and land.network.directions
    found, alpha = [], land.axes["alpha"][0]
    with torch.no_grad():
        for beta in land.axes["beta"][:PEER_CELLS]:
            for name, weight in module.named_parameters():
                w, u, v = (
                    torch.from_numpy(each[name]) for each in (land.network.weights, *land.network.directions)
                )
                torch.add(w, u, alpha=alpha, out=weight).add_(v, alpha=beta)
            found.append(loss())
    return found


def mean_loss(batch_loss: Callable[..., Any], parts: Any, size: int) -> float:
    batches = zip(*(part.split(size) for part in parts), strict=True)
    return float(np.mean([float(batch_loss(*batch)) for batch in batches]))


def cell_rows(name: str, ours: Callable[[], Any], peers: dict[str, tuple[Any, Any, float]]) -> Iterator[Row]:
    """Each peer is its own copy of the module, the loss that it takes of that, and the target against it."""
    land = ours()
    loops = [partial(loop, land, module, loss) for module, loss, _ in peers.values()]
    for peer in loops:
        np.testing.assert_allclose(land.loss[0, :PEER_CELLS], peer(), 1e-4)
    own, *others = medians(ours, *loops, runs=REPEATS, budget=BUDGET)
    for (peer, (*_, target)), seconds in zip(peers.items(), others, strict=True):
        yield Row(
            f"{name}, a cell of {POINTS} × {POINTS}", own / POINTS**2, peer, seconds / PEER_CELLS, target
        )


def resnet_rows() -> Iterator[Row]:
    module, data = resnet20(1024)
    eager, tuned = copy.deepcopy(module), copy.deepcopy(module).to(memory_format=torch.channels_last)
    by_pixel = data[0].contiguous(memory_format=torch.channels_last), data[1]

    def eager_loss() -> float:
        return mean_loss(lambda x, y: F.cross_entropy(eager(x), y), data, 128)

    def tuned_loss() -> float:
        for layer in tuned.modules():
            if isinstance(layer, Normed):
                layer.fold()
        return mean_loss(lambda x, y: F.cross_entropy(tuned(x), y), by_pixel, 32)

    peers = {"eager loop": (eager, eager_loss, 2.5), "tuned loop": (tuned, tuned_loss, 1.0)}
    return cell_rows("ResNet-20, 1,024 images", partial(lossmap.compute, data, module, grid=GRID), peers)


def gpt2_rows() -> Iterator[Row]:
    module, data = gpt2(256)
    copied = copy.deepcopy(module)

    def batch_loss(tokens: Any) -> Any:
        return copied(input_ids=tokens, labels=tokens).loss

    tokens = [data["input_ids"]]
    peers = {
        "eager loop": (copied, partial(mean_loss, batch_loss, tokens, 128), 1.5),
        "torch.compile": (copied, partial(mean_loss, torch.compile(batch_loss), tokens, 8), 1.0),
    }
    return cell_rows(
        "GPT-2 of 1.9M weights, 256 × 64 tokens", partial(lossmap.compute, data, module, grid=GRID), peers
    )


def eigenvalue_rows() -> Iterator[Row]:
    """PyHessian stops once a step changes a value by 1e-3, and goes by size, whatever the sign."""
    from pyhessian import hessian

    module, data = resnet20(64)

    def ours(tolerance: float = 1e-3) -> Any:
        curvature = {"top": 5, "lowest": False, "tolerance": tolerance}
        return lossmap.compute(
            data, module, curvature=curvature, grid={"alpha": [0]}
        ).network.curvature.eigenvalues

    def peer() -> None:
        torch.manual_seed(0)
        with warnings.catch_warnings(action="ignore"):
            operator = hessian(copy.deepcopy(module), nn.CrossEntropyLoss(), data=data, cuda=False)
        theirs[:] = sorted(operator.eigenvalues(tol=1e-3, top_n=5)[0], reverse=True)

    exact, theirs = ours(1e-5), list[float]()
    np.testing.assert_allclose(ours(), exact, 1e-3)
    own, other = medians(ours, peer, runs=REPEATS, budget=BUDGET)
    error = f"PyHessian has {np.isclose(theirs, exact, 1e-3).sum()} of them to 1e-3"
    yield Row("ResNet-20, 64 images: five largest eigenvalues to 1e-3", own, "PyHessian", other, 3.0, error)


PARTS = {"resnet": resnet_rows, "gpt2": gpt2_rows, "eigenvalues": eigenvalue_rows}


def measure(parts: Any = PARTS) -> Iterator[Row]:
    torch.set_num_threads(cores())
    for part in parts:
        yield from PARTS[part]()


if __name__ == "__main__":
    for row in measure(sys.argv[1:] or PARTS):
        print(line(row), flush=True)
