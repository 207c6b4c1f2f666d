"""One run of an optimiser on the surface, with its path kept."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, nudged
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective import Objective
from lossmap_kernels.solvers.chord import Chord
from lossmap_kernels.solvers.convergence import first_converged, has_converged
from lossmap_kernels.solvers.curvature import stable_rate, steepest_curvature
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.stepping import Place
from lossmap_kernels.solvers.walkers import Walkers, workplace

DEFAULT_TOLERANCE = 1e-9
MAX_PATH_POINTS = 2000

_DEFAULT_STEPS = 200
_SLIGHT_ROWS = 2e7
"""Passing over this many goes unnoticed."""
_ROWS_A_CALL = 10_000
"""What the Python around a pass is worth."""

_STRETCH = 256
_STRETCH_ROWS = 2e9
"""The most steps between two reports of progress, and about the most rows that they may pass over."""
_LEAST_STRETCH = 8
_LAUNCHES = 2
"""Of a step on a GPU, besides the pass over the rows."""


class Path(NamedTuple):
    points: Array
    """With the profiled parameters after the axes."""
    loss: Array
    step: Array
    status: Literal["converged", "max_steps", "diverged"]


def step_seconds(objective: Objective, axes: int, settings: RunSettings, points: int = 1) -> float:
    """About what one step takes one thread."""
    profiled = objective.everything[axes:]
    seconds = objective.step_seconds(objective.everything[:axes], points)
    if settings.batch_size:
        return 5e-5 + seconds
    backend = get_backend(objective.backend)
    if workplace(objective, axes, settings, points == 1) == "cuda":  # Nothing waits, but each launch counts.
        seconds += (
            _LAUNCHES * backend.seconds_per_launch
            + points * (objective.moving + 2) * backend.seconds_per_cell
        )
    if profiled and not objective.reads_rows and objective.is_solvable(profiled):
        seconds += 2e-5 + seconds
    elif profiled and objective.is_solvable(profiled):
        seconds += objective.factor_seconds(profiled, points) + 1e-4
    elif Chord.may_serve(objective, profiled):
        seconds += 1e-3 + seconds
    elif profiled:
        seconds += 3 * objective.normal_seconds(profiled, points)
    return seconds if settings.rule.rate else 2e-5 + 1.4 * seconds


def _rows_a_step(objective: Objective, axes: int) -> float:
    """Work is counted in rows, so that every machine decides alike."""
    profiled = objective.everything[axes:]
    passes = 1 if not profiled else 8 if objective.is_solvable(profiled) else 30
    return passes * (len(objective.rows) + _ROWS_A_CALL * objective.calls)


def default_steps(objective: Objective, shape: tuple[int, ...]) -> int:
    """As many as add little to a request."""
    profiled, rows = objective.everything[len(shape) :], len(objective.rows)
    exact = objective.is_solvable(profiled)
    if exact and not objective.reads_rows:
        return _DEFAULT_STEPS
    linear = objective.linear_subset(range(len(shape)), profiled) if exact else ()
    points = prod(size for k, size in enumerate(shape) if k not in linear)
    step = _rows_a_step(objective, len(shape))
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


class Run:
    """Its path is rows of step, loss and point. A long one is thinned to every 2ᵏ-th step."""

    def __init__(self, grid: Grid, settings: RunSettings) -> None:
        self.grid, self.settings, self.walkers = grid, settings, Walkers(grid, settings, is_alone=True)
        self.stride, self.is_finite, self.has_converged = 1, True, False

    def begin(self, start: Array) -> None:
        self.kept = self.last = _as_rows(self.walkers.begin(start[:, None]))
        self.is_finite = bool(np.isfinite(self.last[0, 1]))

    def state(self) -> dict[str, Array]:
        flags = np.array([self.stride, self.is_finite, self.has_converged])
        return self.walkers.state() | {"kept": self.kept, "last": self.last, "flags": flags}

    def resume(self, state: Mapping[str, Array]) -> None:
        self.walkers.resume(state)
        self.kept, self.last = state["kept"], state["last"]
        self.stride, self.is_finite, self.has_converged = state["flags"].tolist()

    @property
    def step(self) -> int:
        return int(self.last[0, 0])

    @property
    def goes_on(self) -> bool:
        return self.is_finite and not self.has_converged and self.step < self.settings.steps

    def are_converged(self, points: Array, loss: Array, _: Array | None = None) -> Array:
        return has_converged(self.grid.objective, points, loss, self.settings.tolerance or DEFAULT_TOLERANCE)

    def take_stretch(self) -> None:
        rows = self._next_rows()
        if not np.isfinite(rows).all():
            self.is_finite, rows = False, rows[: np.isfinite(rows).all(axis=1).argmin()]
        elif self.settings.tolerance:
            end = self._first_converged(rows)
            self.has_converged, rows = end < len(rows), rows[: end + 1]
        self.last = rows[-1:] if len(rows) else self.last
        self.kept = np.concatenate([self.kept, rows[rows[:, 0] % self.stride == 0]])
        while len(self.kept) >= MAX_PATH_POINTS:
            self.kept, self.stride = self.kept[::2], 2 * self.stride

    def _next_rows(self) -> Array:
        """One for each step of a stretch, or a few more where that saves asking again."""
        if self.walkers.is_in_closed_form:
            length, least_tries = 1, _STRETCH
        else:
            length = max(16, min(self.step, 64)) if self.settings.tolerance else _STRETCH
            affordable = int(_STRETCH_ROWS / _rows_a_step(self.grid.objective, len(self.grid.axes)))
            length = min(length, max(affordable, _LEAST_STRETCH))
            least_tries = 1 if self.walkers.backend.xp is np else _LEAST_STRETCH
        rows, goal = self.last, min(self.step + length, self.settings.steps)
        while (missing := goal - int(rows[-1, 0])) > 0:
            rows = np.concatenate([rows, _as_rows(self.walkers.advance(max(missing, least_tries)))])
        steps = rows[:, 0]
        return rows[1:][(steps[1:] > steps[:-1]) & (steps[1:] <= self.settings.steps)]

    def _first_converged(self, rows: Array) -> int:
        if self.walkers.is_in_closed_form:  # All cost no more than one.
            return int(np.append(self.are_converged(rows[:, 2:].T, rows[:, 1]), True).argmax())
        return int(first_converged(rows[:, 2:, None], rows[:, 1:2], self.are_converged)[0])

    def path(self) -> Path:
        rows = self.kept if self.kept[-1, 0] == self.step else np.concatenate([self.kept, self.last])
        path = Path(rows[:, 2:].T, rows[:, 1], rows[:, 0].astype(np.int64), "max_steps")
        if self.is_finite and not (self.settings.tolerance and self.step):  # Or else it has been tested.
            self.has_converged = self.are_converged(path.points[:, -1:], path.loss[-1:])[0]
        if self.has_converged:
            return path._replace(status="converged")
        has_diverged = not self.is_finite or _blew_up(self.grid, self.settings, path)
        return path._replace(status="diverged") if has_diverged else path


def _as_rows(places: Place) -> Array:
    return np.concatenate([places.step, places.loss, places.points[:, :, 0]], axis=1)


def descend(
    grid: Grid,
    settings: RunSettings,
    start: Array,
    state: Mapping[str, Array] | None = None,
    watch: Callable[[Run], None] = lambda run: None,
) -> Path:
    """`watch` sees the run after each stretch. From a `Run.state` it goes on just as it would have."""
    run = Run(grid, settings)
    with run.walkers.backend.session():
        if state:
            run.resume(state)
        else:
            run.begin(start)
        while run.goes_on:
            run.take_stretch()
            watch(run)
    return run.path()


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
