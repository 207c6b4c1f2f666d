"""Starting a cell's refit from the optimum, with the profiled parameters following the axes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, or_worst
from lossmap_kernels.objective import Objective


class Tangent(NamedTuple):
    """Of the valley at the optimum."""

    optimum: Array
    """As one point."""
    slopes: Array
    """Of the profiled parameters' best values, with a column for each axis."""

    @classmethod
    def at(cls, objective: Objective, optimum: Array, axes: int) -> Tangent:
        system = objective.system(optimum[:, None], objective.everything)[2]
        moves = np.eye(axes, len(optimum))[:, :, None]
        steps = system.steps(np.array([system.times(move) for move in moves]), held=moves.sum(axis=0) > 0)
        return cls(optimum[:, None], steps[:, axes:, 0].T)

    def starts(self, objective: Objective, cells: Array) -> Array:
        """Along it wherever that is lower than staying put.

        Values that stay put can saturate a sigmoid of columns that are far from zero, and stall there.
        """
        axes, (low, high) = len(cells), objective.bounds
        following = self.optimum[axes:] + self.slopes @ (cells - self.optimum[:axes])
        along = objective.complete(cells, following.clip(low[axes:, None], high[axes:, None]))
        staying = carried(objective, self.optimum, cells)
        return np.where(objective.losses(along) < or_worst(objective.losses(staying)), along, staying)


def carried(objective: Objective, point: Array, cells: Array) -> Array:
    """To some cells, with the profiled parameters where they are, but for a far origin."""
    frame = objective.recentred(objective.everything[len(cells) :])
    return frame.moved(point, range(len(cells)), cells)
