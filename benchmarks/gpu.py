"""Surfaces on a GPU, with the data on the card for all. Needs only the kernels: python -m benchmarks.gpu"""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import product

import numpy as np

from benchmarks import peers
from benchmarks.timing import Row, duration, line, medians
from benchmarks.workloads import NAMED, Workload
from lossmap_kernels.backends import get_backend
from tests.kernels.graphs import surface, sweep

SIZES = [(100_000, (1024, 1024)), (10_000_000, (16, 16))]


def _rivals(work: Workload) -> dict[str, peers.Timed]:
    rivals = {"CuPy": peers.with_cupy(work)}
    if find_spec("jax") and __import__("jax").default_backend() == "gpu":
        rivals |= peers.with_jax(work)
    if find_spec("torch") and __import__("torch").cuda.is_available():
        rivals["`torch.compile`"] = peers.with_torch(work)
    return rivals


def compare(work: Workload) -> Row:
    planned, rivals = (
        surface(work.formula, work.data, work.axes, "cuda", work.loss, work.dtype),
        _rivals(work),
    )

    def ours() -> np.ndarray:
        return sweep(planned)[1]["loss"]

    for name, rival in rivals.items():
        np.testing.assert_allclose(
            rival(), ours(), rtol=1e-9 if work.dtype == "float64" else 2e-3, err_msg=name
        )
    seconds, *timed = medians(ours, *rivals.values())
    times = dict(zip(rivals, timed, strict=True))
    peer = min(times, key=times.get)
    others = ", ".join(f"{name} {duration(taken)}" for name, taken in times.items() if name != peer)
    return Row(f"GPU: {work.name}", seconds, peer, times[peer], 10 if peer == "CuPy" else 2, others)


def measure() -> Iterator[Row]:
    for (rows, shape), dtype, work in product(SIZES, ("float64", "float32"), NAMED):
        yield compare(replace(work, rows=rows, shape=shape, dtype=dtype))


if __name__ == "__main__":
    print(get_backend("cuda").device)
    for row in measure():
        print(line(row), flush=True)
