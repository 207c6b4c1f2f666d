"""The request's runs of descent, and what to tell of them."""

from itertools import product

import numpy as np

from lossmap.fitting.problem import Problem
from lossmap.fitting.scene import Scene
from lossmap.schema.reply import DescentPath, Note
from lossmap.schema.request import Request
from lossmap.schema.runs import Basins, Descent
from lossmap.settings import Settings
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.fitting.descent import RunSettings, descend, stable_rate, working_rate
from lossmap_kernels.fitting.refit import refit
from lossmap_kernels.objective import Objective, Quadratic


def run_settings(run: Basins) -> RunSettings:
    return RunSettings(run.rule(), run.steps, run.tolerance, run.batch_size, run.seed)


def check_runs(request: Request, problem: Problem, settings: Settings) -> None:
    runs: dict[str, Basins] = {f"descent[{number}]": run for number, run in enumerate(request.descent or ())}
    runs |= {"basins": request.basins} if request.basins else {}
    for field, run in runs.items():
        if run.steps > settings.max_steps:
            raise LimitError(
                f"{field}.steps: {run.steps:,} is over the limit of {settings.max_steps:,} "
                "(LOSSMAP_MAX_STEPS). "
                "Take fewer."
            )
        if not problem.train.kind.smooth and (run.tolerance or field == "basins"):
            raise InputError(
                f"{field}: {problem.summary.loss} has kinks, so no Newton step can tell that a run has "
                f"converged. Remove {'basins' if field == 'basins' else 'tolerance'}, or use huber."
            )
        if run.batch_size and run.rule().rate is None:
            raise InputError(f"{field}: backtracking needs every row at each step. Give a learning_rate.")
        if run.batch_size and problem.roles.profiled:
            raise InputError(
                f"{field}: a profile is refitted to every row at each step, so it has no mini-batches. "
                "Remove "
                "batch_size, or fix the profiled parameters."
            )
    if request.basins and not request.surface:
        raise InputError("basins: its result is a map of the whole grid. Set surface to true.")


def step_seconds(objective: Objective, axes: int, run: Basins, points: int = 1) -> float:
    """About what one step takes one thread."""
    profiled = objective.everything[axes:]
    seconds = objective.step_seconds(objective.everything[:axes], points)
    if run.batch_size:
        return 5e-5 + seconds
    if profiled and isinstance(objective, Quadratic):
        seconds += 2e-5 + seconds
    elif profiled:
        exact = objective.is_quadratic(profiled)
        seconds += (
            objective.factor_seconds(profiled, points) + 1e-4
            if exact
            else 4 * objective.normal_seconds(profiled, points)
        )
    return seconds if run.learning_rate or run.optimizer != "gd" else 2e-5 + 1.4 * seconds


def default_start(scene: Scene) -> Array:
    """Near the corner farthest from the argmin or, if the loss is not finite there, the next best place."""
    axes, objective = scene.surface.axes, scene.objective
    lowest = scene.lowest[: len(axes)]
    sides = [np.sort(values)[[len(values) // 10, -1 - len(values) // 10]] for values in axes]
    sides = [
        side[np.argsort(-np.abs(side - at), kind="stable")] for side, at in zip(sides, lowest, strict=True)
    ]
    corners = np.array(list(product(*sides))[:8]).T
    for share in (1, 0.5, 0.1):
        points = scene.points_at(
            lowest[:, None] + share * (corners - lowest[:, None]) if share < 1 else corners
        )
        if scene.problem.roles.profiled:
            points = refit(objective, points, objective.everything[len(axes) :]).points
        loss, gradient = objective.slopes(points, objective.everything[: len(axes)])
        usable = np.isfinite(loss + (gradient * gradient).sum(axis=0))
        moves = usable & (np.abs(gradient).T @ scene.spans > 1e-6 * loss)  # Not on a plateau.
        if moves.any():
            return points[: len(axes), moves.argmax()]
    return lowest


def follow(scene: Scene, run: Descent, number: int) -> tuple[DescentPath, list[Note]]:
    count, settings = len(scene.surface.axes), run_settings(run)
    names = scene.names[:count]
    start = np.zeros(count) if len(run.start) == count else default_start(scene)
    start = np.array([run.start.get(name, at) for name, at in zip(names, start, strict=True)])
    start = scene.points_at(start[:, None])[:, 0]
    path = descend(scene.objective, settings, start, scene.spans)
    if not np.isfinite(path.loss[0]):
        raise InputError(
            f"descent[{number}].start: the loss is not finite there. Start where the model is defined."
        )
    reply = DescentPath(
        optimizer=run.optimizer,
        status=path.status,
        params=scene.named(path.points[:, -1]),
        path=np.ascontiguousarray(path.points[:count].T),
        loss=path.loss.copy(),
        step=path.step,
        test_loss=scene.test_losses(path.points),
        profiled=dict(zip(scene.names[count:], path.points[count:].copy(), strict=True)) or None,
    )
    return reply, [_diverged(scene, settings, path.points[:, 0], number)] if path.status == "diverged" else []


def _diverged(scene: Scene, settings: RunSettings, start: Array, number: int) -> Note:
    rule = settings.rule
    message = f"descent[{number}] ({rule.name}) diverged at a learning rate of {rule.rate:g}."
    if (
        rule.name == "gd"
        and not settings.batch_size
        and (limit := stable_rate(scene.objective, len(scene.spans)))
    ):
        message += f" On this problem it is stable below 2/λmax = {limit:.6g}."
    rate = working_rate(scene.objective, settings, start, scene.spans)
    advice = f" Try a learning rate of {rate:g}." if rate else " Leave out the rate, so that gd backtracks."
    return Note(code="diverged", message=message + advice)
