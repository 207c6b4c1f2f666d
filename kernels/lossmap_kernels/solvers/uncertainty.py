"""How sure a fit is: covariance, confidence levels, and how far the region reaches along an axis."""

from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.triangles import eliminate

TAILS = tuple(erfc(sigmas / sqrt(2)) for sigmas in (1, 2, 3))
"""What the 68.27, 95.45 and 99.73% regions leave out."""


@dataclass(frozen=True)
class Noise:
    unit: float
    """The rise of the loss that is worth Δχ² = 1."""
    freedom: int | None = None
    """Where the variance is estimated from the residuals, their degrees of freedom."""

    def rise(self, axes: int, tail: float) -> float:
        """How far above the minimum the joint region of some axes ends."""
        from scipy.special import chdtri, fdtri

        quantile = chdtri(axes, tail) if self.freedom is None else axes * fdtri(axes, self.freedom, 1 - tail)
        return float(self.unit * quantile)


def noise(objective: Objective, loss: float, fitted: int) -> Noise:
    """A loss with no likelihood behind it is treated like squared error, which serves to choose ranges."""
    likelihood, freedom = objective.kind.likelihood, max(1, len(objective.rows) - fitted)
    if likelihood == "deviance" or (likelihood == "normal" and objective.rows.sigma is not None):
        return Noise(objective.scale)
    return Noise(objective.scale / 2) if likelihood == "log" else Noise(loss / freedom, freedom)


def unit_covariance(objective: Objective, point: Array, free: Free) -> Array | None:
    """(RᵀR)⁻¹, which is the covariance when multiplied by `Noise.unit`; None where R is singular."""
    triangle = objective.triangles(point[:, None], free)
    if not np.isfinite(triangle).all() or eliminate(triangle, len(free))[2].any():
        return None
    inverse = np.linalg.inv(triangle[0, :-1, :-1])
    return inverse @ inverse.T


def intervals(
    objective: Objective, point: Array, axis: int, bounds: Bounds, rises: Array, variance: float
) -> Array:
    """For each rise, the two values of an axis where its profile has risen so much; NaN beyond the bounds."""
    if not rises.all():
        return np.full((len(rises), 2), point[axis])
    steps = np.outer(np.sqrt(rises * variance), [-1, 1]).ravel()
    limits = np.tile([point[axis] - bounds.low[axis], bounds.high[axis] - point[axis]], len(rises))
    others = tuple(k for k in bounds.free if k != axis)
    shifts = reach(objective, point, axis, others, steps, np.repeat(rises, 2), limits)
    return point[axis] + shifts.reshape(-1, 2)


def reach(
    objective: Objective,
    point: Array,
    axis: int,
    others: Free,
    steps: Array,
    rises: Array,
    limits: Array,
    precision: float = 1e-9,
) -> Array:
    """How far an axis can go from the minimum, refitting the others, before the loss has risen so much.

    There is a search for each entry of `steps`, its first trial and its direction. One that has not
    crossed within its entry of `limits` gives NaN.
    """
    lowest = objective.losses(point[:, None])[0]
    inside = np.repeat(point[:, None], len(steps), axis=1)  # The last fit inside, where the next starts.
    near, far = np.zeros(len(steps)), np.full(len(steps), np.inf)
    near_height, far_height = np.zeros(len(steps)), np.full(len(steps), np.inf)
    distance, going = np.minimum(np.abs(steps), limits), np.arange(len(steps))
    for attempt in range(60):
        trial = inside[:, going]
        trial[axis] = point[axis] + np.sign(steps[going]) * distance[going]
        fit = refit(objective, trial, others)
        # On this scale a parabola is a straight line that crosses 1.
        height = np.sqrt(np.maximum(fit.loss - lowest, 0) / rises[going])
        height[np.isnan(height)] = np.inf
        under, over = going[height < 1], going[height >= 1]
        near[under], near_height[under] = distance[under], height[height < 1]
        inside[:, under] = fit.points[:, height < 1]
        far[over], far_height[over] = distance[over], height[height >= 1]
        found = (np.abs(height - 1) < precision) | (far[going] - near[going] < precision * near[going])
        distance[going[~found & (near[going] >= limits[going])]] = np.nan
        going = going[~found & ~np.isnan(distance[going])]
        if not len(going):
            break
        share = (1 - near_height) / (far_height - near_height)
        share = np.where(np.isfinite(far_height) & (attempt % 4 < 3), share, 0.5)
        outward = np.minimum(near * np.clip(1.05 / near_height, 1.05, 3), limits)
        distance[going] = np.where(np.isfinite(far), near + share * (far - near), outward)[going]
    return np.sign(steps) * distance
