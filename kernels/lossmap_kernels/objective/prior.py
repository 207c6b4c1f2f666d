"""What can be said of a model's parameters before any fit: which values are plausible, and which plain."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.bounds import Bounds, Free
from lossmap_kernels.objective.rows import Rows
from lossmap_kernels.threads import once

Guess = Mapping[int, float]


class Oddness(NamedTuple):
    """Of two points with the same loss, the one with less of this is reported. Earlier fields count first."""

    distance: float
    """From the guess."""
    aliases: int = 0
    negatives: float = 0
    turns: int = 0
    """Phases that are beyond their plainest turn."""
    order: tuple[float, ...] = ()


class Prior:
    """This one knows only the data. A model that can read its own structure overrides all of it."""

    thresholds: Free = ()
    """The parameters that put a step or a kink between the rows."""
    phases: Free = ()
    """Those that leave the model as it was after a whole turn."""
    draws_at_cells = True
    """Whether a profile should try drawn starts too, besides the optimum."""
    penalty: Callable[[Array], Array] | None = None
    """A part of the loss that the model's symmetries need not keep."""

    def __init__(self, rows: Rows, free: Free, bounds: Bounds, guess: Guess) -> None:
        self.rows, self.free, self.bounds, self.guess = rows, free, bounds, guess
        self.effort = 1.0 if rows.inputs else 2.0
        """The share of the usual draws that a search can afford. With no columns to read, they are cheap."""

    @property
    def frequencies(self) -> Free:
        """The parameters that set how fast a wave swings along the rows."""
        return ()

    def draw(self, points: Array, redrawn: Array, random: np.random.Generator, residuals: Array) -> Array:
        """The points with plausible values where `redrawn` is true. `residuals` are yet to be explained."""
        points = points.copy()
        for k in self.free:
            self._put(points, k, self._any_values(random, points.shape[1]), redrawn[k], random)
        return points

    def _put(self, points: Array, k: int, values: Array, where: Array, random: np.random.Generator) -> None:
        """Set a parameter to drawn values, or else to some near its guess or within its bounds."""
        count = len(values)
        if k in self.guess:
            scatter = random.normal(size=count) * random.choice([0.03, 0.2, 1, 3], count)
            near = self.guess[k] * np.exp(scatter) if self.guess[k] else scatter
            values = np.where(random.random(count) < 0.5, near, values)
        points[k] = np.where(where, self._bounded(k, values, random), points[k])

    def _bounded(self, k: int, values: Array, random: np.random.Generator) -> Array:
        count, low, high = len(values), self.bounds.low[k], self.bounds.high[k]
        if np.isfinite(low) and np.isfinite(high):
            plausible = (low <= values) & (values <= high) & (random.random(count) < 0.7)
            return np.where(plausible, values, _between(low, high, random.random(count)).clip(low, high))
        # What lies beyond a lone bound is mirrored in it.
        return np.where(values < low, 2 * low - values, np.where(values > high, 2 * high - values, values))

    @once
    def _extremes(self) -> Array:
        """The least and the most of each column."""
        columns = map(self.rows.take, (*self.rows.inputs, self.rows.targets))
        return np.array([(column.min(), column.max()) for column in columns]).T

    def _any_values(self, random: np.random.Generator, count: int) -> Array:
        signs = [1, 1, -1] if self.rows.inputs else [1, -1]  # Most parameters of a curve are positive.
        extreme = random.choice(signs, count) * 10 ** random.uniform(-6, 6, count)
        return np.where(random.random(count) < 0.2, extreme, self._scaled_values(random, count, signs))

    def _scaled_values(self, random: np.random.Generator, count: int, signs: list[int]) -> Array:
        """A place in the data, a width, a rate or a pure number."""
        picks = random.integers(self._extremes.shape[1], size=count)
        low, high = self._extremes[:, picks]
        span, sign = np.where(high > low, high - low, 1), random.choice(signs, count)
        kinds = [
            _between(low, high, random.random(count)),
            sign * span * 10 ** random.uniform(-2.5, 0.5, count),
            sign / span * 10 ** random.uniform(-1, 2, count),
            sign * 10 ** random.uniform(-1, 1, count),
        ]
        return np.choose(random.integers(len(kinds), size=count), kinds)

    def resonances(self, point: Array, k: int, residuals: Array) -> Array:
        """The values of one of the `frequencies` at which it meets a peak of the data's periodogram."""
        return np.empty(0)

    def cycles(self, point: Array, k: int) -> float:
        """Over how many cycles in the span of the rows one of the `frequencies` may be searched."""
        return 0

    def crossings(self, point: Array, k: int) -> Array:
        """Ascending, the values of one of the `thresholds` at which it passes a row."""
        return np.empty(0)

    def handicap(self, points: Array, losses: Array) -> Array:
        """What is added to the loss of a point that is hard to believe, when fits are compared."""
        return np.zeros(len(losses))

    def wrapped(self, points: Array) -> Array:
        """With every phase in its plainest turn."""
        return points

    def _allows(self, points: Array, changed: Array) -> Array:
        """Whether changed points at which the model is the same may stand for the first."""
        allowed = self.bounds.hold(changed) & np.isfinite(changed).all(axis=0)
        if self.penalty:
            allowed &= np.isclose(self.penalty(changed), self.penalty(points), 1e-9, 0)
        return allowed

    def twins(self, point: Array) -> Array:
        """Points, one symmetry away, at which the model is the same."""
        return np.empty((len(point), 0))

    def exchanges(self, point: Array) -> Array:
        """The twins that mean something else, as when two rate constants change places."""
        return np.empty((len(point), 0))

    def oddness(self, point: Array) -> Oddness:
        return Oddness(self.distance(point), negatives=int(np.sum(point < 0)))

    def distance(self, point: Array) -> float:
        """From the guess."""
        return round(sum(self._from_guess(point, k) for k in self.guess), 9)

    def _from_guess(self, point: Array, k: int) -> float:
        """It grows ever faster, so that two parameters keep the order of their guesses."""
        value, guess = point[k], self.guess[k]
        if not guess:
            return float(np.log1p(abs(value)) ** 2)
        return float(np.log(abs(value / guess) + 1e-30) ** 2 + 10 * (value * guess < 0))


def _between(low: Array, high: Array, share: Array) -> Array:
    return (1 - share) * low + share * high  # high − low might overflow.
