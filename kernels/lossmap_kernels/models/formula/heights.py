"""How far a formula's term strays from the real axis in any row, when its parameters do."""

from collections.abc import Sequence

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.strata import Extremes
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.losses import RowLoss

FEW_ROWS = 16
"""So few are boxes of their own, and are never condensed."""
_PARTS = {1: 8, 2: 3, 3: 2}
"""Into how many to cut the span of each column that the model reads, by their number."""


class Heights:
    """The rows are held in boxes, along the second dimension. Small ones keep interval arithmetic tight.

    Along the first are the target's two ends, where the term is linear in it.
    """

    def __init__(
        self, loss: RowLoss, columns: Sequence[Array], extremes: Extremes, is_linear_in_y: bool
    ) -> None:
        self.term, read = loss.term, leaves([loss.model], "column")
        if len(columns[0]) <= FEW_ROWS:
            self.boxes = {k: Enclosure.at(values[:, None]) for k, values in enumerate(columns)}
            return
        self.boxes = {k: Enclosure(*ends) for k, ends in extremes.items()}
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
        return np.broadcast_arrays(heights, np.empty(count))[0].reshape(-1, count).max(axis=0)
