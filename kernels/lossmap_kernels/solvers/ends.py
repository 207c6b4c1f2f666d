"""The ends of the profile intervals of parameters, and of quantities that are derived from them."""

from collections.abc import Sequence

import numpy as np

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.solvers.uncertainty import unit_covariance
from lossmap_kernels.solvers.walking import Ends, Estimand, Level, Walk, measure

_AT_ONCE = 128


def find_ends(
    level: Level, quantities: Sequence[Estimand], covariance: Array | None, is_smooth: bool
) -> list[Ends]:
    """`covariance` is that for a unit rise. A loss `is_smooth` unless a threshold passes the rows."""
    objective, optimum, _, free, rise = level
    values, slopes = measure(quantities, optimum[:, None].repeat(len(quantities), axis=1))
    if not rise > objective.rounding:
        return [Ends(value, value) for value in values]
    ends = np.full((len(quantities), 2), np.nan)
    if held := objective.bounds.touched(optimum, free):
        covariance = unit_covariance(objective, optimum, without(free, held))
    if covariance is not None:
        moves = covariance @ slopes
        reaches = np.sqrt(rise * dots(slopes, moves))
        suited = np.flatnonzero((reaches > 0) & ~slopes[held].any(axis=0))
        if is_smooth and len(suited) and _is_well_conditioned(covariance):
            for some in np.split(suited, range(_AT_ONCE, len(suited), _AT_ONCE)):
                chosen, steps = [quantities[k] for k in some], moves[:, some] * rise / reaches[some]
                ends[some] = _by_newton(level, chosen, values[some], reaches[some], steps, held)
    return [
        Walk(level, quantity, covariance).completed(Ends(*known)) if np.isfinite(value) else Ends(*known)
        for quantity, value, known in zip(quantities, values, ends, strict=True)
    ]


def _by_newton(
    level: Level,
    quantities: Sequence[Estimand],
    centres: Array,
    reaches: Array,
    steps: Array,
    held: list[int],
) -> Array:
    """Venzon and Moolgavkar's method: each step goes to the quadratic model's own end. All go in step.

    It starts a parabola's `steps` away, and gives NaN unless the profile is like that, with no bound.
    """
    objective, optimum, least, free, rise = level
    quantities, signs = [*quantities, *quantities], np.repeat([-1, 1], len(centres))
    centres, reaches = np.append(centres, centres), np.append(reaches, reaches)
    points, inner = optimum[:, None] + np.hstack([-steps, steps]), without(free, held)
    sound, rows = objective.bounds.hold(points), list(inner)
    for _ in range(20):
        points = np.where(sound, points, optimum[:, None])
        loss, gradient, system = objective.system(points, inner)
        values, slopes = measure(quantities, points)
        slopes = slopes[rows]
        down, along = system.steps(np.array([gradient, -slopes]))
        left = least + rise - loss - dots(gradient, down) / 2
        step = down + signs * np.sqrt(2 * np.maximum(left, 0) / dots(slopes, along)) * along
        points[rows] += step
        values += dots(slopes, step)
        distances = signs * (values - centres) / reaches
        sound &= (distances > 0.4) & (distances < 2.5) & objective.bounds.hold(points)
        arrived = (dots(step, system.times(step)) < 1e-5 * rise) & (left > 0)
        if arrived[sound].all():
            break
    if held:  # They must still press against their bounds.
        inwards = np.where(optimum <= objective.bounds.low, 1, -1)[held, None]
        sound &= (inwards * objective.slopes(points, tuple(held))[1] >= 0).all(axis=0)
    return np.where(sound & arrived, values, np.nan).reshape(2, -1).T


def _is_well_conditioned(covariance: Array) -> bool:
    """Whether normal equations keep enough digits."""
    errors = np.sqrt(covariance.diagonal())
    scaled = (covariance / errors / errors[:, None])[errors > 0][:, errors > 0]
    return bool(np.linalg.eigvalsh(scaled)[0] > 1e-10)
