"""Optimisers walking on the surface: one with its path kept, or one from every cell."""

from dataclasses import replace
from itertools import count, product
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array, dots, nudged
from lossmap_kernels.objective import Objective
from lossmap_kernels.solvers.chord import Chord
from lossmap_kernels.solvers.convergence import first_converged, has_converged
from lossmap_kernels.solvers.curvature import stable_rate, steepest_curvature
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.line_search import Backtracking, Footing
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.threads import check_cancelled

DEFAULT_TOLERANCE = 1e-9
MAX_PATH_POINTS = 2000

_DEFAULT_STEPS = 200
_SLIGHT_ROWS = 2e7
"""Passing over this many goes unnoticed."""
_ROWS_A_CALL = 10_000
"""What the Python around a pass is worth."""

_BACKTRACKING = Backtracking(enough=0.1, cut=0.4, rounding=EPSILON)
_LONGEST_STEP = 0.1
"""A backtracking step crosses at most this share of an axis, so it follows the surface that is drawn."""


class Path(NamedTuple):
    points: Array
    """With the profiled parameters after the axes."""
    loss: Array
    step: Array
    status: Literal["converged", "max_steps", "diverged"]


class Walkers:
    """Runs of one optimiser from several points, in step. They move the parameters of the grid's axes."""

    def __init__(self, grid: Grid, settings: RunSettings, points: Array) -> None:
        self.objective, self.rule, self.step = grid.objective, settings.rule, 0
        self.axes, self.profiled = grid.swept, grid.profiled
        self.refitted = grid.refitted
        self.reach = _LONGEST_STEP * grid.spans[:, None]
        self.is_bounded = len(self.objective.bounds.unbounded(self.axes)) < len(self.axes)
        points = self._moved(points, np.zeros((len(self.axes), 1)))
        self.at = Footing(points, *self._slopes(points), np.full(points.shape[1], 1e200))
        self.state = self.rule.init(self.at.gradient)
        self.gradient_alone = self.objective.gradient_alone(self.axes)
        if (size := settings.batch_size) and size < len(self.objective.rows):
            shuffle = np.random.default_rng(settings.seed).permutation
            batches = (batch for _ in count() for batch in self.objective.epoch(size, shuffle))
            self.gradient_alone = lambda points: next(batches).slopes(points, self.axes)[1]

    def keep(self, kept: Array) -> None:
        self.at, self.state = self.at.of(kept), tuple(part[:, kept] for part in self.state)

    def _moved(self, points: Array, shift: Array) -> Array:
        """With the profiled parameters at their best, the plain gradient is the profile's own."""
        if not (self.profiled or self.is_bounded):
            return points - shift
        if self.profiled:
            shift = np.vstack([shift, np.zeros((len(self.profiled), shift.shape[1]))])
        points = points - shift
        if self.is_bounded:
            points = np.clip(points.T, *self.objective.bounds).T
        return self.refitted(points) if self.profiled else points

    def _slopes(self, points: Array) -> tuple[Array, Array]:
        loss, gradient = self.objective.slopes(points, self.axes)
        if self.is_bounded:
            gradient = self.objective.bounds.unblocked(gradient, points, self.axes)
        return loss, gradient

    def advance(self, steps: int) -> tuple[Array, Array]:
        """Take some steps. Returns the points, as (step, parameter, run), and their losses."""
        path, losses = self._backtrack(steps) if self.rule.rate is None else self._follow_rule(steps)
        self.step += steps
        return path, losses

    def _backtrack(self, steps: int) -> tuple[Array, Array]:
        def attempt(start: Footing) -> Footing:
            points = self._moved(start.points, start.rates * start.gradient)
            return Footing(points, *self._slopes(points), start.rates)

        path = []
        for _ in range(steps):
            check_cancelled()
            points, loss, gradient, rates = self.at
            rates = 1 / np.maximum(0.8 / rates, np.maximum.reduce(np.abs(gradient) / self.reach))
            start = Footing(points, loss, gradient, rates)
            self.at = _BACKTRACKING.step(attempt, start, dots(gradient, gradient))
            path.append(self.at)
        return np.array([each.points for each in path]), np.array([each.loss for each in path])

    def _follow_rule(self, steps: int) -> tuple[Array, Array]:
        (points, loss, gradient, rates), alone = self.at, self.gradient_alone
        rate, path, losses = np.array(self.rule.rate), [], []  # NumPy would convert a float each time.
        for step in range(self.step + 1, self.step + steps + 1):
            check_cancelled()
            direction, self.state = self.rule.update(alone(points) if alone else gradient, self.state, step)
            path.append(points := self._moved(points, rate * direction))
            if not alone:
                loss, gradient = self._slopes(points)
                losses.append(loss)
        self.at = Footing(points, loss, gradient, rates)
        stretch = np.array(path)
        if alone:  # One call for all the steps.
            every = stretch.swapaxes(0, 1).reshape(len(points), -1)
            return stretch, self.objective.losses(every).reshape(steps, -1)
        return stretch, np.array(losses)


def step_seconds(objective: Objective, axes: int, settings: RunSettings, points: int = 1) -> float:
    """About what one step takes one thread."""
    profiled = objective.everything[axes:]
    seconds = objective.step_seconds(objective.everything[:axes], points)
    if settings.batch_size:
        return 5e-5 + seconds
    if profiled and not objective.reads_rows and objective.is_solvable(profiled):
        seconds += 2e-5 + seconds
    elif profiled and objective.is_solvable(profiled):
        seconds += objective.factor_seconds(profiled, points) + 1e-4
    elif Chord.may_serve(objective, profiled):
        seconds += 1e-3 + seconds
    elif profiled:
        seconds += 3 * objective.normal_seconds(profiled, points)
    return seconds if settings.rule.rate else 2e-5 + 1.4 * seconds


def default_steps(objective: Objective, shape: tuple[int, ...]) -> int:
    """As many as add little to a request. Work is counted in rows, so that every machine takes the same."""
    profiled, rows = objective.everything[len(shape) :], len(objective.rows)
    exact = objective.is_solvable(profiled)
    if exact and not objective.reads_rows:
        return _DEFAULT_STEPS
    linear = objective.linear_subset(range(len(shape)), profiled) if exact else ()
    points = prod(size for k, size in enumerate(shape) if k not in linear)
    step = (rows + _ROWS_A_CALL * objective.calls) * (1 if not profiled else 8 if exact else 30)
    beside_surface = points / 12 * rows / (rows + _ROWS_A_CALL)
    return int(np.clip(max(_SLIGHT_ROWS / step, beside_surface), 1, _DEFAULT_STEPS))


def default_start(grid: Grid, argmin: Array) -> Array:
    """Near the corner farthest from the argmin or, if the loss is not finite there, the next best place."""
    lowest, sides = argmin[: len(grid.axes)], []
    for values, at in zip(grid.axes, lowest, strict=True):
        ends = np.sort(values)[[len(values) // 10, -1 - len(values) // 10]]
        sides.append(ends[np.argsort(-np.abs(ends - at), kind="stable")])
    corners = np.array(list(product(*sides))[:8]).T
    nearer = [lowest[:, None] + share * (corners - lowest[:, None]) for share in (0.5, 0.1)]
    low, high = (end[: len(grid.axes), None] for end in grid.objective.bounds)
    for cells in np.clip([corners, *nearer], low, high):
        points = grid.points_at(cells)
        if grid.profiled:
            points = refit(grid.objective, points, grid.profiled).points
        loss, gradient = grid.objective.slopes(points, grid.swept)
        usable = np.isfinite(loss + (gradient * gradient).sum(axis=0))
        moves = usable & (np.abs(gradient).T @ grid.spans > 1e-6 * np.abs(loss))  # Not on a plateau.
        if moves.any():
            return cells[:, moves.argmax()]
    return lowest


def descend(grid: Grid, settings: RunSettings, start: Array) -> Path:
    """One run. Its path is thinned to every 2ᵏ-th step when it is long, keeping both ends."""
    walkers = Walkers(grid, settings, start[:, None])
    tolerance = settings.tolerance or DEFAULT_TOLERANCE
    kept = last = np.r_[0, walkers.at.loss, walkers.at.points[:, 0]][None]  # Rows of step, loss and point.
    stride, finite, converged = 1, bool(np.isfinite(walkers.at.loss[0])), False

    def test(points: Array, loss: Array, _: Array | None = None) -> Array:
        return has_converged(grid.objective, points, loss, tolerance)

    while finite and not converged and walkers.step < settings.steps:
        length = max(16, min(walkers.step, 64)) if settings.tolerance else 256
        length = min(length, settings.steps - walkers.step)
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
    return path if finite and not _blew_up(grid, settings, path) else path._replace(status="diverged")


def _blew_up(grid: Grid, settings: RunSettings, path: Path) -> bool:
    """Whether a run that stayed finite is nonetheless on its way out."""
    rule, loss = settings.rule, path.loss
    if rule.rate is None or len(loss) < 2:
        return False
    if rule.name == "gd" and not settings.batch_size:  # A stable run never rises.
        limit = stable_rate(grid)
        if limit is None:
            return bool(loss[-1] > nudged(loss[0], 1e-9))
        return bool(rule.rate > limit and loss[-1] > loss[-2])
    # The others jitter, so it takes ending far higher and far off the grid.
    far = np.abs(path.points[:, -1] - path.points[:, 0])[: len(grid.axes)] > 2 * grid.spans
    return bool(loss[-1] > nudged(loss[0], 99) and far.any())


def working_rate(grid: Grid, settings: RunSettings, start: Array) -> float | None:
    """A round rate, below that of a diverged run, at which a trial run does go downhill."""
    rate = min((settings.rule.rate or 1) / 2, 1 / (steepest_curvature(grid, start) + 1e-300))
    for _ in range(12):
        rate = float(f"{rate:.1g}")
        rule = replace(settings.rule, learning_rate=rate)
        trial = replace(settings, rule=rule, steps=min(settings.steps, 1000))
        path = descend(grid, trial, start)
        if path.status != "diverged" and path.loss[-1] <= path.loss[0]:
            return rate
        rate /= 4
    return None
