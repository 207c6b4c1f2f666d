"""One run of an optimiser on the surface: its defaults, its cost, and how it ended."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, nudged
from lossmap_kernels.objective import Objective
from lossmap_kernels.solvers.chord import Chord
from lossmap_kernels.solvers.convergence import has_converged
from lossmap_kernels.solvers.curvature import stable_rate, steepest_curvature
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.softening import PASSES
from lossmap_kernels.solvers.trail import Trail
from lossmap_kernels.solvers.walkers import walking_backend

DEFAULT_TOLERANCE = 1e-9

_DEFAULT_STEPS = 200
_STEPS_ALONG_KINKS = 20
"""On a profile, where each takes a long refit, and none can show that the run has arrived."""
_SLIGHT_ROWS = 2e7
"""Passing over this many goes unnoticed."""
_ROWS_A_CALL = 10_000
"""What the Python around a pass is worth."""

_STRETCH_ROWS = 2e9
"""About the most that a run passes over between two reports of progress."""
_LAUNCHES = 2
"""Of a step on a GPU, besides the pass over the rows."""
_LAST_POINTS = 10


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
    if (place := walking_backend(objective, axes, settings, is_alone=points == 1)).xp is not np:
        fetching = points * (objective.moving + 2) * place.seconds_per_cell
        seconds += _LAUNCHES * place.seconds_per_launch + fetching
    if profiled and not objective.reads_rows and objective.is_solvable(profiled):
        seconds += 2e-5 + seconds
    elif profiled and objective.is_solvable(profiled):
        seconds += objective.factor_seconds(profiled, points) + 1e-4
    elif Chord.repays(objective, profiled):
        seconds += 1e-3 + seconds
    elif profiled:
        seconds += (3 if objective.kind.smooth else PASSES) * objective.normal_seconds(profiled, points)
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
    most = _DEFAULT_STEPS if objective.kind.smooth or not profiled else _STEPS_ALONG_KINKS
    return int(np.clip(max(_SLIGHT_ROWS / step, beside_surface), 1, most))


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
        if grid.profiled and not grid.starts:
            points = refit(grid.objective, points, grid.profiled).points
        loss, gradient = grid.slopes(points)
        usable = np.isfinite(loss + (gradient * gradient).sum(axis=0))
        moves = usable & (np.abs(gradient).T @ grid.spans > 1e-6 * np.abs(loss))  # Not on a plateau.
        if moves.any():
            return cells[:, moves.argmax()]
    return lowest


def descend(
    grid: Grid,
    settings: RunSettings,
    start: Array,
    state: Mapping[str, Array] | None = None,
    watch: Callable[[Trail], None] = lambda trail: None,
) -> Path:
    """`watch` is called after each stretch. From a `Trail.state` the run goes on just as it would have."""
    trail = Trail(grid, settings, _STRETCH_ROWS / _rows_a_step(grid.objective, len(grid.axes)))
    with trail.walkers.backend.session():
        if state:
            trail.resume(state)
        else:
            trail.begin(start)
        while trail.goes_on:
            trail.take_stretch()
            watch(trail)
    rows = trail.rows()
    path = Path(rows[:, 2:].T, rows[:, 1], rows[:, 0].astype(np.int64), "max_steps")
    if trail.has_converged or (trail.is_finite and _ends_converged(grid, settings, path)):
        return path._replace(status="converged")
    if not trail.is_finite or _blew_up(grid, settings, path):
        return path._replace(status="diverged")
    return path


def _ends_converged(grid: Grid, settings: RunSettings, path: Path) -> bool:
    """Of a run that did not stop early. With a tolerance, each of its steps has been found wanting."""
    if settings.tolerance and path.step[-1]:
        return False
    tolerance = settings.tolerance or DEFAULT_TOLERANCE
    return bool(has_converged(grid.objective, path.points[:, -1:], path.loss[-1:], tolerance)[0])


def is_plain(settings: RunSettings) -> bool:
    """Whether it is `gd` on every row, which at a stable rate never rises."""
    return settings.rule.name == "gd" and not settings.batch_size


def has_overshot(settings: RunSettings, path: Path) -> bool:
    return is_plain(settings) and bool(path.loss[-1] > nudged(path.loss[0], 1e-9))


def _blew_up(grid: Grid, settings: RunSettings, path: Path) -> bool:
    """Whether a run that stayed finite is nonetheless on its way out."""
    rule, loss = settings.rule, path.loss
    if rule.rate is None or len(loss) < 2:
        return False
    if is_plain(settings):
        if (limit := stable_rate(grid)) is not None:
            return bool(rule.rate > limit and loss[-1] > loss[-2])
        return has_overshot(settings, path) and _still_swings(grid, path)
    # The others jitter, so it takes ending far higher and far off the grid.
    far = np.abs(path.points[:, -1] - path.points[:, 0])[: len(grid.axes)] > 2 * grid.spans
    return bool(loss[-1] > nudged(loss[0], 99) and far.any())


def _still_swings(grid: Grid, path: Path) -> bool:
    """Whether a late step goes far and gains nothing. A run that has leapt to a plateau takes none."""
    moves = np.abs(np.diff(path.points[: len(grid.axes), -_LAST_POINTS:]))
    goes_far = (moves > 1e-6 * grid.spans[:, None]).any(axis=0)
    return bool((goes_far & (np.diff(path.loss[-_LAST_POINTS:]) >= 0)).any())


def working_rate(grid: Grid, settings: RunSettings, start: Array) -> float | None:
    """A round rate, below that of a run that went wrong, at which a trial run does go downhill."""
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
