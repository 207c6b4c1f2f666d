"""The ends of the profile intervals of parameters, and of quantities that are derived from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.objective.bounds import without
from lossmap_kernels.solvers.tether import Measure, Tethered
from lossmap_kernels.solvers.tracing import Tracer
from lossmap_kernels.solvers.uncertainty import unit_covariance

Estimand = int | Measure
"""A parameter by its position, or a derived quantity."""

_AT_ONCE = 128
_REACHES = np.concatenate([1.5 ** np.arange(-1, 6), 4.0 ** np.arange(2, 18)])
_STIFFNESS = 100


@dataclass(frozen=True)
class Level:
    """A rise of the loss above an optimum."""

    objective: Objective
    optimum: Array
    loss: float
    free: Free
    rise: float

    def ends(self, quantities: Sequence[Estimand], covariance: Array | None, is_smooth: bool) -> Array:
        """A low and a high one for each: a bound where that comes first, and NaN where there is none.

        `covariance` is that for a unit rise. A loss `is_smooth` unless a threshold passes the rows.
        """
        values, slopes = _measure(quantities, self.optimum[:, None].repeat(len(quantities), axis=1))
        if not self.rise > self.objective.rounding:
            return np.column_stack([values, values])
        ends, reaches = np.full((len(quantities), 2), np.nan), np.zeros(len(quantities))
        if held := self.objective.bounds.touched(self.optimum, self.free):
            covariance = unit_covariance(self.objective, self.optimum, without(self.free, held))
        if covariance is not None:
            moves = covariance @ slopes
            reaches = np.sqrt(self.rise * dots(slopes, moves))
            suited = np.flatnonzero((reaches > 0) & ~slopes[held].any(axis=0))
            if is_smooth and len(suited) and _is_well_conditioned(covariance):
                for some in np.split(suited, range(_AT_ONCE, len(suited), _AT_ONCE)):
                    chosen, steps = [quantities[k] for k in some], moves[:, some] * self.rise / reaches[some]
                    ends[some] = self._by_newton(chosen, values[some], reaches[some], steps, held)
        for number, side in np.argwhere(np.isnan(ends) & np.isfinite(values)[:, None]):
            ends[number, side] = self._by_walking(quantities[number], 2 * side - 1, reaches[number])
        return ends

    def _by_newton(
        self, quantities: Sequence[Estimand], centres: Array, reaches: Array, steps: Array, held: list[int]
    ) -> Array:
        """Venzon and Moolgavkar's method: each step goes to the quadratic model's own end. All go in step.

        It starts a parabola's `steps` away, and gives NaN unless the profile is like that, with no bound.
        """
        quantities, signs = [*quantities, *quantities], np.repeat([-1, 1], len(centres))
        centres, reaches = np.append(centres, centres), np.append(reaches, reaches)
        points, inner = self.optimum[:, None] + np.hstack([-steps, steps]), without(self.free, held)
        sound, rows = self.objective.bounds.hold(points), list(inner)
        for _ in range(20):
            points = np.where(sound, points, self.optimum[:, None])
            loss, gradient, system = self.objective.system(points, inner)
            values, slopes = _measure(quantities, points)
            slopes = slopes[rows]
            down, along = system.steps(np.array([gradient, -slopes]))
            left = self.loss + self.rise - loss - dots(gradient, down) / 2
            step = down + signs * np.sqrt(2 * np.maximum(left, 0) / dots(slopes, along)) * along
            points[rows] += step
            values += dots(slopes, step)
            distances = signs * (values - centres) / reaches
            sound &= (distances > 0.4) & (distances < 2.5) & self.objective.bounds.hold(points)
            arrived = (dots(step, system.times(step)) < 1e-5 * self.rise) & (left > 0)
            if arrived[sound].all():
                break
        if held:  # They must still press against their bounds.
            inwards = np.where(self.optimum <= self.objective.bounds.low, 1, -1)[held, None]
            sound &= (inwards * self.objective.slopes(points, tuple(held))[1] >= 0).all(axis=0)
        return np.where(sound & arrived, values, np.nan).reshape(2, -1).T

    def _by_walking(self, quantity: Estimand, sign: int, reach: float) -> float:
        """Outwards, each refit starting from the last, to the first place that is above the level."""
        if isinstance(quantity, int):
            tracer = Tracer(self.objective, self.optimum, self.loss, quantity, self.free)
            reach = reach or tracer.reach_alone(sign, self.rise) or abs(tracer.value) or 1
        else:
            reach = reach or self._reach_alone(quantity)
            tethered = Tethered(self.objective, self.optimum, quantity, _STIFFNESS * self.rise / reach**2)
            tracer = Tracer(tethered, tethered.reference, self.loss, self.objective.moving, self.free)
        inside, before = tracer.optimum[:, None], 0.0
        distances, room = reach * _REACHES, tracer.room(sign)
        distances = distances[distances < min(room, tracer.farthest(reach))]
        low, high = (end[tracer.k] for end in tracer.objective.bounds)
        for distance in np.append(distances, room) if room < np.inf else distances:
            value = np.clip([tracer.value + sign * distance], low, high)
            risen, point = tracer.rises(inside, value)
            if risen[0] >= self.rise:
                end = tracer.crossings(inside, value, np.array([self.rise]))
                return _measure([quantity], tracer.rises(inside, end)[1][: len(self.optimum)])[0][0]
            inside = point
            reached = _measure([quantity], inside[: len(self.optimum)])[0][0]
            is_held_back = abs(reached - tracer.value) < 1e-4 * distance  # A tether pulls in vain at a bound.
            if is_held_back or distance == room:
                return reached
            is_far = abs(reached - tracer.value) > max(distance / 2, 1e3 * reach, 1e3 * abs(tracer.value))
            if is_far and abs(risen[0] - before) < 1e-4 * self.rise and room == np.inf:
                break  # Further out, only rounding could make it rise.
            before = risen[0]
        return np.nan

    def _reach_alone(self, quantity: Measure) -> float:
        """How far the parameters move a quantity, one at a time with the others held."""
        value, slopes = quantity(self.optimum[:, None])
        moves = []
        for k in (k for k in self.free if slopes[k, 0]):
            tracer = Tracer(self.objective, self.optimum, self.loss, k, self.free)
            reach = tracer.reach_alone(1, self.rise) or tracer.reach_alone(-1, self.rise)
            moves.append(abs(slopes[k, 0]) * reach)
        return max(moves, default=0) or abs(value[0]) or 1


def _is_well_conditioned(covariance: Array) -> bool:
    """Whether normal equations keep enough digits."""
    errors = np.sqrt(covariance.diagonal())
    scaled = (covariance / errors / errors[:, None])[errors > 0][:, errors > 0]
    return bool(np.linalg.eigvalsh(scaled)[0] > 1e-10)


def _measure(quantities: Sequence[Estimand], points: Array) -> tuple[Array, Array]:
    """Each quantity at its own point."""
    values, slopes = np.empty(len(quantities)), np.zeros(points.shape)
    for number, quantity in enumerate(quantities):
        if isinstance(quantity, int):
            values[number], slopes[quantity, number] = points[quantity, number], 1
        else:
            values[[number]], slopes[:, [number]] = quantity(points[:, [number]])
    return values, slopes
