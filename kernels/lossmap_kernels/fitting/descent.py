"""Optimisers walking on the surface: one with its path kept, or one from every cell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array, dots
from lossmap_kernels.fitting.refit import damped_step, refit, rounding_floor
from lossmap_kernels.objective import Free, Objective, Quadratic
from lossmap_kernels.optimizers import Optimizer
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.triangles import eliminate

DEFAULT_TOLERANCE = 1e-9
MAX_PATH_POINTS = 2000

_LONGEST_STEP = 0.1
"""A backtracking step crosses at most this share of an axis, so it follows the surface that is drawn."""


@dataclass(frozen=True)
class RunSettings:
    rule: Optimizer
    steps: int
    tolerance: float | None = None
    batch_size: int | None = None
    seed: int = 0


class Path(NamedTuple):
    points: Array
    """With the profiled parameters after the axes."""
    loss: Array
    step: Array
    status: Literal["converged", "max_steps", "diverged"]


def newton_gain(objective: Objective, points: Array, free: Free) -> tuple[Array, Array]:
    """What a Newton step from each point would gain, and the gain below which rounding rules."""
    _, gradient, hessians = objective.normal(points, free, exact=True)
    scales = np.einsum("mkk->mk", hessians) ** -0.5
    scaled = hessians * scales[:, :, None] * scales[:, None, :]
    sound = np.isfinite(scaled).all(axis=(1, 2))
    sound[sound] = np.linalg.eigvalsh(scaled[sound])[:, 0] > 1e-10
    gain = np.empty(len(sound))
    gain[sound] = -0.5 * dots(gradient[:, sound], damped_step(gradient[:, sound], hessians[sound]))
    if not sound.all():  # Not a bowl, or a valley too thin for the Hessian to show: ask Gauss-Newton, by QR.
        gain[~sound] = objective.newton(points[:, ~sound], free)[1]
    return gain, rounding_floor(points[list(free)], hessians)


def has_converged(
    objective: Objective, points: Array, loss: Array, tolerance: float, free: Free = ()
) -> Array:
    """Whether a Newton step would gain less than `tolerance` × loss. A loss with kinks has no such step."""
    if not objective.kind.smooth:
        return np.zeros(points.shape[1], bool)
    gain, floor = newton_gain(objective, points, free or objective.everything)
    return np.isfinite(loss) & (gain <= tolerance * loss + floor)


class Walkers:
    """Runs of one optimiser from several points, in step. They move the first `len(spans)` parameters."""

    def __init__(self, objective: Objective, settings: RunSettings, points: Array, spans: Array) -> None:
        self.objective, self.rule, self.step = objective, settings.rule, 0
        self.axes, self.profiled = objective.everything[: len(spans)], objective.everything[len(spans) :]
        self.reach = _LONGEST_STEP * spans[:, None]
        self.points = self._settled(points)
        self.loss, self.gradient = objective.slopes(self.points, self.axes)
        self.state = self.rule.init(self.gradient)
        self.rates = np.full(points.shape[1], 1e200)
        self.gradient_alone = objective.gradient_alone(self.axes)
        if settings.batch_size and settings.batch_size < objective.rows:
            batches = _batches(objective, settings.batch_size, settings.seed)
            self.gradient_alone = lambda points: next(batches).slopes(points, self.axes)[1]

    def keep(self, kept: Array) -> None:
        self.points, self.loss, self.gradient = self.points[:, kept], self.loss[kept], self.gradient[:, kept]
        self.state, self.rates = tuple(part[:, kept] for part in self.state), self.rates[kept]

    def _settled(self, points: Array) -> Array:
        """With the profiled parameters at their best, the plain gradient is the profile's own."""
        return refit(self.objective, points, self.profiled, iterations=30).points if self.profiled else points

    def _moved(self, points: Array, shift: Array) -> Array:
        if not self.profiled:
            return points - shift
        return self._settled(np.vstack([points[: len(shift)] - shift, points[len(shift) :]]))

    def advance(self, steps: int) -> tuple[Array, Array]:
        """Take some steps. Returns the points, as (step, parameter, run), and their losses."""
        alone, path, losses = self.gradient_alone, [], []
        rate = (
            None if self.rule.rate is None else np.array(self.rule.rate)
        )  # NumPy converts a float each time.
        for step in range(self.step + 1, self.step + steps + 1):
            check_cancelled()
            if rate is None:
                rates = 1 / np.maximum(
                    0.8 / self.rates, np.maximum.reduce(np.abs(self.gradient) / self.reach)
                )
                state = self._backtrack(self.points, self.loss, self.gradient, rates)
                self.points, self.loss, self.gradient, self.rates = state
            else:
                gradient = alone(self.points) if alone else self.gradient
                direction, self.state = self.rule.update(gradient, self.state, step)
                self.points = self._moved(self.points, rate * direction)
                if not alone:
                    self.loss, self.gradient = self.objective.slopes(self.points, self.axes)
            path.append(self.points)
            losses.append(self.loss)
        self.step, points = self.step + steps, np.array(path)
        if rate is None or not alone:
            return points, np.array(losses)
        return points, self.objective.losses(points.swapaxes(0, 1).reshape(len(self.points), -1)).reshape(
            steps, -1
        )

    def _backtrack(self, start: Array, loss: Array, gradient: Array, rates: Array) -> tuple[Array, ...]:
        """One step down the gradient, its rate cut until Armijo's condition holds or nothing can help."""
        promised = rates * dots(gradient, gradient)
        while True:
            points = self._moved(start, rates * gradient)
            lower, slopes = self.objective.slopes(points, self.axes)
            good = loss - lower >= 0.1 * promised
            if np.count_nonzero(good) == len(good):
                return points, lower, slopes, rates
            hopeful = (promised > EPSILON * loss) & (promised < np.inf)  # A gain that would show.
            cut = 1 - 0.6 * hopeful
            if np.count_nonzero(good):
                step = points, lower, slopes, rates
                rest = self._backtrack(*(part[..., ~good] for part in (start, loss, gradient, cut * rates)))
                for whole, part in zip(step, rest, strict=True):
                    whole[..., ~good] = part
                return step
            if not np.count_nonzero(hopeful):
                return start, loss, gradient, rates
            check_cancelled()
            rates, promised = cut * rates, cut * promised


def _batches(objective: Objective, size: int, seed: int) -> Iterator[Objective]:
    """Epoch after epoch: the rows in a fresh order, cut into batches, the last of which may be short."""
    random = np.random.default_rng(seed)
    while True:
        order = random.permutation(objective.rows)
        for first in range(0, objective.rows, size):
            yield objective.over(order[first : first + size])


def first_converged(path: Array, losses: Array, test: Callable[[Array, Array, Array], Array]) -> Array:
    """For each run, the step of a stretch by which it had converged, or the stretch's length.

    `test` takes points, their losses and the runs that they belong to. Only runs that end converged are
    searched, by bisection.
    """
    length, runs = len(path), np.arange(path.shape[2])
    found = np.where(test(path[-1], losses[-1], runs), length - 1, length)
    runs = runs[found < length]
    for stride in 2 ** np.arange((length - 1).bit_length())[::-1]:
        if len(early := runs[found[runs] >= stride]):
            steps = found[early] - stride
            found[early] -= stride * test(path[steps, :, early].T, losses[steps, early], early)
    return found


def descend(objective: Objective, settings: RunSettings, start: Array, spans: Array) -> Path:
    """One run. Its path is thinned to every 2ᵏ-th step when it is long, keeping both ends."""
    walkers = Walkers(objective, settings, start[:, None], spans)
    tolerance = settings.tolerance or DEFAULT_TOLERANCE
    kept = last = np.r_[0, walkers.loss, walkers.points[:, 0]][None]  # Rows of step, loss and point.
    stride, finite, converged = 1, bool(np.isfinite(walkers.loss[0])), False

    def test(points: Array, loss: Array, _: Array | None = None) -> Array:
        return has_converged(objective, points, loss, tolerance)

    while finite and not converged and walkers.step < settings.steps:
        length = min(
            settings.steps - walkers.step, max(16, min(walkers.step, 64)) if settings.tolerance else 256
        )
        stretch, losses = walkers.advance(length)
        rows = np.column_stack([np.arange(walkers.step - length, walkers.step) + 1, losses, stretch[:, :, 0]])
        end = int(np.argmin(np.append(np.isfinite(rows).all(axis=1), False)))
        finite = end == length
        if finite and settings.tolerance:
            end = first_converged(stretch, losses, test)[0] + 1
            converged = end <= length
        last = np.vstack([last, rows[:end]])[-1:]
        kept = np.vstack([kept, rows[:end][rows[:end, 0] % stride == 0]])
        while len(kept) >= MAX_PATH_POINTS:
            kept, stride = kept[::2], 2 * stride
    kept = kept if kept[-1, 0] == last[0, 0] else np.vstack([kept, last])
    path = Path(kept[:, 2:].T, kept[:, 1], kept[:, 0].astype(np.int64), "max_steps")
    if finite and (converged or test(path.points[:, -1:], path.loss[-1:])[0]):
        return path._replace(status="converged")
    return (
        path._replace(status="diverged") if not finite or _blew_up(objective, settings, path, spans) else path
    )


def _blew_up(objective: Objective, settings: RunSettings, path: Path, spans: Array) -> bool:
    """Whether a run that stayed finite is nonetheless on its way out."""
    rule, loss = settings.rule, path.loss
    if rule.rate is None or len(loss) < 2:
        return False
    if rule.name == "gd" and not settings.batch_size:  # A stable run never rises.
        limit = stable_rate(objective, len(spans))
        return bool(
            loss[-1] > loss[0] * (1 + 1e-9) if limit is None else rule.rate > limit and loss[-1] > loss[-2]
        )
    # The others jitter, so it takes ending far higher and far off the grid.
    far = np.abs(path.points[: len(spans), -1] - path.points[: len(spans), 0]) > 2 * spans
    return bool(loss[-1] > 100 * loss[0] and far.any())


def reduced_hessian(objective: Objective, point: Array, axes: int) -> Array:
    """Gauss-Newton's Hessian along the axes, with any profiled parameters following."""
    order = objective.everything[axes:] + objective.everything[:axes]
    triangle = eliminate(objective.triangles(point[:, None], order), objective.moving - axes)[1][0, :, :-1]
    return 2 * triangle.T @ triangle


def stable_rate(objective: Objective, axes: int) -> float | None:
    """2/λmax, the rate above which full-batch `gd` diverges on a quadratic problem."""
    if not isinstance(objective, Quadratic):
        return None
    return float(
        2 / np.linalg.eigvalsh(reduced_hessian(objective, objective.values[: objective.moving], axes))[-1]
    )


def working_rate(objective: Objective, settings: RunSettings, start: Array, spans: Array) -> float | None:
    """A round rate, below that of a diverged run, at which a trial run does go downhill."""
    rate = settings.rule.rate or 1
    steepest = np.nan_to_num(reduced_hessian(objective, start, len(spans)))
    rate = min(rate / 2, 1 / (np.linalg.eigvalsh(steepest)[-1] + 1e-300))
    for _ in range(12):
        rate = float(f"{rate:.1g}")
        trial = replace(
            settings, rule=replace(settings.rule, learning_rate=rate), steps=min(settings.steps, 1000)
        )
        path = descend(objective, trial, start, spans)
        if path.status != "diverged" and path.loss[-1] <= path.loss[0]:
            return rate
        rate /= 4
    return None
