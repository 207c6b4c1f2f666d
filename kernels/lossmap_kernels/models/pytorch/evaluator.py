"""All that PyTorch computes for a landscape. Arrays go in and come out, so it can live in another process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from cachetools import FIFOCache

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.passes import Passes, ReadBatch
from lossmap_kernels.models.pytorch.products import hessian_times
from lossmap_kernels.models.pytorch.session import Tensors, blaming, choose_device, on_device, session
from lossmap_kernels.models.pytorch.statistics import Measuring
from lossmap_kernels.models.pytorch.trial import size_up
from lossmap_kernels.models.pytorch.workload import TILE_CELLS, Portion, Sizing, Workload
from lossmap_kernels.objective.subspace import Subspace

_PREDICTED_ROWS = 32


class Evaluator:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._tensors = workload, workload.outline.tensor_map()
        self._device = choose_device(workload.backend)
        self._plane: _Plane | None = None
        self._measured: FIFOCache[bytes, Tensors] = FIFOCache(TILE_CELLS)

    @contextmanager
    def _working(self, gradients: bool = False) -> Iterator[None]:
        subject = "model: its Hessian cannot be taken" if gradients else "model: it fails on these rows"
        with session(self._device, gradients), blaming(subject):
            yield

    def _state(self, weights: Array, sizing: Sizing | None = None) -> Tensors:
        """A copy, which a module may write to. With `sizing`, it has any statistics that are measured."""
        state = self._tensors.split(on_device(np.array(weights, self._workload.outline.dtype), self._device))
        return state | self._statistics(state, sizing) if sizing else state

    def size_up(self, weights: Array) -> Sizing:
        with self._working():
            return size_up(self._workload, self._state(weights))

    def scores(self, weights: Array, portion: Portion) -> Array:
        """The loss and any accuracy."""
        with self._working():
            return _scores(Passes(self._workload, {}), self._state(weights, portion.sizing), portion)

    def cells(self, plane: Subspace, points: Array, portion: Portion) -> Array:
        """`scores` at each of some points of a plane."""
        with self._working():
            if self._plane is None or self._plane.subspace is not plane:
                self._plane = _Plane(plane, self._workload, self._device)
                self._measured.clear()
            found = []
            for point in points.T:
                moving = self._plane.at(point.tolist())
                # The test rows come next, and need the same statistics.
                if (key := point.tobytes()) not in self._measured:
                    self._measured[key] = self._statistics(self._plane.still | moving, portion.sizing)
                found.append(_scores(self._plane.passes, moving | self._measured[key], portion))
            return np.column_stack(found)

    def _statistics(self, state: Tensors, sizing: Sizing) -> Tensors:
        """The buffers as the training rows make them, if they are to be measured."""
        if not self._workload.recomputes:
            return {}
        buffers = {name: state[name].clone() for name in self._tensors.buffer_names}
        passes, rows = Passes(self._workload, {}, "statistics"), self._workload.rows
        forward = passes.program.at(state | buffers)
        with Measuring():
            for batch in passes.batches(Portion("training", rows.index, sizing)):
                if batch.rows > 1 or len(rows) == 1:  # A last row alone may have no variance.
                    forward(batch.read)
        return buffers

    def hessian_times(self, weights: Array, names: Sequence[str], vectors: Array, portion: Portion) -> Array:
        """Within the named tensors, for a stack of vectors. BatchNorm's statistics count as constants."""
        if not getattr(self._workload.network, "differentiable", True):
            raise InputError(
                "model: the module has gradients of its own, from no_grad or a custom backward, which its "
                "graph has lost. Take the Hessian with lossmap.compute."
            )
        with self._working():
            state = self._state(weights, portion.sizing)
        with self._working(gradients=True):
            moving = {name: state.pop(name).detach().requires_grad_() for name in names}
            passes, given = Passes(self._workload, state, "derivatives"), on_device(vectors, self._device)
            return hessian_times(passes, moving, given, portion).cpu().numpy()

    def predictions(self, weights: Array) -> Array:
        with self._working():
            passes, rows = Passes(self._workload, {}), self._workload.rows
            forward = passes.program.at(self._state(weights))
            size = self._workload.batch_size or _PREDICTED_ROWS
            found = np.empty((len(rows), *(self._workload.outline.output or ())))
            for span, copies in self._workload.batches(len(rows), size):
                batch = passes.batch(rows, span, copies)
                found[span] = forward(batch.read)["prediction"][: batch.rows].double().cpu().numpy()
            return found


def _scores(passes: Passes, moving: Tensors, portion: Portion) -> Array:
    forward = passes.program.at(moving)

    def sums(batch: ReadBatch) -> list[float]:
        return [float(part) for part in passes.tally(forward(batch.read), batch, portion.sizing.classifies)]

    total, count, right, judged = np.sum(list(passes.each(sums, portion)), axis=0).tolist()
    loss, accuracy = total * passes.scale(count), right / judged if judged else np.nan
    return np.array([loss, accuracy] if portion.sizing.classifies else [loss])


class _Plane:
    """A subspace on the device, divided into the tensors that move on it and those that stay still."""

    def __init__(self, subspace: Subspace, workload: Workload, device: Any) -> None:
        self.subspace, tensors = subspace, workload.outline.tensor_map()
        bases = tensors.split(on_device(subspace.basis, device))
        remade = tensors.buffer_names if workload.recomputes or subspace.floor is not None else ()
        self._bases = {name: basis for name, basis in bases.items() if name in remade or basis[1:].any()}
        self._moved = {name: torch.empty_like(basis[0]) for name, basis in self._bases.items()}
        self._floors = {}
        if subspace.floor is not None:
            floors = on_device(subspace.floor, device, workload.outline.dtype)
            self._floors = {name: floors[tensors.buffer_span(name)] for name in workload.outline.variances()}
        self.still = {name: basis[0] for name, basis in bases.items() if name not in self._bases}
        self.passes = Passes(workload, self.still)

    def at(self, point: list[float]) -> Tensors:
        """The tensors that move. Their memory serves the next point too."""
        for name, (centre, *directions) in self._bases.items():
            moved = torch.add(centre, directions[0], alpha=point[0], out=self._moved[name])
            for direction, step in zip(directions[1:], point[1:], strict=True):
                moved.add_(direction, alpha=step)
            if name in self._floors:
                moved.clamp_(min=self._floors[name].view_as(moved))
        return self._moved
