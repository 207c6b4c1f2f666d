"""One quantity's interval where its profile is no parabola: by walking along that, refit after refit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.solvers.tether import Measure, Tethered
from lossmap_kernels.solvers.tracing import Tracer

Estimand = int | Measure
"""A parameter by its position, or a derived quantity."""

_REACHES = np.concatenate([1.5 ** np.arange(-1, 6), 4.0 ** np.arange(2, 18)])
_TOWARDS_ZERO = np.array([0.5, 0.8, 0.95, 0.995])
_MOST_SHORT_STEPS = 24
_STIFFNESS = 100
_MOST_DECADES = 120
"""The square of a value that lies further from 1 is near the end of float64."""


class Ends(NamedTuple):
    """A bound where that comes first, and NaN where there is none."""

    low: float
    high: float
    other: float = np.nan
    """Where the open side goes on round infinity, as a ratio's may: the end of the piece that comes back."""


class Level(NamedTuple):
    """A rise of the loss above an optimum."""

    objective: Objective
    optimum: Array
    loss: float
    free: Free
    rise: float


@dataclass(frozen=True)
class Walk:
    """For a derived quantity, points have one more row: the place of the spring that pulls at it."""

    level: Level
    quantity: Estimand
    covariance: Array | None
    """For a unit rise."""

    def completed(self, known: Ends) -> Ends:
        (low, far_below), (high, far_above) = (
            self._outwards(sign) if np.isnan(end) else (end, None)
            for sign, end in ((-1, known.low), (1, known.high))
        )
        for far, closed in ((far_below, high), (far_above, low)):
            if far is not None and np.isfinite(closed):
                return Ends(low, high, self._round_infinity(far, closed))
        return Ends(low, high)

    def _outwards(self, sign: int) -> tuple[float, Array | None]:
        """To the first place above the level. If the profile stays below, a point far out comes instead."""
        reach, rise = self._first_reach(sign), self.level.rise
        tracer = self._tracer(reach)
        inside, start, room, before = tracer.optimum[:, None], tracer.value, tracer.room(sign), 0.0
        low, high = (end[tracer.k] for end in tracer.objective.bounds)
        goals, short_steps = _distances(tracer, sign, reach), 0
        while goals:
            gone, step = abs(self._value(inside) - start), self._reach_at(inside)
            if short_steps < _MOST_SHORT_STEPS and step < min(0.9 * reach, goals[0] - gone):  # It slows down.
                distance, short_steps = gone + step / 3, short_steps + 1
            else:
                distance = goals.pop(0)
            value = np.clip([start + sign * distance], low, high)
            local = min(reach, max(step, 1e-9 * reach))
            risen, point = self._tracer(local).rises(inside, value)
            if risen[0] >= rise:
                return self._end_between(inside, point, value, local), None
            inside, reached = point, self._value(point)
            is_held_back = abs(reached - start) < 1e-4 * distance  # A spring pulls in vain at a bound.
            if is_held_back or distance == room:
                return reached, None
            is_far = abs(reached - start) > max(distance / 2, 1e3 * reach, 1e3 * abs(start))
            if is_far and abs(risen[0] - before) < 1e-4 * rise and room == np.inf:
                return np.nan, inside  # Further out, only rounding could make it rise.
            before = risen[0]
        return np.nan, None

    def _end_between(self, inside: Array, outside: Array, value: Array, reach: float) -> float:
        """A spring for that `reach` held `outside` at `value`. NaN if only overflow ends a flat profile."""
        shrinking = np.clip(self._reach_at(outside) / reach, 1e-6, 1)
        tracer, rise, inside = self._tracer(shrinking * reach), self.level.rise, inside.copy()
        inside[tracer.k] = self._value(inside)  # The stiffer spring must not move either past the end.
        value = value - np.nan_to_num((1 - shrinking**2) * (value - self._value(outside)), posinf=0, neginf=0)
        end = tracer.crossings(inside, value, np.array([rise]))
        risen, points = tracer.rises(inside, np.append(end, 0.99 * end + 0.01 * inside[tracer.k]))
        sizes = np.abs(points[points[:, 1] != 0, 1])
        if not np.isclose(risen[0], rise, 1e-3, 0) and (np.abs(np.log10(sizes)) > _MOST_DECADES).any():
            return np.nan
        return self._value(points[:, :1])

    def _round_infinity(self, far: Array, closed: float) -> float:
        """From the mirror image of a point far out, back towards the interval's closed end."""
        tracer = self._tracer(1)
        has_run_off = np.abs(np.log10(np.abs(far / tracer.optimum[:, None]))) > 1.5
        inside = np.where(has_run_off, -far, far)
        if not tracer.objective.bounds.hold(inside)[0]:
            return np.nan
        for number, value in enumerate(closed + (inside[tracer.k] - closed) * 0.4 ** np.arange(40)[:, None]):
            reach = abs(value[0] - closed)
            risen, point = self._tracer(reach).rises(inside, value)
            if risen[0] >= self.level.rise:
                end = self._end_between(inside, point, value, reach) if number else np.nan
                return np.nan if np.isclose(end, -closed, 1e-3, 0) else end  # Its sign then means nothing.
            inside = point
        return np.nan

    def _tracer(self, reach: float) -> Tracer:
        objective, optimum, loss, free, rise = self.level
        if isinstance(self.quantity, int):
            return Tracer(objective, optimum, loss, self.quantity, free)
        tethered = Tethered(objective, optimum, self.quantity, _STIFFNESS * rise / reach**2)
        return Tracer(tethered, tethered.reference, loss, objective.moving, free)

    def _value(self, point: Array) -> float:
        return float(measure([self.quantity], point[: len(self.level.optimum)])[0][0])

    def _reach_at(self, point: Array) -> float:
        """How far a parabola would let it go, by its slopes at a point. Infinite if that is unknown."""
        if self.covariance is None:
            return np.inf
        slopes = measure([self.quantity], point[: len(self.level.optimum)])[1][:, 0]
        reach = float(np.sqrt(self.level.rise * slopes @ self.covariance @ slopes))
        return reach if reach > 0 else np.inf

    def _first_reach(self, sign: int) -> float:
        """Without a covariance, as far as the parameters move it one at a time."""
        objective, optimum, loss, free, rise = self.level
        if (reach := self._reach_at(optimum[:, None])) < np.inf:
            return reach
        value, slopes = measure([self.quantity], optimum[:, None])
        moves = []
        for k in (k for k in free if slopes[k, 0]):
            tracer = Tracer(objective, optimum, loss, k, free)
            alone = tracer.reach_alone(sign, rise) or tracer.reach_alone(-sign, rise)
            moves.append(abs(slopes[k, 0]) * alone)
        return max(moves, default=0) or abs(value[0]) or 1


def _distances(tracer: Tracer, sign: int, reach: float) -> list[float]:
    """Ever longer steps, up to any bound. They shorten towards zero, so as not to leap a pole there."""
    distances, room = reach * _REACHES, tracer.room(sign)
    if -2 * reach < sign * tracer.value < 0:
        distances = np.union1d(distances, abs(tracer.value) * _TOWARDS_ZERO)
    return [*distances[distances < min(room, tracer.farthest(reach))], *[room] * (room < np.inf)]


def measure(quantities: Sequence[Estimand], points: Array) -> tuple[Array, Array]:
    """Each quantity at its own point."""
    values, slopes = np.empty(len(quantities)), np.zeros(points.shape)
    for number, quantity in enumerate(quantities):
        if isinstance(quantity, int):
            values[number], slopes[quantity, number] = points[quantity, number], 1
        else:
            values[[number]], slopes[:, [number]] = quantity(points[:, [number]])
    return values, slopes
