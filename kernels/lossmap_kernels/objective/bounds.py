"""Where the parameters may go."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array

Free = tuple[int, ...]
"""Some of the moving parameters, by position."""


class Bounds(NamedTuple):
    """For each moving parameter."""

    low: Array
    high: Array

    @classmethod
    def of(cls, count: int, axes: Sequence[Array | None] = ()) -> "Bounds":
        """The box that the first parameters' values span. The others have no bounds."""
        bounds = cls(np.full(count, -np.inf), np.full(count, np.inf))
        for k, values in enumerate(axes):
            if values is not None:
                bounds.low[k], bounds.high[k] = values.min(), values.max()
        return bounds

    @property
    def free(self) -> Free:
        """The parameters that have room to move."""
        return tuple(np.flatnonzero(self.low < self.high).tolist())

    def unbounded(self, free: Free) -> list[int]:
        return [k for k in free if self.low[k] == -np.inf and self.high[k] == np.inf]

    def hold(self, points: Array) -> Any:
        """Whether a point, or each of several, is within them."""
        return ((self.low <= points.T) & (self.high >= points.T)).all(axis=-1)

    def inside(self, points: Array, which: Sequence[int]) -> Array:
        """Whether a point, or each of several, is clear of the bounds in some parameters."""
        clear: Any = (self.low < points.T) & (self.high > points.T)
        return clear[..., list(which)].all(axis=-1)

    def snap(self, point: Array) -> Array:
        """The point within the bounds. A step to one lands on it exactly, whatever the rounding."""
        margin = 4 * np.spacing(np.abs(point))
        at_low, at_high = point <= self.low + margin, point >= self.high - margin
        return np.where(at_low, self.low, np.where(at_high, self.high, point))
