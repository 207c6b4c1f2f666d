"""The `direct` method of a profile whose parameters cannot be solved for at once: a refit at every cell."""

from dataclasses import dataclass
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.objective import Objective
from lossmap_kernels.solvers.profile import refit_cells
from lossmap_kernels.solvers.refit import refitting_backend
from lossmap_kernels.solvers.softening import WIDTHS
from lossmap_kernels.solvers.starts import Starts
from lossmap_kernels.tiles import Method, fill_extents, mesh


@dataclass(eq=False)
class Refitting(Method):
    objective: Objective
    starts: Starts | None = None
    """A plan has none yet, since they come from the optimum."""
    may_interpolate: bool = False
    """Whether a `PolynomialProfile` is expected to take its place."""

    @property
    def name(self) -> str:
        return "interpolated" if self.may_interpolate else "direct"

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        assert self.starts is not None
        points, loss, converged = refit_cells(self.objective, self.starts, mesh(axes))
        fitted = {f"profiled_{k}": row for k, row in enumerate(points[len(axes) :])}
        return {"loss": loss, **fitted, "unconverged": ~converged & np.isfinite(loss)}

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        if self.starts and self.starts.chord:  # It holds no matrix for each cell.
            return super().extents(seconds, workers, most)
        objective = self.objective
        place = refitting_backend(objective, objective.everything[len(self.shape) :])
        most = max(1, place.tile_cells // objective.refit_values)
        seconds /= 1 if objective.kind.smooth else WIDTHS  # Each has the overhead of a whole refit.
        runs = place.runs_per_tile(prod(self.shape), seconds, workers, most, len(objective.rows))
        return fill_extents(self.shape, runs)
