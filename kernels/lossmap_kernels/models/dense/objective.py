"""A dense network's loss over some rows, with its derivatives by the weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.models.dense.batches import Batch, batch, blocks
from lossmap_kernels.models.dense.costs import Costs
from lossmap_kernels.models.dense.layers import DenseNetwork
from lossmap_kernels.models.dense.losses import NetworkLoss
from lossmap_kernels.models.dense.plane import DensePlane
from lossmap_kernels.objective.network import Trainable
from lossmap_kernels.objective.tensors import Moving
from lossmap_kernels.threads import check_cancelled, cores, once, spread
from lossmap_kernels.tiles import Method

_HELD_BYTES = 16 << 20
"""Rows that take less than this are gathered once, not at every pass."""


@dataclass(eq=False, kw_only=True)
class DenseObjective(Trainable):
    network: DenseNetwork
    loss: NetworkLoss

    @once
    def costs(self) -> Costs:
        """Of the back end that its name means here, which a cluster's worker finds out for itself."""
        return Costs.on(get_backend(self.backend), self.dtype)

    @property
    def _threads(self) -> int:
        return 1 if self.costs.on_gpu else cores()

    @once
    def _block_rows(self) -> int:
        """They fix the order of summation."""
        if self.costs.on_gpu:
            return self.network.block_rows(self.costs.card_values)
        return min(8192, self.network.block_rows(1 << 19))

    @property
    def _xp(self) -> Any:
        return get_backend(self.backend).xp

    def at(self, weights: DeviceArray) -> Array:
        xp, weights = self._xp, self._xp.asarray(weights, dtype=self.dtype)

        def sums(rows: Batch) -> Array:
            outputs = self.network.outputs(xp, weights, rows.inputs)
            return np.array([float(total) for total in self.loss.sums(xp, outputs, rows, self.classifies)])

        totals = self._sum(sums)
        totals[0] *= self.scale
        if self.classifies:
            totals[1] /= self.rows.total_weight()
        return totals

    def gradient(self, weights: DeviceArray) -> DeviceArray:
        total = self._sum(partial(self.network.gradient, self._xp, weights, self.loss))
        total *= self.scale
        return total

    def hessian_times(self, centre: Array, moving: Moving, vectors: Array) -> Array:
        if moving.size < self.size:
            vectors = moving.scatter(vectors, np.zeros((len(vectors), self.size), self.dtype))
        xp, weights = self._xp, self._xp.asarray(centre, dtype=self.dtype)
        total = self._sum(partial(self.network.hessian_times, xp, weights, self.loss, xp.asarray(vectors)))
        total *= self.scale
        return moving.gather(get_backend(self.backend).to_host(total))

    @once
    def _blocks(self) -> tuple[list[slice], dict[int, Batch]]:
        return blocks(self.rows, self._block_rows), {}

    def _batch(self, number: int) -> Batch:
        spans, held = self._blocks
        found = held.get(number) or batch(get_backend(self.backend), self.rows, spans[number], self.dtype)
        if len(self.rows) * self.network.layers[0].inputs * self.costs.itemsize <= _HELD_BYTES:
            held[number] = found
        return found

    def _sum(self, term: Callable[[Batch], DeviceArray]) -> DeviceArray:
        """Blocks are worked on a few at a time but added in order, so the threads leave no trace."""
        check_cancelled()
        if (count := len(self._blocks[0])) == 1:
            return term(self._batch(0))
        terms: dict[int, DeviceArray] = {}
        at_once, total = max(2, _HELD_BYTES // self.vector_bytes), 0.0

        def work(number: int) -> None:
            terms[number] = term(self._batch(number))

        for start in range(0, count, at_once):
            numbers = range(count)[start : start + at_once]
            spread(work, numbers, threads=min(self._threads, len(numbers)))
            for number in numbers:
                total += terms.pop(number)
        return total

    def grid_method(self, shape: tuple[int, ...], dtype: str) -> Method:
        return DensePlane(shape, 0, self, self.network, self.loss)

    def choose_backend(self, numpy_seconds: float, kernels: int) -> str:
        return "auto"  # Nothing is compiled for a CPU, so there is no wait to repay.

    def pass_seconds(self, rows: int, times: float) -> float:
        network, costs, count = self.network, self.costs, -(-rows // self._block_rows)
        work = times * rows * costs.row(network, self.classifies, first_layer=True)
        work += costs.value * (4 * rows * network.layers[0].inputs + 2 * times * count * self.size)
        return work / min(self._threads, count) + costs.call * count * (10 + 4 * times * len(network.layers))

    def vector_seconds(self, count: float) -> float:
        return count * (self.costs.value * 2 * self.size + self.costs.call)
