"""A run of descent as the reply tells it."""

from hashlib import sha256

import numpy as np

from lossmap.engine.findings import Survey
from lossmap.engine.plan import Plan
from lossmap.schema.reply import DescentPath
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.solvers.curvature import stable_rate
from lossmap_kernels.solvers.descent import Path, default_start, descend, has_overshot, is_plain, working_rate
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.trail import Trail
from lossmap_kernels.sweep import Execution


def follow(survey: Survey, plan: Plan, field: str, execution: Execution) -> None:
    problem, grid, run = survey.problem, plan.moved(survey.grid, field), plan.runs[field]
    roles, count, settings = problem.model.roles, len(grid.axes), run.settings()
    start = np.zeros(count) if len(run.start) == count else default_start(grid, survey.point)
    start = np.array([run.start.get(axis.name, at) for axis, at in zip(roles.axes, start, strict=True)])
    path = kept_descent(grid, settings, grid.points_at(start[:, None])[:, 0], execution, plan.stages[field])
    if not np.isfinite(path.loss[0]):
        raise InputError(f"{field}.start: the loss is not finite there. Start where the model is defined.")
    reply = DescentPath(
        optimizer=run.optimizer,
        status=path.status,
        params=problem.named(path.points[:, -1]),
        path=np.ascontiguousarray(path.points[:count].T),
        loss=path.loss.copy(),
        step=path.step,
        test_loss=problem.test_losses(path.points),
        profiled=dict(zip(roles.profiled, path.points[count:].copy(), strict=True)) or None,
    )
    survey.land.descent.append(reply)
    if path.status == "diverged" or has_overshot(settings, path):
        code = "diverged" if path.status == "diverged" or settings.rule.rate is None else "overshot"
        survey.note(code, f"{field} ({settings.rule.name}) {_mishap(grid, settings, path, code)}")


def kept_descent(
    grid: Grid, settings: RunSettings, start: Array, execution: Execution, seconds: float
) -> Path:
    """It tells its progress as it goes. A job resumes within it, if the start and the ranges are the same."""
    identity = repr(settings).encode() + start.tobytes() + grid.spans.tobytes()
    stage, told = f"descent-{sha256(identity).hexdigest()[:12]}", 0.0

    def watch(trail: Trail) -> None:
        nonlocal told
        execution.remember(stage, trail.state)
        done = seconds * trail.step / settings.steps
        execution.advance(done - told)
        told = done

    path = descend(grid, settings, start, execution.recall(stage), watch)
    execution.advance(seconds - told)
    return path


def _mishap(grid: Grid, settings: RunSettings, path: Path, verb: str) -> str:
    """How a run diverged or overshot, with a rate that does neither."""
    if (rate := settings.rule.rate) is None:
        return "went downhill until the loss overflowed."
    message = f"{verb} at a learning rate of {rate:g}{', and ended above its start' * (verb == 'overshot')}."
    if is_plain(settings) and (limit := stable_rate(grid)):
        message += f" On this problem it is stable below 2/λmax = {limit:.6g}."
    if lower := working_rate(grid, settings, path.points[:, 0]):
        return f"{message} Try a learning rate of {lower:g}."
    return f"{message} Try gd with no learning rate, so that it finds its own."
