"""Following the profile of one parameter out from the optimum, with the others refitted."""

import numpy as np

from lossmap_kernels.arrays import Array, or_worst, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.tether import Tethered


class Tracer:
    def __init__(self, objective: Objective, optimum: Array, loss: float, k: int, free: Free) -> None:
        self.objective, self.optimum, self.loss, self.k = objective, optimum, loss, k
        self.value, self.others = optimum[k], without(free, [k])

    def rises(self, starts: Array, values: Array) -> tuple[Array, Array]:
        """How far above the optimum the profile is at some values, and the points there."""
        points = self.objective.recentred(self.others).moved(starts, [self.k], values[None])
        points, loss, _ = refit(self.objective, points, self.others, iterations=60, tolerance=1e-10)
        if isinstance(self.objective, Tethered):  # The spring is no part of the profile.
            loss = self.objective.source.losses(points[:-1])
        return np.maximum(or_worst(loss) - self.loss, 0), points

    def room(self, sign: int) -> float:
        """The distance to the bound on one side."""
        low, high = self.objective.bounds
        return float(high[self.k] - self.value if sign > 0 else self.value - low[self.k])

    def reach_alone(self, sign: int, rise: float) -> float:
        """How far it can go with the others held, which needs no derivative. Zero if there is no end."""
        by_value = (abs(self.value) or 1) * 3.0 ** np.arange(-30, 8)
        distances = np.union1d(by_value, 10.0 ** np.arange(-30, 30, 2))
        distances = distances[distances <= min(self.room(sign), self.farthest(0))]
        sample = self.objective.thinned(20_000)
        level = sample.losses(self.optimum[:, None]) + rise
        for batch in np.split(distances, [np.searchsorted(distances, abs(self.value))]):
            if len(batch):
                is_under = sample.losses(with_values(self.optimum, self.k, self.value + sign * batch)) < level
                if not is_under.all():
                    return float(batch[is_under.argmin()])
        return 0

    def farthest(self, reach: float) -> float:
        return self.objective.farthest * (max(abs(self.value), reach) or 1)

    def edge(self, inside: Array, sign: int, near: float, far: float, rise: float) -> float:
        """Roughly where between two distances the profile passes a level.

        It stops short of a wall, where the model ends, and goes well over a step, so that the step shows.
        """
        for _ in range(3):
            distances = np.linspace(near, far, 7)[1:]
            rises, points = self.rises(inside, self.value + sign * distances)
            first = int(np.argmax(np.append(rises[:-1] >= rise, True)))
            near, inside = (distances[first - 1], points[:, [first - 1]]) if first else (near, inside)
            far = distances[first]
            if rises[first] < 1.3 * rise:
                return far
        return 3 * far if rises[first] < 1e3 * rise and far < abs(self.value) / 10 else near

    def crossings(self, inside: Array, outside: Array, rises: Array) -> Array:
        """For each point inside a level and value outside it, where between them the profile meets it.

        A *height* is the root of the share of the rise, on which scale a parabola is a straight line.
        """
        inside, going = inside.copy(), np.arange(len(rises))
        near, far, found = inside[self.k].copy(), outside.copy(), outside.copy()
        near_height, far_height = (np.sqrt(self.rises(inside, ends)[0] / rises) for ends in (near, far))
        slack = 1e-9 + 1e-11 * abs(self.loss) / rises  # The sum of many rows has no more digits.
        for attempt in range(80):
            share = (1 - near_height) / (far_height - near_height)
            share = np.where((share > 0) & (share < 1) & (attempt % 4 < 3), share, 0.5)
            found[going] = (near + share * (far - near))[going]
            risen, points = self.rises(inside[:, going], found[going])
            height = np.sqrt(risen / rises[going])
            is_under = height < 1
            under, over = going[is_under], going[~is_under]
            near[under], near_height[under] = found[under], height[is_under]
            far[over], far_height[over] = found[over], height[~is_under]
            inside[:, under] = points[:, is_under]
            is_narrow = np.abs(far - near) <= 1e-9 * np.abs(found - self.value) + np.spacing(np.abs(far))
            if not len(going := going[(np.abs(height - 1) > slack[going]) & ~is_narrow[going]]):
                break
        return found
