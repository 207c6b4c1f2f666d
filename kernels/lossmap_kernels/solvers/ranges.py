"""Ranges for axes that have none. Each end follows the profile to just beyond the 99.73% region."""

from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.solvers.choice import rounding_at
from lossmap_kernels.solvers.softening import usual_width
from lossmap_kernels.solvers.tracing import Tracer
from lossmap_kernels.solvers.uncertainty import TAILS, noise, unit_covariance

_MARGIN = 1.2
_REACHES = 1.4 ** np.arange(-4, 10)
"""Where the profile is tried: at multiples of its likely reach, and at powers of ten of the value itself."""
_DECADES = np.array([0.5, 1, 1.5, 2, 3, 4, 6, 9, 12])
_AT_ONCE = 5
_LOPSIDED = 1.3
"""Sides that differ by less than this are made equal."""
_LOG_RATIO, _MOST_LOGARITHM = 50, 300


class Range(NamedTuple):
    low: float
    centre: float
    high: float

    @property
    def suits_log(self) -> bool:
        """Whether it spans decades, so that even steps would crowd the optimum into one end."""
        near, far = sorted((abs(self.low), abs(self.high)))
        return self.low * self.high > 0 and far > _LOG_RATIO * near and abs(self.centre) < 0.15 * far

    def values(self, count: int, log: bool, least: float, most: float) -> Array:
        """Even steps that hold the centre, unless they would then pass a bound. Then they end on that."""
        values = self._through_centre(count, log)
        if least <= values[0] and values[-1] <= most:
            return values
        return (np.geomspace if log else np.linspace)(max(values[0], least), min(values[-1], most), count)

    def _through_centre(self, count: int, log: bool) -> Array:
        low, centre, high = self
        if log:
            # An end that lies beyond zero comes as far down as the other goes up.
            sizes = np.log(np.array([low, high]) / centre).clip(max=_MOST_LOGARITHM)
            low, high = sorted(np.where(np.isfinite(sizes), sizes, -2 * np.nanmax(sizes)))
        else:
            low, high = low - centre, high - centre
        if max(-low, high) < _LOPSIDED * min(-low, high):
            low, high = -max(-low, high), max(-low, high)
        below = round((count - 1) * np.nan_to_num(low / (low - high)))
        steps = np.arange(count) - below
        step = max(-low / below if below else 0, high / steps[-1] if steps[-1] else 0)
        return np.sort(centre * np.exp(step * steps)) if log else centre + step * steps


def ranges_around(minima: Array, wanted: list[int]) -> list[Range]:
    """With no data there is no region, so these show the minima, the optimum first, with room around them."""
    ranges = []
    for values in minima[wanted]:
        margin = max(np.ptp(values) / 3, 2 * max(abs(values[0]), 1) - np.ptp(values))
        ranges.append(Range(values.min() - margin, values[0], values.max() + margin))
    return ranges


def find_ranges(
    objective: Objective, optimum: Array, free: Free, axes: int, wanted: list[int]
) -> list[Range]:
    if width := usual_width(objective, optimum):
        objective = objective.softened(width / 3)  # Which is as good for a range, and far quicker to follow.
    loss, rounding = (part[0] for part in rounding_at(objective, optimum[:, None], free))
    rise = _MARGIN**2 * noise(objective, loss, len(free)).rise(sum(k < axes for k in free), TAILS[-1])
    covariance = unit_covariance(objective, optimum, free) if objective.kind.smooth else None
    if not rise > 100 * rounding / np.sqrt(len(objective.rows)):  # The rows' roundings mostly cancel.
        rise = _rise_of_an_exact_fit(objective, axes)
        if covariance is not None and not objective.is_solvable(objective.everything[axes:]):
            # A thin valley would lead far away for so much, to where parameters merge or overflow.
            within_a_fifth = [(optimum[k] / 5) ** 2 / covariance[k, k] for k in wanted]
            rise = min([rise, *(each for each in within_a_fifth if each > 1e6 * rounding)])
    ranges = []
    for k in wanted:
        tracer = Tracer(objective, optimum, loss, k, free)
        move = np.zeros(len(optimum))  # To where a parabola would have risen so much.
        if covariance is not None:
            move = np.nan_to_num(covariance[k] * np.sqrt(rise / covariance[k, k]), posinf=0, neginf=0)
        ends = _ends(tracer, rise, move) if rise > 0 else np.full(2, np.nan)
        half = abs(optimum[k]) / 2 if abs(optimum[k]) > 1e-9 * np.abs(optimum).max() else 1
        is_a_point = ends.sum() < 1e-14 * abs(optimum[k])  # As when only rounding has made it low.
        below, above = np.where(np.isfinite(ends) & ~is_a_point, ends, half)
        ranges.append(Range(optimum[k] - below, optimum[k], optimum[k] + above))
    return ranges


def _rise_of_an_exact_fit(objective: Objective, axes: int) -> float:
    """Its region is a point, so the grid shows the shape of its valley."""
    targets = objective.rows.take(objective.rows.targets)
    if not objective.kind.smooth:
        return float(0.3 * np.std(targets) * objective.scale * len(targets))
    # Where cells are refitted by steps, those far from the optimum take more of them.
    share = 0.1 if objective.is_solvable(objective.everything[axes:]) else 1e-3
    return float(share * objective.rounding * np.var(targets) / np.mean((EPSILON * targets) ** 2))


def _ends(tracer: Tracer, rise: float, move: Array) -> Array:
    """The distances down and up at which the profile has risen so much; NaN on a side that is flat."""
    if 0 < (reach := move[tracer.k]) < min(tracer.room(-1), tracer.room(1)):
        starts = tracer.optimum[:, None] + np.outer(move, [-1, 1])
        rises, _ = tracer.rises(starts, starts[tracer.k])
        heights = np.sqrt(rises / rise)
        if (np.abs(heights - 1) < 0.1).all():  # A parabola, as it mostly is.
            return reach / heights
    return np.array([_end(tracer, sign, rise, reach) for sign in (-1, 1)])


def _end(tracer: Tracer, sign: int, rise: float, reach: float) -> float:
    size, towards_zero = abs(tracer.value), sign * tracer.value < 0
    reach = max(reach, tracer.reach_alone(sign, rise))
    by_value = size * (1 - 10**-_DECADES) if towards_zero else size * (10**_DECADES - 1)
    distances = np.union1d(reach * _REACHES, by_value[by_value > 0.05 * min(reach, size)])
    distances = np.unique(distances[distances < tracer.farthest(reach)].clip(max=tracer.room(sign)))
    if not len(distances := distances[distances > 0]):
        return np.nan if tracer.room(sign) else 0
    is_convex = tracer.objective.is_convex((tracer.k, *tracer.others))
    inside, trace = tracer.optimum[:, None], [(0.0, 0.0)]
    at_once = _AT_ONCE if tracer.objective.farthest == np.inf else 1  # A function may be slow far out.
    for batch in np.split(distances, range(at_once, len(distances), at_once)):
        rises, points = tracer.rises(inside, tracer.value + sign * batch)
        for distance, risen, point in zip(batch, rises, points.T, strict=True):
            if not risen < rise:
                return tracer.edge(inside, sign, trace[-1][0], distance, rise)
            # If another parameter grows without bound as this one nears zero, the far side is no neighbour.
            is_near_zero = towards_zero and 0.98 * size < distance < size
            nearer = (size - trace[-1][0]) / (size - distance) if is_near_zero else 1
            if nearer > 2 and not is_convex and np.abs(point / inside[:, 0]).max() > 0.8 * nearer:
                return _plateau(trace, rise)
            inside = point[:, None]
            trace.append((distance, risen))
            if distance > max(10 * size, reach) and _has_levelled(trace, rise):
                return _plateau(trace, rise)  # Farther out, only rounding would make it rise.
    return tracer.room(sign) if distances[-1] == tracer.room(sign) else _plateau(trace, rise)


def _has_levelled(trace: list[tuple[float, float]], rise: float) -> bool:
    """Whether going ten times as far has just changed nothing."""
    distances, rises = np.array(trace).T
    first = np.searchsorted(distances, distances[-1] / 10, "right") - 1
    return bool(first > 0 and np.ptp(rises[first:]) <= 0.03 * rises[-1] + 1e-9 * rise)


def _plateau(trace: list[tuple[float, float]], rise: float) -> float:
    """On a side that stays open, where the profile has done most of its rising."""
    top = max(risen for _, risen in trace)
    return next(distance for distance, risen in trace if risen >= 0.7 * top) if top > 1e-3 * rise else np.nan
