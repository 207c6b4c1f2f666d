"""The sines of a formula: their frequencies and their phases."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.formula.curve import Curve
from lossmap_kernels.models.formula.periodogram import find_peaks, nyquist
from lossmap_kernels.objective import Free
from lossmap_kernels.objective.prior import Guess
from lossmap_kernels.symbolic.anatomy import WAVES, slope_in_column
from lossmap_kernels.symbolic.calculus import derivative, is_linear
from lossmap_kernels.symbolic.graph import ZERO, Node, apply, rewrite, walk
from lossmap_kernels.threads import once

_RIVALS = 4
_RIVAL_HEIGHT = 0.7
"""A peak that is lower than this share of the highest is not the best fit."""


class Frequency(NamedTuple):
    column: int
    rate: Node
    """Radians for each unit of the column."""


class Phase(NamedTuple):
    rate: Node
    """Radians for each unit of the parameter."""
    column: int | None
    """For a delay, as in sin(w*(t - t0)): the column that it is a place in."""


class Waves:
    def __init__(self, curve: Curve, shaping: Free, guess: Guess) -> None:
        self.curve, self.guess = curve, guess
        self.frequencies, self.phases = _read(curve.model, shaping)

    @once
    def _limits(self) -> list[float]:
        return [nyquist(self.curve.ascending(column)) for column, _ in self.frequencies]

    def too_fast(self, points: Array) -> list[Array]:
        """For each frequency, whether it is more than the rows can follow."""
        rates = self.curve.at([rate for _, rate in self.frequencies], points)
        return [np.abs(rate) > limit * (1 + 1e-9) for rate, limit in zip(rates, self._limits, strict=True)]

    def strongest(self, column: int, values: Array, weights: Array, band: tuple[float, float]) -> Array:
        """The frequencies in a band that may fit some values best, on either side of Nyquist's."""
        order, places = self.curve.order(column), self.curve.ascending(column)
        found = find_peaks(places, values[order], weights[order], band, _RIVAL_HEIGHT)
        is_slow = found <= nyquist(places)
        return np.append(found[is_slow][:_RIVALS], found[~is_slow][:_RIVALS])

    def turns(self, points: Array) -> dict[int, tuple[Array, Array]]:
        """For each phase: how many turns it is from its centre, and the size of one."""
        rates = self.curve.at([rate for rate, _ in self.phases.values()], points)
        sizes = {k: 2 * np.pi / np.abs(rate) for k, rate in zip(self.phases, rates, strict=True)}
        return {k: ((points[k] - self._centre(k, turn)) / turn, turn) for k, turn in sizes.items()}

    def _centre(self, k: int, turn: Array) -> Array | float:
        """The middle of a phase's plainest turn. That of a delay lies in the data, as near zero as it can."""
        if k in self.guess:
            return self.guess[k]
        if (column := self.phases[k].column) is None:
            return 0
        low, high = self.curve.columns[column].min(), self.curve.columns[column].max()
        margin = np.minimum(turn, high - low) / 2
        return np.clip(0, low + margin, high - margin)


@lru_cache(maxsize=256)
def _read(model: Node, shaping: Free) -> tuple[list[Frequency], dict[int, Phase]]:
    angles = [node.args[0] for node in walk([model]) if node.op in WAVES and node.parameters]
    steady = {angle: Frequency(*line) for angle in angles if (line := slope_in_column(angle))}
    outside = rewrite([model], lambda node: ZERO if node.op in WAVES else node)[0].parameters
    phases = {}
    for k in shaping:
        holders = [angle for angle in angles if angle.parameters >> k & 1]
        rates = list(dict.fromkeys(derivative(angle, k) for angle in holders))
        if not holders or outside >> k & 1 or any(rate.has_rows for rate in rates):
            continue
        if all(is_linear(angle, 1 << k) for angle in holders):
            slowest = rates[0] if len(rates) == 1 else apply("min", *(apply("abs", r) for r in rates[:2]))
            is_delay = slowest.parameters and holders[0] in steady
            phases[k] = Phase(slowest, steady[holders[0]].column if is_delay else None)
    return [frequency for frequency in steady.values() if frequency.rate.parameters], phases
