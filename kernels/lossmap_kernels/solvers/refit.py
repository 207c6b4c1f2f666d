"""Damped Gauss-Newton (Levenberg-Marquardt) from many points at once."""

from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array, or_worst
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.threads import check_cancelled

_LEAST_DAMPING = 1e-14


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


def rounding_floor(points: Array, matrices: Array) -> Array:
    """The loss that rounding the parameters alone can add: no smaller gain means anything."""
    return (16 * EPSILON) ** 2 * np.einsum("mkk,km->m", np.abs(matrices), points * points)


def rounding_noise(loss: Array | float, floor: Array | float) -> Any:
    """How far rounding alone can move a computed loss, given its `rounding_floor`."""
    return 1e-14 * np.abs(loss) + np.sqrt(floor * np.abs(loss)) + floor


def damped_step(
    gradient: Array, matrices: Array, damping: Array | float = 0, held: Array | None = None
) -> Array:
    """The step that minimises the quadratic model, with `damping` added to the diagonal. `held` stay put."""
    diagonal = np.einsum("mkk->km", matrices) + damping
    scales = np.where((diagonal > 1e-300) & (diagonal < np.inf), diagonal, np.inf) ** -0.5
    if held is not None:
        scales[held] = 0
    scaled = matrices * scales.T[:, :, None] * scales.T[:, None, :]
    np.einsum("mkk->km", scaled)[:] = 1 + _LEAST_DAMPING * len(gradient)
    return -scales * np.linalg.solve(scaled, (scales * gradient).T[:, :, None])[:, :, 0].T


def _gain(gradient: Array, matrices: Array, step: Array) -> Array:
    return -np.einsum("km,km->m", step, gradient + 0.5 * np.einsum("mjk,km->jm", matrices, step))


def solve_linear(objective: Objective, points: Array, linear: Free) -> None:
    """Move the linear parameters of the points to their least-squares values."""
    if linear:
        points[list(linear)] = 0
        points[list(linear)] = damped_step(*objective.normal(points, linear)[1:])


def refit(
    objective: Objective,
    points: Array,
    free: Free,
    bounds: Bounds | None = None,
    *,
    iterations: int = 200,
    tolerance: float = 1e-12,
) -> Fit:
    """Minimise over `free` from each point, until a full step would gain under `tolerance` × loss.

    Parameters that enter linearly are solved for anew after every step (variable projection), which
    straightens the curved valleys of sums of exponentials.
    """
    bounds = bounds or Bounds.of(objective.moving)
    unbounded = tuple(bounds.unbounded(free))
    if (linear := objective.linear_subset(unbounded)) == free:
        points = points.copy()
        if free:
            points[list(free)] = 0
            points[list(free)] = objective.newton(points, free)[0]
        loss = objective.losses(points)
        return Fit(points, loss, np.isfinite(loss))
    objective, inward, outward = objective.recentred(unbounded)
    points = inward(points)
    solve_linear(objective, points, linear)
    runs = _Runs(objective, points, free, linear, bounds)
    fit = Fit(points, runs.loss.copy(), np.zeros(points.shape[1], bool))
    runs.keep(_usable(runs.loss, runs.gradient, runs.matrices))
    for _ in range(iterations):
        check_cancelled()
        if not len(runs.numbers):
            break
        finished = runs.advance(tolerance)
        fit.points[:, runs.numbers], fit.loss[runs.numbers] = runs.points, runs.loss
        if finished.any():
            fit.converged[runs.numbers[finished]] = runs.arrived[finished]
            runs.keep(~finished)
    points = outward(fit.points)
    return Fit(points, np.where(np.isfinite(points).all(axis=0), fit.loss, np.nan), fit.converged)


def _usable(loss: Array, gradient: Array, matrices: Array) -> Array:
    return np.isfinite(loss + gradient.sum(axis=0) + np.einsum("mkk->m", matrices))


class _Runs:
    """The fits that are still going."""

    def __init__(self, objective: Objective, points: Array, free: Free, linear: Free, bounds: Bounds) -> None:
        self.objective, self.free, self.linear, self.rows = objective, free, linear, list(free)
        self.low, self.high = bounds.low[self.rows, None], bounds.high[self.rows, None]
        self.bounded = len(bounds.unbounded(free)) < len(free)
        self.damped = np.array([k not in linear for k in free])[:, None]
        self.points, self.numbers = points, np.arange(points.shape[1])
        self.loss, self.gradient, self.matrices = objective.normal(points, free)
        self.scales = np.zeros(self.gradient.shape)
        self.damping, self.growth = np.full(len(self.loss), 1e-3), np.full(len(self.loss), 2.0)
        self.stalls = np.zeros(len(self.loss), int)

    def keep(self, kept: Array) -> None:
        self.matrices = self.matrices[kept]
        for name in ("points", "numbers", "loss", "gradient", "scales", "damping", "growth", "stalls"):
            setattr(self, name, getattr(self, name)[..., kept])

    def _step(self, damping: Array | float, chosen: Array | slice = slice(None)) -> tuple[Array, Array]:
        """A step within the bounds, and the gain that it promises."""
        gradient, matrices = self.gradient[:, chosen], self.matrices[chosen]
        at = self.points[self.rows][:, chosen]
        if not self.bounded:
            step = damped_step(gradient, matrices, damping)
            return step, _gain(gradient, matrices, step)
        held = ((at <= self.low) & (gradient > 0)) | ((at >= self.high) & (gradient < 0))
        step = damped_step(gradient, matrices, damping, held)
        held |= ((at <= self.low) & (step < 0)) | ((at >= self.high) & (step > 0))
        step = np.clip(at + damped_step(gradient, matrices, damping, held), self.low, self.high) - at
        return step, _gain(gradient, matrices, step)

    def advance(self, tolerance: float) -> Array:
        """Try a step from every point, and say which have finished. Those in `arrived` did not just stall."""
        # As in MINPACK, a parameter keeps its largest scale, so it cannot run off as its effect fades.
        self.scales = np.maximum(self.scales, np.einsum("mkk->km", self.matrices))
        step, promised = self._step(self.damping * self.scales * self.damped)
        floor = rounding_floor(self.points[self.rows], self.matrices) + self.objective.rounding
        enough = tolerance * np.abs(self.loss) + floor
        small = np.abs(promised) <= enough
        finished = small.copy()
        if small.any():  # Damping alone may have made the step small.
            finished[small] = np.abs(self._step(0, small)[1]) <= enough[small]
        trial = self.points.copy()
        trial[self.rows] = np.clip(trial[self.rows] + step, self.low, self.high)
        solve_linear(self.objective, trial, self.linear)
        loss, gradient, matrices = self.objective.normal(trial, self.free)
        better = (loss < self.loss) & _usable(loss, gradient, matrices)
        trust = np.clip(1 - (2 * (self.loss - loss) / promised - 1) ** 3, 0.1, 2)  # Nielsen's rule.
        self.damping *= np.where(better & (promised > 0), trust, self.growth)
        self.growth = np.where(better, 2, 2 * self.growth)
        # Where even a tiny step fails, start once more from a bold one. Failing again, give up.
        stalled = ~better & (small | (self.damping > 1e30))
        self.stalls += stalled
        self.damping[stalled], self.growth[stalled] = 1e-12, 16
        self.points, self.loss = np.where(better, trial, self.points), np.where(better, loss, self.loss)
        self.gradient = np.where(better, gradient, self.gradient)
        self.matrices = np.where(better[:, None, None], matrices, self.matrices)
        self.arrived, stuck = finished.copy(), ~finished & (self.stalls > 1)
        if stuck.any():  # Rounding can be well above the floor, as in the phase of a wave over Julian dates.
            nearly = 1e-6 * np.abs(self.loss) + 1e12 * floor
            self.arrived[stuck] = np.abs(self._step(0, stuck)[1]) <= nearly[stuck]
        return finished | stuck
