"""An objective with values along some of its parameters, which are the axes. The rest are profiled."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.protocol import Frame
from lossmap_kernels.solvers.profile import refit_cells, refit_nearby
from lossmap_kernels.solvers.starts import Starts
from lossmap_kernels.threads import Once, once


@dataclass(frozen=True)
class Grid(Once):
    objective: Objective
    axes: list[Array]
    starts: Starts | None = None
    """For profiled parameters that have to be refitted by steps."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def swept(self) -> Free:
        return tuple(range(len(self.axes)))

    @property
    def profiled(self) -> Free:
        return self.objective.everything[len(self.axes) :]

    @once
    def bounds(self) -> Bounds:
        return self.objective.bounds.within(self.axes)

    @once
    def free(self) -> Free:
        """All but the axes that have a single value."""
        return self.bounds.free

    @once
    def spans(self) -> Array:
        """Each axis's length or, for one with a single value, a length in keeping with that."""
        low, high = Bounds.none(len(self.axes)).within(self.axes)
        return np.where(low < high, high - low, np.maximum(np.abs(low), 1))

    @property
    def is_pointwise(self) -> bool:
        """Whether a cell's last digits are the same in any tile."""
        depends_on_others = self.starts and (self.starts.chord or self.starts.softening)
        return self.objective.is_pointwise and not depends_on_others

    def is_inside(self, points: Array) -> Array:
        """Whether each is clear of the grid's edges, or on one that is a bound of the objective's own."""
        (low, high), own, at = self.bounds, self.objective.bounds, points.T
        above = np.where(low == own.low, at >= low, at > low)
        below = np.where(high == own.high, at <= high, at < high)
        return np.all((above & below)[..., list(self.free)], axis=-1)

    def points_at(self, cells: Array) -> Array:
        """Points from values of the axes, with profiled parameters from which a refit finds the surface."""
        if self.starts is None:
            return self.objective.complete(cells)
        return refit_cells(self.objective, self.starts, cells).points

    def refitted(self, points: Array) -> Array:
        """With the profiled parameters at their best, from values that were so a short way off."""
        starts, cells = self.starts, points[: len(self.axes)]
        is_on_chord = starts and starts.chord and starts.sheet and starts.sheet.holds(cells)
        has_far_origin = self._frame.objective is not self.objective  # The values before are then no guide.
        if starts and (is_on_chord or has_far_origin or starts.softening):
            return refit_cells(self.objective, starts, cells).points
        return refit_nearby(self.objective, None, points, self.profiled).points

    @once
    def _frame(self) -> Frame:
        return self.objective.recentred(self.objective.bounds.unbounded(self.profiled))

    def slopes(self, points: Array) -> tuple[Array, Array]:
        """The loss and its gradient along the axes, at points whose profiled parameters are at their best.

        There the plain gradient is the profile's own, in any frame. In the refit's, a far origin does not
        magnify what error the refit has left.
        """
        if len(points) == len(self.axes):
            return self.objective.slopes(points, self.objective.everything)
        objective, points = self._frame.objective, self._frame.inward(points)
        if self.starts and (softening := self.starts.softening):
            return objective.losses(points), softening.slopes(objective, points, len(self.axes))
        return objective.slopes(points, self.swept)
