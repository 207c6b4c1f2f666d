"""What an evaluator is given, and how rows are cut into batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.graph import FEWEST_ROWS, Graph
from lossmap_kernels.models.pytorch.outline import Outline
from lossmap_kernels.objective import Rows
from lossmap_kernels.threads import check_cancelled

TILE_CELLS = 64
"""The most in a tile."""


@dataclass(frozen=True)
class Workload:
    outline: Outline
    network: Any
    """A `Graph`, or the caller's `ModuleCall`."""
    columns: list[str]
    """The names of `rows.inputs`."""
    rows: Rows
    """The training rows."""
    loss: str | None = None
    """An entry of `LOSSES`; None for the loss that comes with the module."""
    backend: str = "auto"
    batch_size: int | None = None
    recomputes: bool = False
    """Whether BatchNorm's statistics are measured anew at each set of weights."""
    activation_bytes: int | None = None
    """The most that a batch may make."""
    before_batch: Callable[[], None] = check_cancelled

    def batches(self, rows: int, size: int, exact: bool = False) -> Iterator[tuple[slice, int]]:
        """Runs of at most `size` rows, each with how many copies of it make a batch that the network takes.

        Copies change no mean. They do change what rows make of each other, so `exact` refuses them.
        """
        is_graph, start = isinstance(self.network, Graph), 0
        fixed = self.network.rows if is_graph else None
        while start < rows:
            self.before_batch()
            count = min(size, rows - start, fixed or size)
            while fixed and fixed % count:
                count -= 1
            if exact and fixed and count < fixed:
                raise InputError(
                    f"model.batch_size: the module was traced for batches of just {fixed:,} rows, and here "
                    "the answer depends on the batches. Give a size that divides the rows, or have the "
                    "module read x.shape[0] in place of len(x)."
                )
            yield slice(start, start + count), -(-(fixed or (FEWEST_ROWS if is_graph else 1)) // count)
            start += count


class Sizing(NamedTuple):
    """What a trial on a few rows showed."""

    device: Literal["cpu", "cuda"]
    batch_rows: int
    row_values: int
    """The activations of one row, over all the layers."""
    row_seconds: float
    classifies: bool
    is_coupled: bool
    """Whether the loss depends on which rows share a batch."""
    is_random: bool


@dataclass(frozen=True)
class Portion:
    """The training rows or the test rows."""

    name: str
    index: Array | None
    sizing: Sizing
