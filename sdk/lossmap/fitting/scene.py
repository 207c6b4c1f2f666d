"""What the stages after the sweep work from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lossmap.fitting.problem import Problem
from lossmap.fitting.ranges import bounds_of
from lossmap_kernels.arrays import Array
from lossmap_kernels.fitting.refit import Bounds
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.surfaces.planner import Surface
from lossmap_kernels.surfaces.profile import refit_cells


@dataclass(frozen=True)
class Scene:
    problem: Problem
    surface: Surface
    lowest: Array
    """The argmin, as a point."""

    @property
    def objective(self) -> Objective:
        return self.surface.train

    @cached_property
    def names(self) -> list[str]:
        return self.problem.roles.moving

    @cached_property
    def box(self) -> tuple[Bounds, Free]:
        return bounds_of(self.objective, list(self.surface.axes))

    @cached_property
    def spans(self) -> Array:
        """Each axis's length or, for one with a single value, a length in keeping with that."""
        low, high = (end[: len(self.surface.axes)] for end in self.box[0])
        return np.where(low < high, high - low, np.maximum(np.abs(low), 1))

    def named(self, point: Array) -> dict[str, float]:
        return dict(zip(self.names, point.tolist(), strict=True))

    def points_at(self, cells: Array) -> Array:
        """Points from values of the axes, with profiled parameters from which a refit finds the surface."""
        starts = self.surface.starts
        return refit_cells(self.objective, starts, cells).points if starts else self.objective.complete(cells)

    def test_losses(self, points: Array) -> Array | None:
        if self.surface.test is None:
            return None
        losses = self.surface.test.losses(points)
        return np.where(np.isfinite(losses), losses, np.nan)
