"""Ranges for axes that have none: centred on the optimum, and spanning its 99.73% region."""

from collections.abc import Iterator, Sequence

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.solvers.refit import rounding_floor
from lossmap_kernels.solvers.uncertainty import TAILS, noise, reach, unit_covariance

_MARGIN = 1.2
_FARTHEST = 6
"""Where the region stays open, an axis ends at this multiple of the reach of its Gaussian approximation."""


def half_widths(
    objective: Objective, optimum: Array, free: Free, axes: int, wanted: Sequence[int]
) -> Iterator[float]:
    loss, _, matrices = objective.normal(optimum[:, None], objective.everything)
    smooth = objective.kind.smooth
    rise = noise(objective, loss[0], len(free)).rise(sum(k < axes for k in free), TAILS[-1])
    covariance = unit_covariance(objective, optimum, free) if smooth else None
    floor = (
        rounding_floor(optimum[:, None], matrices)[0]
        if smooth
        else 1e-16 * np.abs(objective.rows.targets).max()
    )
    exact_fit = not rise > 1e4 * floor
    for k in wanted:
        size = abs(optimum[k]) if abs(optimum[k]) > 1e-9 * np.abs(optimum).max() else 2
        if exact_fit or (smooth and covariance is None):  # The region is a point, or has no end.
            yield size / 2
            continue
        first = size / 10 if covariance is None else np.sqrt(rise * covariance[free.index(k), free.index(k)])
        limits, others = np.full(2, first * (_FARTHEST if smooth else 1e3)), tuple(j for j in free if j != k)
        ends = np.abs(
            reach(objective, optimum, k, others, np.array([-first, first]), np.full(2, rise), limits, 0.03)
        )
        yield (
            min(first, 10 * size)
            if np.isnan(ends).all()
            else _MARGIN * np.where(np.isnan(ends), limits, ends).max()
        )


def values_around(centre: float, half: float, count: int, log: bool) -> Array:
    steps = np.linspace(-1, 1, count) if count > 1 else np.zeros(1)
    if not log:
        return centre + half * steps
    # The ratio that reaches as far down or, where that would pass zero, well past it upwards.
    share = half / np.abs(centre)
    return centre * max(1 - share, 1 / (1 + 3 * share)) ** -steps
