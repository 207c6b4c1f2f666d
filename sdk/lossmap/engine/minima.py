"""The minima and their basins as the reply tells them."""

import numpy as np

from lossmap.engine.model import Problem
from lossmap.landscape import Landscape
from lossmap.schema.reply import BasinMap, Minimum, Note
from lossmap_kernels.arrays import Array
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.minima import distinct_minima
from lossmap_kernels.solvers.refit import Fit, join
from lossmap_kernels.surfaces.basins import settle_ends


def list_minima(problem: Problem, grid: Grid, fit: Fit) -> tuple[list[Minimum], Array]:
    """The distinct minima, best first, and each fit's place among them or −1."""
    leaders, places = distinct_minima(grid, fit)
    return [Minimum(params=problem.named(fit.points[:, k]), loss=fit.loss[k]) for k in leaders], places


def add_basins(
    land: Landscape, problem: Problem, grid: Grid, known: Fit | None, layers: dict[str, Array]
) -> None:
    steps = layers.pop("steps")
    ends, places = settle_ends(grid, np.array([end.ravel() for end in layers.values()]))
    land.minima, numbers = list_minima(problem, grid, join(known, ends) if known else ends)
    numbers = np.append(numbers[len(numbers) - len(ends.loss) :], -1)
    land.basins = BasinMap(index=numbers[places].reshape(steps.shape), steps=steps)
    if count := np.count_nonzero(land.basins.index < 0):
        message = (
            f"The runs from {count:,} of {steps.size:,} cells did not converge, and have the index −1. Give "
            "basins more steps, another rate or a looser tolerance."
        )
        land.notes.append(Note(code="not_converged", message=message))
