"""A network's loss over some rows, as a function of its flat vector of weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.network.dense import DenseNetwork
from lossmap_kernels.network.losses import NetworkLoss
from lossmap_kernels.network.rows import Batch, Rows
from lossmap_kernels.threads import check_cancelled, cores, spread

_HELD_BYTES = 16 << 20
"""Rows that take less than this are gathered once, not at every pass."""


@dataclass(frozen=True)
class NetworkProblem:
    network: DenseNetwork
    loss: NetworkLoss
    train: Rows
    test: Rows | None
    dtype: str
    backend: str

    @property
    def parts(self) -> dict[str, Rows]:
        """The rows, by the prefix of their scores' names."""
        return {"": self.train} if self.test is None else {"": self.train, "test_": self.test}

    @property
    def scores(self) -> tuple[str, ...]:
        return ("loss", "accuracy") if self.loss.classifies else ("loss",)

    @property
    def on_gpu(self) -> bool:
        return self.backend == "cuda"

    @cached_property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def vector_bytes(self) -> int:
        return self.network.layout.size * self.itemsize

    @cached_property
    def pass_rows(self) -> int:
        """Rows in a block of a pass at one set of weights. It fixes the order of summation."""
        return (
            self.network.block_rows(1 << 26) if self.on_gpu else min(8192, self.network.block_rows(1 << 19))
        )


class Objective:
    """Weights go in, and vectors come out, as arrays of the back end in the problem's dtype."""

    def __init__(self, problem: NetworkProblem, rows: Rows) -> None:
        self.problem, self.rows = problem, rows
        self.xp: Any = get_backend(problem.backend).xp
        self._blocks = rows.blocks(problem.pass_rows)
        self._factor = problem.loss.factor(rows)
        self._small = len(rows) * problem.network.layers[0].inputs * problem.itemsize <= _HELD_BYTES
        self._held: dict[int, Batch] = {}

    def sample(self, which: Array) -> "Objective":
        return Objective(self.problem, self.rows.subset(which))

    def scores(self, weights: DeviceArray) -> dict[str, float]:
        """`loss`, and `accuracy` if there is one."""
        xp, network, loss = self.xp, self.problem.network, self.problem.loss

        def sums(batch: Batch) -> Array:
            outputs = network.outputs(xp, weights, batch.inputs)
            return np.array([float(total) for total in loss.sums(xp, outputs, batch)])

        totals = self._sum(sums).tolist()
        found = {"loss": totals[0] * self._factor}
        if loss.classifies:
            found["accuracy"] = totals[1] / self.rows.total_weight if np.isfinite(totals[0]) else np.nan
        return found

    def gradient(self, weights: DeviceArray) -> DeviceArray:
        network, loss = self.problem.network, self.problem.loss
        total = self._sum(lambda batch: network.gradient(self.xp, weights, batch, loss))
        total *= self._factor
        return total

    def hessian_times(self, weights: DeviceArray, vectors: DeviceArray) -> DeviceArray:
        network, loss = self.problem.network, self.problem.loss
        total = self._sum(lambda batch: network.hessian_times(self.xp, weights, batch, loss, vectors))
        total *= self._factor
        return total

    def _batch(self, number: int) -> Batch:
        batch = self._held.get(number) or self.rows.batch(self.xp, self._blocks[number], self.problem.dtype)
        if self._small:
            self._held[number] = batch
        return batch

    def _sum(self, term: Callable[[Batch], DeviceArray]) -> DeviceArray:
        """Blocks are worked on a few at a time but added in order, so the threads leave no trace."""
        check_cancelled()
        if len(self._blocks) == 1:
            return term(self._batch(0))
        terms: dict[int, DeviceArray] = {}
        at_once = max(2, _HELD_BYTES // self.problem.vector_bytes)
        threads, total = 1 if self.problem.on_gpu else cores(), 0.0

        def work(number: int) -> None:
            terms[number] = term(self._batch(number))

        for start in range(0, len(self._blocks), at_once):
            numbers = range(len(self._blocks))[start : start + at_once]
            spread(work, numbers, threads=min(threads, len(numbers)))
            for number in numbers:
                total += terms.pop(number)
        return total


class Scorer:
    """Every score of a problem at one set of weights, named as the surfaces are."""

    def __init__(self, problem: NetworkProblem) -> None:
        self._parts = {prefix: Objective(problem, rows) for prefix, rows in problem.parts.items()}
        self.train = self._parts[""]

    def __call__(self, weights: DeviceArray) -> dict[str, float]:
        weights = self.train.xp.asarray(weights, dtype=self.train.problem.dtype)
        return {
            prefix + name: value
            for prefix, objective in self._parts.items()
            for name, value in objective.scores(weights).items()
        }
