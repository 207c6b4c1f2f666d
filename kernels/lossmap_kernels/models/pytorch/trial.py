"""Running a few rows to learn how large a batch should be, how long it takes, and whether batches matter."""

import time
from math import isclose, isfinite
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.models.pytorch.graph import MOST_ROWS
from lossmap_kernels.models.pytorch.passes import Passes
from lossmap_kernels.models.pytorch.session import Tensors, choose_device, reseed
from lossmap_kernels.models.pytorch.workload import Sizing, Workload
from lossmap_kernels.objective import Rows
from lossmap_kernels.objective.network import has_accuracy
from lossmap_kernels.symbolic.losses import LOSSES

USUAL_ROWS = 128
"""In a batch, where the answer depends on it, the request does not say, and all the rows are too many."""
_LAYER_BYTES = {"cpu": 2 << 20, "cuda": 128 << 20}
"""For a batch's largest activation. On a CPU, that is what stays in the cache."""
_BATCH_BYTES = {"cpu": 128 << 20, "cuda": 2 << 30}
_QUICK_SECONDS = 0.1


class _Meter(TorchFunctionMode):
    """Adds up the tensors that are made inside it."""

    def __init__(self, limit: int | None) -> None:
        super().__init__()
        self._limit, self.total, self.largest = limit, 0, 1

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        for tensor in filter(torch.is_tensor, result if isinstance(result, list | tuple) else [result]):
            size = tensor.numel() * tensor.element_size()
            if tensor._base is None and all(tensor is not each for each in args):
                self.total, self.largest = self.total + size, max(self.largest, size)
            # A view counts too: one number may be expanded to any size for nothing.
            if self._limit and (made := max(self.total, size)) > self._limit:
                raise LimitError(
                    f"the activations of the smallest batch come to {made:,} bytes, over the limit of "
                    f"{self._limit:,} (LOSSMAP_MAX_ACTIVATION_BYTES). Use a smaller network or shorter rows."
                )
        return result


class _Outcome(NamedTuple):
    total: float
    terms: float
    marks: Array
    """A number for each row that stands for its prediction."""
    classifies: bool


class _Trial:
    def __init__(self, workload: Workload, state: Tensors) -> None:
        with _Meter(workload.activation_bytes):
            self._workload, self._passes = workload, Passes(workload, {})
            self._forward = self._passes.program.at(state)

    def run(self, rows: Rows, size: int, seed: int = 0) -> _Outcome:
        reseed(self._passes.device, seed)
        sums, marks = np.zeros(2), []
        for span, copies in self._workload.batches(len(rows), size):
            batch = self._passes.batch(rows, span, copies)
            outputs = self._forward(batch.read)
            sums += [float(part) for part in self._passes.tally(outputs, batch)[:2]]
            if self._workload.outline.output is not None:
                marks += outputs["prediction"][: batch.rows].reshape(batch.rows, -1).norm(dim=1).tolist()
        return _Outcome(sums[0], sums[1], np.array(marks), _classifies(self._workload, outputs))


def size_up(workload: Workload, state: Tensors) -> Sizing:
    trial, rows, device = _Trial(workload, state), workload.rows, choose_device(workload.backend).type
    pair, fixed = _spread(rows, 2), getattr(workload.network, "rows", None)
    with _Meter(workload.activation_bytes) as meter:
        first = trial.run(pair, 2)
    span, copies = next(workload.batches(len(pair), 2))
    largest, total = (size / (span.stop * copies) for size in (meter.largest, max(1, meter.total)))
    weights = sum(tensor.nbytes for tensor in state.values())
    size = fixed or _batch_rows(largest, total, weights, device)

    whole, seconds = _timed(trial, _spread(rows, size))
    is_random = not _same(first, trial.run(pair, 2, seed=1))
    is_coupled = not is_random and _is_coupled(trial, rows, size, whole)
    if is_coupled or is_random or workload.recomputes:
        if fixed and fixed != workload.batch_size:
            raise InputError(
                f"model.batch_size: the module was traced for batches of just {fixed:,} rows, and here the "
                "answer depends on the batches. Give their size."
            )
        fits = len(rows) <= MOST_ROWS and len(rows) * total <= _BATCH_BYTES["cpu"]
        size = workload.batch_size or (len(rows) if fits else USUAL_ROWS)
    values = int(total) // np.dtype(workload.outline.dtype).itemsize
    return Sizing(device, size, values, seconds, first.classifies, is_coupled, is_random)


def _timed(trial: _Trial, batch: Rows) -> tuple[_Outcome, float]:
    """With the seconds of a row. A quick batch runs again: its first time went into choosing kernels."""
    seconds = np.inf
    for _ in range(3):
        began = time.perf_counter()
        outcome = trial.run(batch, len(batch))
        if (seconds := min(seconds, time.perf_counter() - began)) > _QUICK_SECONDS:
            break
    return outcome, seconds / len(batch)


def _spread(rows: Rows, most: int) -> Rows:
    return rows.subset(np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int))


def _batch_rows(largest: float, total: float, weights: int, device: str) -> int:
    """A power of two, from the bytes of one row's activations. Each batch has to read all the weights."""
    wanted = max(_LAYER_BYTES[device] / largest, 8 * weights / total)
    return 1 << int(np.log2(max(2, min(wanted, _BATCH_BYTES[device] / total, MOST_ROWS))))


def _same(one: _Outcome, other: _Outcome) -> bool:
    if not (isfinite(one.total) and isfinite(other.total)):
        return True  # Nothing can be told at these weights.
    has_same_loss = isclose(one.total, other.total, rel_tol=2e-5, abs_tol=1e-6 * one.terms)
    return has_same_loss and np.allclose(one.marks, other.marks, 1e-4, 1e-4 * one.marks.max(initial=0))


def _is_coupled(trial: _Trial, rows: Rows, size: int, whole: _Outcome) -> bool:
    """Small batches show it best, and a `whole` one of this size shows what only a rare row does."""
    if len(rows) < 4:
        return False
    few = _spread(rows, 6 if len(rows) > 5 else 4)
    together, apart = trial.run(few, len(few)), trial.run(few, 2)
    if _same(together, apart):
        count = min(size, len(rows))
        return count > len(few) and not _same(whole, trial.run(_spread(rows, size), count // 4 + 1))
    if isclose(together.total / len(few), apart.total / 2, rel_tol=1e-4):
        raise InputError(
            "loss: it gives the sum over a batch. Have it give the mean, as reduction='mean' does."
        )
    return True


def _classifies(workload: Workload, outputs: Tensors) -> bool:
    if workload.loss is None:
        return "labels" in outputs and "logits" in outputs
    return has_accuracy(LOSSES[workload.loss], workload.outline.ending == "sigmoid", workload.rows.targets)
