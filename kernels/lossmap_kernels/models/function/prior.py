"""Where to look for the optimum of a function whose insides are unknown."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Rows
from lossmap_kernels.objective.prior import Guess, Prior


class CautiousPrior(Prior):
    """Few draws, and no wild ones: a function may be slow, and an ODE solver more so at extreme rates."""

    draws_at_cells = False

    def __init__(self, rows: Rows, free: Free, bounds: Bounds, guess: Guess) -> None:
        super().__init__(rows, free, bounds, guess)
        self.effort = 1 / 16 if {*free} <= {*guess} else 1 / 6

    def draw(self, points: Array, redrawn: Array, random: np.random.Generator, residuals: Array) -> Array:
        points, count = points.copy(), points.shape[1]
        for k in self.free:
            values = self._scaled_values(random, count, signs=[1] if self.rows.inputs else [1, -1])
            if k in self.guess:
                scatter = random.normal(size=count) * random.choice([0.1, 0.4, 1], count)
                values = self.guess[k] * np.exp(scatter) if self.guess[k] else scatter
            points[k] = np.where(redrawn[k], self._bounded(k, values, random), points[k])
        return points
