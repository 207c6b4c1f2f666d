"""What is asked of condensed rows, and what a model answers before it makes them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.bounds import Bounds, Free


class Demand(NamedTuple):
    """Where a loss is wanted, and how well."""

    box: Bounds
    near: Array
    """The lowest point that is known in it."""
    loss: float
    """About the loss there."""
    tolerance: float
    free: Free = ()
    """The parameters that the gradient is wanted in."""
    curvatures: Array = np.empty(0)
    """About the second derivative in each of those."""


@dataclass(frozen=True)
class Condensation:
    """A model's plan for condensing its rows, with what to expect of it."""

    demand: Demand
    rows: float
    floor: float
    """A loss that is nearer zero will need the real rows."""
    seconds: float
