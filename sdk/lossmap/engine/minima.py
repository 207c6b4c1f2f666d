"""The minima and their basins as the reply tells them."""

import numpy as np

from lossmap.engine.findings import Survey
from lossmap.schema.reply import BasinMap, Minimum
from lossmap_kernels.arrays import Array
from lossmap_kernels.solvers.minima import distinct_minima
from lossmap_kernels.solvers.refit import Fit, join
from lossmap_kernels.surfaces.basins import settle_ends


def add_minima(survey: Survey, fit: Fit) -> Array:
    """The distinct minima, best first. Returns each fit's place among them, or −1."""
    (leaders, places), named = distinct_minima(survey.grid, fit), survey.problem.named
    survey.land.minima = [Minimum(params=named(fit.points[:, k]), loss=fit.loss[k]) for k in leaders]
    return places


def add_basins(survey: Survey, layers: dict[str, Array]) -> None:
    land, steps = survey.land, layers.pop("steps")
    ends, places = settle_ends(survey.grid, np.array([end.ravel() for end in layers.values()]))
    numbers = add_minima(survey, join(survey.minima, ends) if survey.minima else ends)
    numbers = np.append(numbers[len(numbers) - len(ends.loss) :], -1)
    land.basins = BasinMap(index=numbers[places].reshape(steps.shape), steps=steps)
    if count := np.count_nonzero(land.basins.index < 0):
        message = (
            f"The runs from {count:,} of {steps.size:,} cells did not converge, and have the index −1. Give "
            "basins more steps, another rate or a looser tolerance."
        )
        survey.note("not_converged", message)
