"""The area under a density of one column, over the span of its rows. A true density's is at most 1."""

import numpy as np

from lossmap_kernels.arrays import Array


class Support:
    def __init__(self, values: Array, count: int) -> None:
        shares = np.linspace(0, 1, count)
        self.places = np.unique(np.quantile(values, shares, method="nearest"))
        self.is_discrete = not np.any(values % 1)
        if not self.is_discrete:
            self.places = np.union1d(self.places, values.min() + shares * np.ptp(values))

    def area(self, heights: Array) -> Array:
        """From the heights at `places`. Geometric means suit a pole at one end, and overrate a spike."""
        if self.is_discrete:
            return np.abs(heights).sum(axis=-1)
        roots = np.sqrt(np.abs(heights))
        return (roots[..., 1:] * roots[..., :-1]) @ np.diff(self.places)
