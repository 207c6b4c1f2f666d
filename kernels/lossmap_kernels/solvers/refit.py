"""Damped Gauss-Newton (Levenberg-Marquardt) from many points at once."""

from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, or_worst
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.systems import System
from lossmap_kernels.threads import check_cancelled

_MOST_BLOCKS = 6
"""How often a step is solved again, with the parameters that it took past a bound held there."""

_BY_RUN = (
    *("points", "numbers", "loss", "gradient", "scales", "damping", "growth", "stalls"),
    *("trial", "promised", "floor", "small", "arrived"),
)


class Fit(NamedTuple):
    points: Array
    loss: Array
    converged: Array

    def of(self, chosen: Any) -> "Fit":
        return Fit(*(part[..., chosen] for part in self))

    @property
    def lowest(self) -> "Fit":
        return self.of([or_worst(self.loss).argmin()])

    @classmethod
    def at(cls, points: Array, loss: Array | float) -> "Fit":
        """Of points that are known to be at rest."""
        count = points.shape[1]
        return cls(points, np.broadcast_to(loss, count).copy(), np.ones(count, bool))


def join(*fits: Fit) -> Fit:
    return Fit(*(np.concatenate(parts, axis=-1) for parts in zip(*fits, strict=True)))


def rounding_noise(loss: Array | float, floor: Array | float) -> Any:
    """How far rounding alone can move a computed loss, given its `System.rounding_floor`."""
    return 1e-14 * np.abs(loss) + np.sqrt(floor * np.abs(loss)) + floor


def _gain(gradient: Array, system: System, step: Array) -> Array:
    return -np.einsum("km,km->m", step, gradient + 0.5 * system.times(step))


def solve_linear(objective: Objective, points: Array, linear: Free) -> None:
    """Move the linear parameters of the points to their least-squares values."""
    if linear:
        points[list(linear)] = 0
        _, gradient, system = objective.system(points, linear)
        points[list(linear)] = system.step(gradient)


def refit(
    objective: Objective,
    points: Array,
    free: Free,
    bounds: Bounds | None = None,
    *,
    iterations: int = 200,
    tolerance: float = 1e-12,
    is_warm: bool = False,
) -> Fit:
    """Minimise over `free` from each point, until a full step would gain under `tolerance` × loss.

    Parameters that enter linearly are solved for anew after every step (variable projection), which
    straightens the curved valleys of sums of exponentials. From warm starts, which are near their
    minima, steps are bold from the first.
    """
    bounds = bounds or objective.bounds
    unbounded = tuple(bounds.unbounded(free))
    if (linear := objective.linear_subset(unbounded)) == free:
        points = points.copy()
        if free:
            points[list(free)] = 0
            points[list(free)] = objective.newton(points, free)[0]
        loss = objective.losses(points)
        return Fit(points, loss, np.isfinite(loss))
    objective, inward, outward = objective.recentred(unbounded)
    points, rows = inward(points), list(free)
    points[rows] = np.clip(points[rows], bounds.low[rows, None], bounds.high[rows, None])
    solve_linear(objective, points, linear)
    runs = _Runs(objective, points, free, linear, bounds, is_warm)
    fit = Fit(points, runs.loss.copy(), np.zeros(points.shape[1], bool))
    runs.keep(_usable(runs.loss, runs.gradient, runs.system))

    def record(finished: Array) -> None:
        fit.points[:, runs.numbers], fit.loss[runs.numbers] = runs.points, runs.loss
        if finished.any():
            fit.converged[runs.numbers[finished]] = runs.arrived[finished]
            runs.keep(~finished)

    for _ in range(iterations):
        check_cancelled()
        if len(runs.numbers):
            runs.propose(tolerance)
            if is_warm and runs.arrived.any():
                record(runs.take_slight_steps())
        if not len(runs.numbers):
            break
        record(runs.try_steps())
    points = outward(fit.points)
    return Fit(points, np.where(np.isfinite(points).all(axis=0), fit.loss, np.nan), fit.converged)


def _usable(loss: Array, gradient: Array, system: System) -> Array:
    return np.isfinite(loss + (gradient + system.diagonal).sum(axis=0))


class _Runs:
    """The fits that are still going."""

    def __init__(
        self, objective: Objective, points: Array, free: Free, linear: Free, bounds: Bounds, is_warm: bool
    ) -> None:
        self.objective, self.free, self.linear, self.rows = objective, free, linear, list(free)
        self.low, self.high = bounds.low[self.rows, None], bounds.high[self.rows, None]
        self.kinked = np.isin(free, objective.kinked)[:, None]
        self.bounded = len(bounds.unbounded(free)) < len(free) or self.kinked.any()
        self.damped = np.array([k not in linear for k in free])[:, None]
        self.points, self.numbers = points, np.arange(points.shape[1])
        self.loss, self.gradient, self.system = objective.system(points, free)
        self.scales = np.zeros(self.gradient.shape)
        self.damping = np.full(len(self.loss), 1e-11 if is_warm else 1e-3)
        self.growth, self.is_warm = np.full(len(self.loss), 2.0), is_warm
        self.stalls = np.zeros(len(self.loss), int)

    def keep(self, kept: Array) -> None:
        self.system = self.system.of(kept)
        for name in _BY_RUN:
            if hasattr(self, name):
                setattr(self, name, getattr(self, name)[..., kept])

    def _room(self, at: Array, gradient: Array) -> tuple[Array, Array]:
        """The bounds of one step, which may reach a kink but not pass it, and leaves one only downhill."""
        side = np.where(at == 0, -gradient, at)
        low = np.where(self.kinked & (side >= 0), np.maximum(self.low, 0), self.low)
        return low, np.where(self.kinked & (side <= 0), np.minimum(self.high, 0), self.high)

    def _step(self, damping: Array | float, chosen: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Where a step within the bounds leads, and the gain that it promises."""
        gradient, system = self.gradient[:, chosen], self.system.of(chosen)
        at = self.points[self.rows][:, chosen]
        if not self.bounded:
            step = system.step(gradient, damping)
            return at + step, _gain(gradient, system, step)
        low, high = self._room(at, gradient)
        held, ends = ((at <= low) & (gradient >= 0)) | ((at >= high) & (gradient <= 0)), at
        for _ in range(_MOST_BLOCKS):
            forced = np.where(held, ends - at, 0)
            wanted = np.where(held, ends, at + system.step(gradient + system.times(forced), damping, held))
            ends = np.clip(wanted, low, high)
            if not (blocked := (wanted < low) | (wanted > high)).any():
                break
            held |= blocked
        return ends, _gain(gradient, system, ends - at)

    def propose(self, tolerance: float) -> None:
        """A step from every point. Those that it shows to be at their minimum have `arrived`."""
        # As in MINPACK, a parameter keeps its largest scale, so it cannot run off as its effect fades.
        self.scales = np.maximum(self.scales, self.system.diagonal)
        self.trial = self.points.copy()
        self.trial[self.rows], self.promised = self._step(self.damping * self.scales * self.damped)
        self.floor = self.system.rounding_floor(self.points[self.rows]) + self.objective.rounding
        enough = tolerance * np.abs(self.loss) + self.floor
        self.small = small = np.abs(self.promised) <= enough
        self.arrived = small.copy()
        if small.any():  # Damping alone may have made the step small.
            self.arrived[small] = np.abs(self._step(0, small)[1]) <= enough[small]

    def take_slight_steps(self) -> Array:
        """A last step that hardly moves is not worth a pass over the rows. Says which have finished so."""
        is_slight = self.arrived & (np.abs(self.trial - self.points) <= 1e-5 * np.abs(self.trial)).all(axis=0)
        self.points = np.where(is_slight, self.trial, self.points)
        return is_slight

    def try_steps(self) -> Array:
        """Take those that gain, and say which runs have finished: by arriving, or by stalling."""
        trial, promised = self.trial, self.promised
        solve_linear(self.objective, trial, self.linear)
        loss, gradient, system = self.objective.system(trial, self.free)
        better = (loss < self.loss) & _usable(loss, gradient, system)
        trust = np.clip(1 - (2 * (self.loss - loss) / promised - 1) ** 3, 0.1, 2)  # Nielsen's rule.
        self.damping *= np.where(better & (promised > 0), trust, self.growth)
        self.growth = np.where(better, 2, 2 * self.growth)
        if self.is_warm:  # Boldness ends with the first step that fails.
            self.damping = np.maximum(self.damping, 1e-6 * (~better & (self.stalls == 0)))
        # Where even a tiny step fails, start once more from a bold one. Failing again, give up.
        stalled = ~better & (self.small | (self.damping > 1e30))
        self.stalls += stalled
        self.damping[stalled], self.growth[stalled] = 1e-12, 16
        self.points, self.loss = np.where(better, trial, self.points), np.where(better, loss, self.loss)
        self.gradient = np.where(better, gradient, self.gradient)
        self.system = system.where(better, self.system)
        finished, stuck = self.arrived.copy(), ~self.arrived & (self.stalls > 1)
        if stuck.any():  # Rounding can be well above the floor, as in the phase of a wave over Julian dates.
            nearly = 1e-6 * np.abs(self.loss) + 1e12 * self.floor
            self.arrived[stuck] = np.abs(self._step(0, stuck)[1]) <= nearly[stuck]
        return finished | stuck
