"""A dense network's scores at every cell of a line or plane of weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.models.dense.activations import ACTIVATIONS
from lossmap_kernels.models.dense.batches import batch, blocks
from lossmap_kernels.models.dense.costs import Costs
from lossmap_kernels.models.dense.layers import DenseNetwork, tensors_of
from lossmap_kernels.models.dense.losses import NetworkLoss
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.threads import Once, check_cancelled, cores, once
from lossmap_kernels.tiles import MAX_CELLS, Method, Tiling, cells_per_tile, fill_extents


@dataclass(frozen=True)
class Blocking:
    """How the work is cut to stay in cache. None of it depends on the tiles, so no cell does."""

    rows: int
    """Rows in a block."""
    stack: int
    """Cells that go through the layers together."""
    run: int
    """Cells whose outputs are scored together."""
    held: int
    """Blocks whose first-layer products are kept from one tile to the next."""


@dataclass(eq=False)
class DensePlane(Method, Once):
    """The first layer's z is linear in the coordinates: z₀ + α·z₁ + β·z₂. So its matrix product, the
    largest in most networks, is taken three times in all and not once a cell."""

    objective: NetworkObjective
    network: DenseNetwork
    loss: NetworkLoss
    name = "network"

    def __post_init__(self) -> None:
        rows, layers, costs = self.objective.rows, self.network.layers, self.costs
        blocking, count, across = self._blocking, len(self._blocks), self.shape[-1]
        calls = (4 + 4 * len(layers)) / min(blocking.stack, across) + 20 / min(blocking.run, across)
        cell = len(rows) * costs.row(self.network, self.objective.classifies, first_layer=False)
        cell += count * costs.value * 4 * tensors_of(layers[1:]).size
        self._cell_seconds = cell + costs.call * (count * calls + 0.05 * len(layers))
        first = len(rows) * costs.product * (len(self.shape) + 1) * layers[0].inputs * max(layers[0].units, 8)
        self._repeated_seconds = first * max(0, 1 - blocking.held / count)
        self.seconds = prod(self.shape) * self._cell_seconds + first
        tiles = len(Tiling(self.shape, self.extents(self.seconds, cores(), MAX_CELLS)))
        self.seconds += tiles * self._repeated_seconds

    # What follows the hardware is worked out anew on each of a cluster's workers.

    @once
    def costs(self) -> Costs:
        return Costs.on(get_backend(self.objective.backend), self.objective.dtype)

    @once
    def _blocks(self) -> list[slice]:
        return blocks(self.objective.rows, self._blocking.rows)

    @once
    def _blocking(self) -> Blocking:
        layers, part, itemsize = self.network.layers, self.objective.rows, self.costs.itemsize
        on_gpu, on_card = self.costs.on_gpu, self.costs.card_values
        values, budget = (on_card, 32 * on_card) if on_gpu else ((1 << 19) // itemsize, 128 << 20)
        budget = budget * len(part) // len(part.targets)  # The training and the test rows share it.
        widest, later = max(layer.units for layer in layers), tensors_of(layers[1:]).size
        # Every block rebuilds and repacks each cell's later weights, which many rows must repay.
        fewest = min(512 if later > 1 << 14 else 256, -(-(1 << 20) // widest))
        most = min(values // (2 * widest), 16 * values // layers[0].inputs, 1 << 16 if on_gpu else 4096)
        rows = min(max(fewest, most), len(part))
        stack = max(1, values // max(widest * rows, later))
        run = max(stack, 2 * values // (layers[-1].units * rows))
        row_bytes = (len(self.shape) + 1) * layers[0].units * itemsize + 24
        return Blocking(rows, stack, run, budget // (row_bytes * rows))

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        cells, cell = prod(self.shape), self._cell_seconds
        # Each tile repeats the first-layer products that could not be held, so it must be large beside them.
        fewest = min(int(10 * self._repeated_seconds / cell), -(-cells // workers))
        # And it reads the held ones from memory, which a dozen cells repay.
        fewest = max(fewest, min(13, int(0.5 / cell), cells // (8 * workers)))
        fewest = max(fewest, self._blocking.stack if self.costs.on_gpu else 1)
        return fill_extents(self.shape, min(max(cells_per_tile(cells, seconds, workers), fewest), most))

    @once
    def _basis(self) -> DeviceArray:
        """The centre and the directions, stacked."""
        return get_backend(self.objective.backend).to_device(self.objective.plane.basis)

    @once
    def _held(self) -> tuple[Iterator[int], dict[int, DeviceArray]]:
        """The blocks to hold that no thread has taken on yet, and the products of the others."""
        return iter(range(len(self._blocks))[: self._blocking.held]), {}

    def _first_products(self, backend: Backend, number: int) -> DeviceArray:
        check_cancelled()
        if (products := self._held[1].get(number)) is not None:
            return products
        inputs = batch(backend, self.objective.rows, self._blocks[number], self.objective.dtype).inputs
        return self.network.layers[0].affine(backend.xp, self.network.tensors.split(self._basis), inputs)

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        objective, backend = self.objective, get_backend(self.objective.backend)
        xp, (unclaimed, held) = backend.xp, self._held
        coordinates = [values.astype(objective.dtype) for values in axes]
        cells = _Cells(xp, self.network, self._blocking, self._basis, coordinates)
        totals = xp.zeros((len(objective.score_names), *cells.shape))
        with one_blas_thread():
            for number in unclaimed:  # The first tiles' threads share this out between them.
                with backend.session():  # Leaving it waits for the device, so others find the work done.
                    products = self._first_products(backend, number)
                held[number] = products
            for number, block in enumerate(self._blocks):
                rows = batch(backend, objective.rows, block, objective.dtype, with_inputs=False)
                for place, outputs in cells.outputs(self._first_products(backend, number)):
                    sums = self.loss.sums(xp, outputs, rows, objective.classifies)
                    for total, part in zip(totals, sums, strict=True):
                        total[place] += part
        totals[0] *= objective.scale
        totals[1:] /= objective.rows.total_weight()
        return as_scores(totals.reshape(-1, *map(len, axes)))


class _Cells:
    """The forward pass for one tile's cells. Its buffers are reused: fresh ones would fault in anew."""

    def __init__(
        self, xp: Any, network: DenseNetwork, blocking: Blocking, basis: DeviceArray, coordinates: list[Array]
    ) -> None:
        self._xp, self._layers, self._blocking = xp, network.layers, blocking
        self._outer = coordinates[0].tolist() if len(coordinates) == 2 else [None]
        self._inner = xp.asarray(coordinates[-1])
        self.shape = (len(self._outer), len(self._inner))
        self._tensors = tensors_of(self._layers[1:])
        self._later = basis[:, basis.shape[1] - self._tensors.size :]
        stack, run = min(blocking.stack, len(self._inner)), min(blocking.run, len(self._inner))
        hidden = stack * blocking.rows * max((layer.units for layer in self._layers[:-1]), default=0)
        self._hidden = xp.empty((2, hidden), basis.dtype)
        self._outputs = xp.empty(run * blocking.rows * self._layers[-1].units, basis.dtype)
        self._weights = xp.empty((stack, self._tensors.size), basis.dtype)

    def outputs(self, first: DeviceArray) -> Iterator[tuple[tuple[int, slice], DeviceArray]]:
        """Runs of cells with their outputs for one block of rows, given its first-layer products."""
        stack, run = self._blocking.stack, self._blocking.run
        for i, outer in enumerate(self._outer):
            z_line, later_line = _line(first, outer), _line(self._later, outer)
            for start in range(0, len(self._inner), run):
                inner = self._inner[start : start + run]
                outputs = _view(self._outputs, len(inner), self._layers[-1].units, first.shape[-1])
                for k in range(0, len(inner), stack):
                    check_cancelled()
                    self._forward(z_line, later_line, inner[k : k + stack], outputs[k : k + stack])
                yield (i, slice(start, start + run)), outputs

    def _forward(self, z_line: Any, later_line: Any, inner: DeviceArray, outputs: DeviceArray) -> None:
        xp, (cells, _, rows) = self._xp, outputs.shape
        weights = xp.multiply(inner[:, None], later_line[1], out=self._weights[:cells])
        weights += later_line[0]
        tensors, h = self._tensors.split(weights), None
        for k, layer in enumerate(self._layers):
            z = outputs if layer is self._layers[-1] else _view(self._hidden[k % 2], cells, layer.units, rows)
            if k:
                layer.affine(xp, tensors, h, out=z)
            else:
                xp.multiply(inner[:, None, None], z_line[1], out=z)
                z += z_line[0]
            h = ACTIVATIONS[layer.activation].apply(xp, z)


def _line(basis: DeviceArray, outer: float | None) -> tuple[DeviceArray, DeviceArray]:
    """The origin and direction of the line of cells at one value of the outer axis."""
    if outer is None:
        return basis[0], basis[1]
    origin = outer * basis[1]
    origin += basis[0]
    return origin, basis[2]


def _view(buffer: DeviceArray, cells: int, units: int, rows: int) -> DeviceArray:
    return buffer[: cells * units * rows].reshape(cells, units, rows)
