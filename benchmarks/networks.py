"""A network's loss over a 25 × 25 plane: lossmap against a PyTorch loop."""

import tracemalloc
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

import lossmap
from benchmarks import network_modules
from benchmarks.timing import Row, medians
from lossmap_kernels.threads import cores

ROWS, POINTS, REPEATS = 10_000, 25, 3
TARGETS = {(784, 128, 10): 10.0, (784, 256, 256, 10): 3.0}
MEMORY_BOUND = 300e6


class Workload:
    def __init__(self, widths: tuple[int, ...]) -> None:
        self.name = f"network {'-'.join(map(str, widths))}"
        generator = np.random.default_rng(0)
        self.data = {
            "pixels": generator.random((ROWS, widths[0]), dtype=np.float32),
            "y": generator.integers(widths[-1], size=ROWS),
        }
        torch.manual_seed(0)
        # In place, so that the loop allocates half as many activations.
        layers = [part for shape in pairwise(widths) for part in (nn.Linear(*shape), nn.ReLU(inplace=True))]
        self.module = nn.Sequential(*layers[:-1]).requires_grad_(False)
        self.model = lossmap.from_torch(self.module)

    def with_lossmap(self) -> lossmap.Landscape:
        """All of it: drawing the directions, and the accuracy too, which the loop does not compute."""
        grid = {"alpha": (-1, 1, POINTS), "beta": (-1, 1, POINTS)}
        return lossmap.compute(self.data, self.model, loss="cross_entropy", grid=grid, dtype="float32")

    def with_torch(self, land: lossmap.Landscape) -> Any:
        """One full-batch forward pass a cell, without autograd, the weights overwritten in place."""
        assert land.network and land.network.weights and land.network.directions
        centre, first, second = (
            [torch.tensor(tensor) for tensor in part.values()]
            for part in (land.network.weights, *land.network.directions)
        )
        pixels, labels = torch.from_numpy(self.data["pixels"]), torch.from_numpy(self.data["y"])
        loss = torch.empty(POINTS, POINTS)
        with torch.inference_mode():
            for i, alpha in enumerate(land.axes["alpha"].tolist()):
                for j, beta in enumerate(land.axes["beta"].tolist()):
                    for weight, w, u, v in zip(self.module.parameters(), centre, first, second, strict=True):
                        torch.add(w, u, alpha=alpha, out=weight).add_(v, alpha=beta)
                    loss[i, j] = nn.functional.cross_entropy(self.module(pixels), labels)
        return loss.numpy()

    def peak_bytes(self) -> int:
        """The most that lossmap allocates at once, beyond the data."""
        tracemalloc.start()
        self.with_lossmap()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak


def measure() -> list[Row]:
    torch.set_num_threads(cores())
    results = []
    for widths, target in TARGETS.items():
        workload = Workload(widths)
        land = workload.with_lossmap()
        np.testing.assert_allclose(land.loss, workload.with_torch(land), rtol=1e-4)
        if (peak := workload.peak_bytes()) > MEMORY_BOUND:
            raise MemoryError(f"{workload.name} took {peak / 1e6:.0f} MB")
        ours, peer = medians(
            workload.with_lossmap, partial(workload.with_torch, land), runs=REPEATS, budget=12
        )
        name = (
            f"{workload.name}, float32, {ROWS:,} rows, a cell of {POINTS} × {POINTS} (in {peak / 1e6:.0f} MB)"
        )
        results.append(Row(name, ours / POINTS**2, "PyTorch loop", peer / POINTS**2, target))
    return [*results, *network_modules.measure()]
