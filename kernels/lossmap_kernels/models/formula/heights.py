"""How far a formula's loss strays from the real axis, when its parameters do."""

from collections.abc import Sequence

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.graph import Node
from lossmap_kernels.symbolic.losses import RowLoss

FEW_ROWS = 16
_PARTS = {1: 8, 2: 3, 3: 2}
"""Into how many to cut the span of each column that the model reads, by their number."""


def boxes_of_rows(
    loss: RowLoss, extremes: dict[int, tuple[float, float]], is_linear_in_y: bool
) -> dict[int, Enclosure]:
    """Boxes that hold every row, along the second dimension. Small ones keep interval arithmetic tight.

    Along the first are the target's two ends, where they bound whatever lies between.
    """
    read = leaves([loss.model], "column")
    parts = _PARTS.get(len(read), 1)
    boxes = {k: Enclosure(*map(np.float64, ends)) for k, ends in extremes.items()}
    if parts > 1:
        for k, places in zip(read, np.indices([parts] * len(read)).reshape(len(read), -1, 1), strict=True):
            edges = np.linspace(*extremes[k], parts + 1)
            boxes[k] = Enclosure(edges[places], edges[places + 1])
    if is_linear_in_y and 0 in extremes:
        boxes[0] = Enclosure.at(np.reshape(extremes[0], (2, 1, 1)))
    return boxes


def highest(term: Node, boxes: dict[int, Enclosure], parameters: Sequence[Enclosure], count: int) -> Array:
    """The most that |Im term| reaches in any row, for each of `count` cases of the parameters."""
    heights = enclose([term], boxes, parameters)[0].certain_height
    return np.broadcast_arrays(heights, np.empty(count))[0].reshape(-1, count).max(axis=0)
