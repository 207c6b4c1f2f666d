"""Backtracking: cutting the rate of a step down the gradient until it gains enough (Armijo's rule)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.threads import check_cancelled


class Footing(NamedTuple):
    """Where one run stands, as a column."""

    points: DeviceArray
    loss: Array
    gradient: DeviceArray
    rates: Array


@dataclass(frozen=True)
class Backtracking:
    enough: float
    """The share of what the gradient promises that a step must gain."""
    cut: float
    rounding: float
    """No gain below this share of the loss would show."""

    def judge(self, before: Array, after: Array, promised: Array) -> tuple[Array, Array]:
        """From each run's losses: whether its step gained enough, and whether a lower rate could."""
        is_hopeful = (promised > self.rounding * abs(before)) & (promised < np.inf)
        return before - after >= self.enough * promised, is_hopeful

    def step(self, attempt: Callable[[Footing], Footing], start: Footing, steepness: Array) -> Footing:
        """`attempt` steps at the footing's rate, and `steepness` is the gradient's squared length.

        A run that no rate can help stays where it is.
        """
        while True:
            landed = attempt(start)
            is_good, is_hopeful = self.judge(start.loss, landed.loss, start.rates * steepness)
            if is_good or not is_hopeful:
                return landed if is_good else start
            start = start._replace(rates=self.cut * start.rates)
            check_cancelled()
