"""Ranges for axes that have none: centred on the optimum, and spanning its 99.73% region."""

import numpy as np

from lossmap.fitting.problem import Problem
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.fitting.refit import Bounds, rounding_floor
from lossmap_kernels.fitting.uncertainty import TAILS, noise, reach, unit_covariance
from lossmap_kernels.objective import Free, Objective

_MARGIN = 1.2
_FARTHEST = 6
"""Where the region stays open, an axis ends at this multiple of the reach of its Gaussian approximation."""


def bounds_of(objective: Objective, axes: list[Array | None]) -> tuple[Bounds, Free]:
    """The box that the axes span, and the parameters that have room to move in it."""
    bounds = Bounds.none(objective.moving)
    for k, values in enumerate(axes):
        if values is not None:
            bounds.low[k], bounds.high[k] = values.min(), values.max()
    return bounds, tuple(k for k in objective.everything if bounds.low[k] < bounds.high[k])


def choose_ranges(problem: Problem, objective: Objective, optimum: Array, free: Free) -> list[Array]:
    loss, _, matrices = objective.normal(optimum[:, None], objective.everything)
    smooth = objective.kind.smooth
    spread = noise(objective, loss[0], len(free), problem.summary.sigma is not None)
    rise = spread.rise(max(1, len(free) - len(problem.roles.profiled)), TAILS[-1])
    covariance = unit_covariance(objective, optimum, free) if smooth else None
    floor = (
        rounding_floor(optimum[:, None], matrices)[0]
        if smooth
        else 1e-16 * np.abs(objective.columns[0]).max()
    )
    exact_fit = not rise > 1e4 * floor

    def half_width(k: int) -> float:
        size = abs(optimum[k]) if abs(optimum[k]) > 1e-9 * np.abs(optimum).max() else 2
        if exact_fit or (smooth and covariance is None):  # The region is a point, or has no end.
            return size / 2
        first = size / 10 if covariance is None else np.sqrt(rise * covariance[free.index(k), free.index(k)])
        limits = np.full(2, first * (_FARTHEST if smooth else 1e3))
        others = tuple(j for j in free if j != k)
        ends = np.abs(
            reach(objective, optimum, k, others, np.array([-first, first]), np.full(2, rise), limits, 0.03)
        )
        if np.isnan(ends).all():
            return min(first, 10 * size)
        return _MARGIN * np.where(np.isnan(ends), limits, ends).max()

    axes = []
    for k, (axis, given, size) in enumerate(
        zip(problem.roles.axes, problem.ranges, problem.shape, strict=True)
    ):
        if given is not None:
            axes.append(given)
            continue
        steps, half = np.linspace(-1, 1, size) if size > 1 else np.zeros(1), half_width(k)
        if axis.scale == "linear":
            values = optimum[k] + half * steps
        else:  # The ratio that reaches as far down or, where that would pass zero, well past it upwards.
            share = half / np.abs(optimum[k])
            values = optimum[k] * max(1 - share, 1 / (1 + 3 * share)) ** -steps
        if not np.isfinite(values).all():
            raise InputError(
                f"grid: no {axis.scale} axis fits around the best {axis.name!r}, {optimum[k]:g}. Give its "
                "range."
            )
        axes.append(values)
    return axes
