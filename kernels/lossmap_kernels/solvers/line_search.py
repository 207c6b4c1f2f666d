"""Backtracking: cutting the rate of a step down the gradient until it gains enough (Armijo's rule)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.threads import check_cancelled


class Footing(NamedTuple):
    """Where some runs stand, with a column for each."""

    points: DeviceArray
    loss: Array
    gradient: DeviceArray
    rates: Array

    def of(self, runs: Array) -> "Footing":
        return Footing(*(part[..., runs] for part in self))


@dataclass(frozen=True)
class Backtracking:
    enough: float
    """The share of what the gradient promises that a step must gain."""
    cut: float
    rounding: float
    """No gain below this share of the loss would show."""

    def step(self, attempt: Callable[[Footing], Footing], start: Footing, steepness: Array) -> Footing:
        """`attempt` steps at the footing's rates, and `steepness` is the gradient's squared length.

        A run that no rate can help stays where it is.
        """
        while True:
            landed, promised = attempt(start), start.rates * steepness
            good = start.loss - landed.loss >= self.enough * promised
            if np.count_nonzero(good) == len(good):
                return landed
            hopeful = (promised > self.rounding * abs(start.loss)) & (promised < np.inf)
            start = start._replace(rates=np.where(hopeful, self.cut * start.rates, start.rates))
            if np.count_nonzero(good):
                rest = self.step(attempt, start.of(~good), steepness[~good])
                for whole, part in zip(landed, rest, strict=True):
                    whole[..., ~good] = part
                return landed
            if not np.count_nonzero(hopeful):
                return start
            check_cancelled()
