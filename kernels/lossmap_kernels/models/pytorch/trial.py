"""Running a few rows to learn how large a batch should be, how long it takes, and whether batches matter."""

import time
from collections.abc import Callable
from math import isclose, isfinite
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.models.pytorch.graph import MOST_ROWS
from lossmap_kernels.models.pytorch.losses import Tally
from lossmap_kernels.models.pytorch.passes import Passes
from lossmap_kernels.models.pytorch.session import Tensors
from lossmap_kernels.models.pytorch.workload import Sizing, Workload
from lossmap_kernels.objective import Rows
from lossmap_kernels.symbolic.losses import LOSSES

USUAL_ROWS = 128
"""In a batch, where the answer depends on it and the request does not say."""
_LAYER_BYTES = {"cpu": 2 << 20, "cuda": 128 << 20}
"""For a batch's largest activation. On a CPU, that is what stays in the cache."""
_BATCH_BYTES = {"cpu": 128 << 20, "cuda": 2 << 30}


class _Meter(TorchFunctionMode):
    """Adds up the tensors that are made inside it."""

    def __init__(self, limit: int | None) -> None:
        super().__init__()
        self._limit, self.total, self.largest = limit, 0, 1

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        for tensor in result if isinstance(result, list | tuple) else [result]:
            if isinstance(tensor, torch.Tensor):
                self._add(tensor, is_new=tensor._base is None and all(tensor is not each for each in args))
        return result

    def _add(self, tensor: Any, is_new: bool) -> None:
        size = tensor.numel() * tensor.element_size()
        if is_new:
            self.total, self.largest = self.total + size, max(self.largest, size)
        # A view counts too: one number may be expanded to any size for nothing.
        if self._limit and (made := max(self.total, size)) > self._limit:
            raise LimitError(
                f"the activations of the smallest batch come to {made:,} bytes, over the limit of "
                f"{self._limit:,} (LOSSMAP_MAX_ACTIVATION_BYTES). Use a smaller network or shorter rows."
            )


class _Trial:
    def __init__(self, workload: Workload, state: Tensors, device: Any, tick: Callable[[], None]) -> None:
        self._workload = workload
        with _Meter(workload.activation_bytes):
            self.passes = Passes(workload, {}, device, "values", tick)
            self._forward = self.passes.program.at(state)

    def run(self, rows: Rows, size: int, seed: int = 0) -> tuple[Tally, Any, Tensors]:
        """The sums, a number for each row that stands for its prediction, and the last batch's outputs."""
        torch.manual_seed(seed)
        tallies, marks = [], []
        for span, copies in self._workload.batches(len(rows), size):
            batch = self.passes.batch(rows, span, copies)
            outputs = self._forward(batch.read)
            tallies.append([float(part) for part in self.passes.tally(outputs, batch)])
            if self._workload.outline.output is not None:
                marks += (
                    outputs["prediction"][: batch.rows].reshape(batch.rows, -1).double().norm(dim=1).tolist()
                )
        return Tally(*np.sum(tallies, axis=0)), np.array(marks), outputs


def size_up(workload: Workload, state: Tensors, device: Any, tick: Callable[[], None]) -> Sizing:
    trial, rows = _Trial(workload, state, device, tick), workload.rows
    few = rows.subset(np.linspace(0, len(rows) - 1, min(len(rows), 6)).astype(int))
    pair = few.subset(slice(2))
    with _Meter(workload.activation_bytes) as meter:
        outputs = trial.run(pair, 2)[2]
    span, copies = next(workload.batches(len(pair), 2))
    metered = (span.stop - span.start) * copies
    classifies = _classifies(workload, outputs)
    del outputs
    is_random = not _same(trial.run(pair, 2), trial.run(pair, 2, seed=1))
    is_coupled = not is_random and _is_coupled(trial, few)

    if is_coupled or is_random or workload.recomputes:
        size = workload.batch_size or USUAL_ROWS
    else:
        weights = sum(tensor.nbytes for tensor in state.values())
        size = _batch_rows(meter.largest / metered, max(1, meter.total) / metered, weights, device.type)
    size = getattr(workload.network, "rows", None) or size
    timed, began = rows.subset(slice(size)), time.perf_counter()
    trial.run(timed, size)
    seconds = (time.perf_counter() - began) / len(timed)
    values = meter.total // metered // np.dtype(workload.outline.dtype).itemsize
    return Sizing(device.type, size, values, seconds, classifies, is_coupled, is_random)


def _batch_rows(largest: float, total: float, weights: int, device: str) -> int:
    """A power of two, from the bytes of one row's activations. Each batch has to read all the weights."""
    wanted = max(_LAYER_BYTES[device] / largest, 4 * weights / total)
    return 1 << int(np.log2(max(2, min(wanted, _BATCH_BYTES[device] / total, MOST_ROWS))))


def _same(first: tuple[Tally, Any, Any], second: tuple[Tally, Any, Any]) -> bool:
    (one, ones, _), (other, others, _) = first, second
    if not (isfinite(one.total) and isfinite(other.total)):
        return True  # Nothing can be told at these weights.
    has_same_loss = isclose(one.total, other.total, rel_tol=2e-5, abs_tol=1e-6 * one.count)
    return has_same_loss and np.allclose(ones, others, rtol=1e-4, atol=1e-4 * ones.max(initial=0))


def _is_coupled(trial: _Trial, few: Rows) -> bool:
    """Whether rows give the same together as in pairs."""
    if len(few) < 4:
        return False
    few = few.subset(slice(len(few) // 2 * 2))
    together, apart = trial.run(few, len(few)), trial.run(few, 2)
    if _same(together, apart):
        return False
    if isclose(together[0].total / len(few), apart[0].total / 2, rel_tol=1e-4):
        raise InputError(
            "loss: it gives the sum over a batch. Have it give the mean, as reduction='mean' does."
        )
    return True


def _classifies(workload: Workload, outputs: Tensors) -> bool:
    if workload.loss is None:
        return "labels" in outputs and "logits" in outputs
    kind = LOSSES[workload.loss]
    gives_chances = kind.target == "probability" or workload.outline.ending == "sigmoid"
    return kind.target == "class" or (gives_chances and bool(np.isin(workload.rows.targets, (0, 1)).all()))
