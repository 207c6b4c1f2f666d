"""A dense network's scores at every cell of a line or plane of weights."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.network.activations import ACTIVATIONS
from lossmap_kernels.network.blas import one_blas_thread
from lossmap_kernels.network.dense import layout_of
from lossmap_kernels.network.objective import NetworkProblem
from lossmap_kernels.network.subspace import Subspace
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.tiles import Tile, tile_shape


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

    @classmethod
    def of(cls, problem: NetworkProblem, axes: int) -> "Blocking":
        layers = problem.network.layers
        values, budget = (1 << 26, 2 << 30) if problem.on_gpu else ((1 << 19) // problem.itemsize, 128 << 20)
        widest, later = max(layer.units for layer in layers), layout_of(layers[1:]).size
        # Every block rebuilds and repacks each cell's later weights, which many rows must repay.
        fewest = min(512 if later > 1 << 14 else 256, -(-(1 << 20) // widest))
        most = min(
            values // (2 * widest), 16 * values // layers[0].inputs, 1 << 16 if problem.on_gpu else 4096
        )
        rows = min(max(fewest, most), max(map(len, problem.parts.values())))
        stack = max(1, values // max(widest * rows, later))
        run = max(stack, 2 * values // (layers[-1].units * rows))
        return cls(
            rows, stack, run, budget // (((axes + 1) * layers[0].units * problem.itemsize + 24) * rows)
        )


@dataclass
class _Shared:
    """What the tiles that run in one process share. It is rebuilt where needed, never sent."""

    basis: DeviceArray
    """The centre and the directions, stacked."""
    blocks: list[tuple[str, slice]]
    unclaimed: Iterator[int]
    products: dict[int, DeviceArray] = field(default_factory=dict)


@dataclass
class PlaneSweep:
    """The first layer's z is linear in the coordinates: z₀ + α·z₁ + β·z₂. So its matrix product, the
    largest in most networks, is taken three times in all and not once a cell."""

    problem: NetworkProblem
    subspace: Subspace
    axes: tuple[Array, ...]
    """The coordinates along each direction."""

    def __reduce__(self) -> tuple[Any, ...]:
        return PlaneSweep, (self.problem, self.subspace, self.axes)

    @property
    def backend(self) -> str:
        return self.problem.backend

    @property
    def layers(self) -> dict[str, str]:
        problem = self.problem
        return {prefix + name: problem.dtype for prefix in problem.parts for name in problem.scores}

    @cached_property
    def _blocking(self) -> Blocking:
        return Blocking.of(self.problem, len(self.axes))

    def _share(self, backend: Backend) -> _Shared:
        if "_shared" not in vars(self):
            parts = self.problem.parts.items()
            blocks = [(prefix, block) for prefix, rows in parts for block in rows.blocks(self._blocking.rows)]
            basis = backend.to_device(self.subspace.basis.astype(self.problem.dtype, copy=False))
            shared = _Shared(basis, blocks, iter(range(len(blocks))[: self._blocking.held]))
            vars(self).setdefault("_shared", shared)  # Of threads that race here, all take the first's.
        return vars(self)["_shared"]

    def _first_products(self, xp: Any, shared: _Shared, number: int) -> DeviceArray:
        check_cancelled()
        if number in shared.products:
            return shared.products[number]
        problem, (prefix, block) = self.problem, shared.blocks[number]
        inputs = problem.parts[prefix].batch(xp, block, problem.dtype).inputs
        return problem.network.layers[0].affine(xp, problem.network.layout.tensors(shared.basis), inputs)

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        problem, backend = self.problem, get_backend(self.backend)
        xp, shared = backend.xp, self._share(backend)
        coordinates = [
            values[span].astype(problem.dtype) for values, span in zip(self.axes, tile, strict=True)
        ]
        cells = _Cells(xp, problem, self._blocking, shared.basis, coordinates)
        totals = {prefix: xp.zeros((len(problem.scores), *cells.shape)) for prefix in problem.parts}
        with one_blas_thread():
            for number in shared.unclaimed:  # The first tiles' threads share this out between them.
                with backend.session():  # Leaving it waits for the device, so others find the work done.
                    products = self._first_products(xp, shared, number)
                shared.products[number] = products
            for number, (prefix, block) in enumerate(shared.blocks):
                batch = problem.parts[prefix].batch(xp, block, problem.dtype, with_inputs=False)
                for place, outputs in cells.outputs(self._first_products(xp, shared, number)):
                    for total, part in zip(
                        totals[prefix], problem.loss.sums(xp, outputs, batch), strict=True
                    ):
                        total[place] += part

        found = {}
        for prefix, rows in problem.parts.items():
            loss, *right = totals[prefix]
            found[f"{prefix}loss"] = loss * problem.loss.factor(rows)
            if right:
                found[f"{prefix}accuracy"] = xp.where(xp.isfinite(loss), right[0] / rows.total_weight, np.nan)
        return {name: layer.astype(problem.dtype).reshape(tile_shape(tile)) for name, layer in found.items()}


class _Cells:
    """The forward pass for one tile's cells. Its buffers are reused: fresh ones would fault in anew."""

    def __init__(
        self,
        xp: Any,
        problem: NetworkProblem,
        blocking: Blocking,
        basis: DeviceArray,
        coordinates: list[Array],
    ) -> None:
        self._xp, self._layers, self._blocking = xp, problem.network.layers, blocking
        self._outer = coordinates[0].tolist() if len(coordinates) == 2 else [None]
        self._inner = xp.asarray(coordinates[-1])
        self.shape = (len(self._outer), len(self._inner))
        self._layout = layout_of(self._layers[1:])
        self._later = basis[:, basis.shape[1] - self._layout.size :]
        stack, run = min(blocking.stack, len(self._inner)), min(blocking.run, len(self._inner))
        hidden = stack * blocking.rows * max((layer.units for layer in self._layers[:-1]), default=0)
        self._hidden = xp.empty((2, hidden), problem.dtype)
        self._outputs = xp.empty(run * blocking.rows * self._layers[-1].units, problem.dtype)
        self._weights = xp.empty((stack, self._layout.size), problem.dtype)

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
        tensors, h = self._layout.tensors(weights), None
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
