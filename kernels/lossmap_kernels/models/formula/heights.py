"""How far a formula's term strays from the real axis in any row, when its parameters do."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.strata import Extremes
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.symbolic.anatomy import leaves, slope_in_column
from lossmap_kernels.symbolic.chains import terms
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.graph import Node, column, parameter, rewrite, total
from lossmap_kernels.symbolic.losses import RowLoss

FEW_ROWS = 16
"""So few are boxes of their own, and are never condensed."""
_PARTS = {1: 8, 2: 3, 3: 2}
"""Into how many to cut the span of each column that the model reads, by their number."""
_MOST_TERMS = 6


class Heights:
    """The rows are held in boxes, along the second dimension. Small ones keep interval arithmetic tight.

    Along the first are the target's two ends, where the term is linear in it.
    """

    def __init__(
        self, loss: RowLoss, columns: Sequence[Array], extremes: Extremes, is_linear_in_y: bool
    ) -> None:
        self.term, read = _with_origins(loss.term), leaves([loss.model], "column")
        self.boxes = {k: Enclosure(*ends) for k, ends in extremes.items()}
        if len(columns[0]) <= FEW_ROWS:
            self.boxes |= {k: Enclosure.at(values[:, None]) for k, values in enumerate(columns)}
            return
        if parts := _PARTS.get(len(read)):
            lattice = np.indices([parts] * len(read)).reshape(len(read), -1, 1)
            for k, places in zip(read, lattice, strict=True):
                edges = np.linspace(*extremes[k], parts + 1)
                self.boxes[k] = Enclosure(edges[places], edges[places + 1])
        if is_linear_in_y:
            self.boxes[0] = Enclosure.at(np.reshape(extremes[0], (2, 1, 1)))

    def __call__(self, parameters: Sequence[Enclosure]) -> Array:
        """For each of the cases that lie along the parameters' one dimension."""
        count = max(np.size(each.low) for each in parameters)
        heights = enclose([self.term], self.boxes, parameters)[0].certain_height
        return (heights + np.zeros(count)).reshape(-1, count).max(axis=0)


@lru_cache(maxsize=256)
def _with_origins(term: Node) -> Node:
    """With s·x − s·q as s·(x − q). Apart, the ranges of the two would add up where their values cancel."""
    return rewrite([term], _joined)[0]


def _joined(node: Node) -> Node:
    parts = terms(node) if node.op in ("add", "sub") and node.has_rows else []
    if len(parts) > _MOST_TERMS:
        return node
    for line, offset in permutations(parts, 2):
        if not offset.has_rows and offset.parameters and (centred := _measured_from(line, offset)):
            parts.remove(offset)
            parts.remove(line)
            return total([centred, *parts])
    return node


def _measured_from(line: Node, offset: Node) -> Node | None:
    """The sum of the two, if the offset only moves the origin of the line's column."""
    if (found := slope_in_column(line)) is None:
        return None
    x, slope = column(found[0]), found[1]
    origins = [q for q in map(parameter, leaves([offset], "parameter")) if offset is -(slope * q)]
    return rewrite([line], lambda node: x - origins[0] if node is x else node)[0] if origins else None
