"""Where the parameters may go."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, extremes

Free = tuple[int, ...]
"""Some of the moving parameters, by position."""


def without(free: Free, held: Collection[int]) -> Free:
    return tuple(k for k in free if k not in held)


class Bounds(NamedTuple):
    """For each moving parameter."""

    low: Array
    high: Array

    @classmethod
    def none(cls, count: int) -> "Bounds":
        high = np.full(count, np.inf)
        return cls(-high, high)

    def within(self, axes: Sequence[Array | None]) -> "Bounds":
        """Narrowed to the box that the first parameters' values span."""
        low, high = self.low.copy(), self.high.copy()
        for k, values in enumerate(axes):
            if values is not None:
                least, most = low[k], high[k]
                low[k], high[k] = (min(max(end, least), most) for end in extremes(values))
        return Bounds(low, high)

    @property
    def free(self) -> Free:
        """The parameters that have room to move."""
        return tuple((self.low < self.high).nonzero()[0].tolist())

    def unbounded(self, free: Free) -> Free:
        return tuple(k for k in free if self.low[k] == -np.inf and self.high[k] == np.inf)

    def hold(self, points: Array) -> Any:
        """Whether a point, or each of several, is within them."""
        return ((self.low <= points.T) & (self.high >= points.T)).all(axis=-1)

    def inside(self, points: Array, which: Sequence[int]) -> Array:
        """Whether a point, or each of several, is clear of the bounds in some parameters."""
        clear: Any = (self.low < points.T) & (self.high > points.T)
        return clear[..., list(which)].all(axis=-1)

    def touched(self, point: Array, among: Sequence[int]) -> list[int]:
        """The parameters in which a point is not clear of them."""
        return [k for k in among if not self.low[k] < point[k] < self.high[k]]

    def unblocked(self, gradient: Array, points: Array, free: Free) -> Array:
        """The gradient, with zero wherever a bound keeps a parameter from going downhill."""
        at, low, high = points[list(free)], self.low[list(free), None], self.high[list(free), None]
        return np.where(((at == low) & (gradient > 0)) | ((at == high) & (gradient < 0)), 0, gradient)

    def orthant(self, point: Array, kinked: Free) -> "Bounds":
        """Narrowed to the side of zero that some parameters are on, or to zero itself."""
        low, high, rows = self.low.copy(), self.high.copy(), list(kinked)
        low[rows] = np.where(point[rows] >= 0, np.maximum(low[rows], 0), low[rows])
        high[rows] = np.where(point[rows] <= 0, np.minimum(high[rows], 0), high[rows])
        return Bounds(low, high)

    def stepped(self, point: Array, free: Free, step: Array) -> Array:
        """Where a step leads within the bounds. One to a bound lands on it exactly, whatever the rounding."""
        point = point.copy()
        point[list(free)] += step
        margin = 4 * np.spacing(np.abs(point))
        at_low, at_high = point <= self.low + margin, point >= self.high - margin
        return np.where(at_low, self.low, np.where(at_high, self.high, point))
