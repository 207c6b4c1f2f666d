"""Taking rows through a network, a batch at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.pytorch.graph import Graph
from lossmap_kernels.models.pytorch.losses import Tally, named_tally, own_tally
from lossmap_kernels.models.pytorch.module import ModuleProgram
from lossmap_kernels.models.pytorch.outline import TARGET, Feed
from lossmap_kernels.models.pytorch.replay import Replay
from lossmap_kernels.models.pytorch.session import Tensors, choose_device, on_device, reseed
from lossmap_kernels.models.pytorch.workers import in_order
from lossmap_kernels.models.pytorch.workload import Portion, Workload
from lossmap_kernels.objective import Rows
from lossmap_kernels.symbolic.losses import LOSSES

_HELD_BYTES = 64 << 20
"""For what each portion's batches need no moving tensor for. The other batches compute it at every cell."""
_WORKING_BYTES = 176 << 20
"""For the batches that are under way beside the first."""

Result = TypeVar("Result")


class ReadBatch(NamedTuple):
    read: Tensors
    """What the program made of it before the first moving tensor."""
    given: Tensors
    """The target, and any weights and sigma."""
    rows: int
    copies: int


def take_batch(workload: Workload, rows: Rows, which: slice | Array, device: Any) -> Tensors:
    """Without the arguments whose columns are absent, as labels are from the rows to predict."""
    columns, batch = dict(zip(workload.columns, rows.inputs, strict=True)), {}

    def tensor(parts: list[Array], feed: Feed) -> Any:
        taken = [rows.take(part, which) for part in parts]
        joined = np.column_stack(taken) if len(taken) > 1 else taken[0]
        return on_device(joined.reshape(len(joined), *feed.shape), device, feed.dtype)

    for key, feed in workload.outline.feeds().items():
        if key == TARGET:
            batch[key] = tensor([rows.targets], feed)
        elif all(name in columns for name in feed.columns):
            batch[key] = tensor([columns[name] for name in feed.columns], feed)
    return batch


class Passes:
    """A network in which some tensors stay still, with the batches that it has read."""

    def __init__(self, workload: Workload, still: Tensors, purpose: str = "values") -> None:
        """`purpose` is one of `Replay`'s."""
        self._workload, self._purpose, self.device = workload, purpose, choose_device(workload.backend)
        self._held, self._room = dict[tuple[str, int], ReadBatch](), dict[str, int]()
        arguments = (workload.network, workload.outline, still, self.device)
        is_graph = isinstance(workload.network, Graph)
        self.program = Replay(*arguments, purpose) if is_graph else ModuleProgram(*arguments)

    def batch(self, rows: Rows, span: slice, copies: int) -> ReadBatch:
        which = span if copies == 1 else np.tile(np.arange(span.start, span.stop), copies)
        feeds = take_batch(self._workload, rows, which, self.device)
        given = {TARGET: feeds[TARGET]} if TARGET in feeds else {}
        for key, column in (("weights", rows.weights), ("sigma", rows.sigma)):
            if column is not None:
                given[key] = on_device(rows.take(column, which), self.device)
        return ReadBatch(self.program.read(feeds), given, span.stop - span.start, copies)

    def batches(self, portion: Portion) -> Iterator[ReadBatch]:
        rows, sizing = replace(self._workload.rows, index=portion.index), portion.sizing
        exact = sizing.is_coupled or self._purpose == "statistics"
        for number, (span, copies) in enumerate(self._workload.batches(len(rows), sizing.batch_rows, exact)):
            if sizing.is_random:
                reseed(self.device, number)
            if (batch := self._held.get((portion.name, number))) is None:
                batch = self.batch(rows, span, copies)
                size = sum(each.nbytes for each in tree_leaves(batch) if torch.is_tensor(each))
                if size <= (room := self._room.get(portion.name, _HELD_BYTES)):
                    self._held[portion.name, number], self._room[portion.name] = batch, room - size
            yield batch

    def each(
        self, work: Callable[[ReadBatch], Result], portion: Portion, own_bytes: int = 0
    ) -> Iterator[Result]:
        """`work` on every batch, which takes so many bytes of its own. A graph's batches go side by side."""
        sizing, rows = portion.sizing, len(replace(self._workload.rows, index=portion.index))
        made = sizing.batch_rows * sizing.row_values * np.dtype(self._workload.outline.dtype).itemsize
        alive = 2 * made if torch.is_grad_enabled() else made // 2
        most = min(-(-rows // sizing.batch_rows), 1 + _WORKING_BYTES // (1 + alive + own_bytes))
        is_shared = isinstance(self.program, Replay) and self.device.type == "cpu"
        return in_order(work, self.batches(portion), most if is_shared else 1)

    def tally(self, outputs: Tensors, batch: ReadBatch, judges: bool = False) -> Tally:
        if (name := self._workload.loss) is None:
            tally = own_tally(outputs, batch.rows * batch.copies, judges)
        else:
            ending = self._workload.outline.ending
            tally = named_tally(LOSSES[name], ending, outputs["prediction"], batch.given, judges)
        return tally if batch.copies == 1 else Tally(*(part / batch.copies for part in tally))

    def scale(self, count: float) -> float:
        """What turns the total over all the batches into the loss."""
        kind = LOSSES.get(self._workload.loss or "")
        mean = 1 / count if count else np.nan
        return mean if kind is None else kind.factor * (mean if kind.mean else 1)
