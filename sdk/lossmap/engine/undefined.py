"""Saying why a loss is nowhere finite. Often one row is to blame, as x = 0 is in sin(x)/x."""

import numpy as np

from lossmap.engine.model import Problem
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing

_TRIES = 64


def why_not_finite(problem: Problem, remedy: str) -> str:
    """The `remedy` is for where no row stands out."""
    if problem.summary.loss == "nll":
        cause = "The density is negative, zero or undefined in some row, and must be above zero in all."
    else:
        cause = "The model overflows or is undefined, as the logarithm of a negative number is."
    model = problem.model
    if not model.is_fitted or model.sources.function or (row := _hopeless_row(problem)) is None:
        return f"{cause} {remedy}"
    selection = model.select()
    values = listing((f"{name} = {selection.columns[name][row]:g}" for name in model.columns), 4)
    return (
        f"{cause} In row {selection.row_number(row)} ({values}) that was so at all the values tried: leave "
        "such rows out, or give them a case of their own with where()."
    )


def _hopeless_row(problem: Problem) -> int | None:
    """The first whose loss is finite at none of some points, if other rows' is. It is found by halving."""
    train, points = problem.parts.train, _scattered_points(problem)
    suspects, some_are_fine = np.arange(len(train.rows)), False
    while len(suspects) > 1:
        halves = np.array_split(suspects, 2)
        hopeless = [half for half in halves if not np.isfinite(train.over(half).losses(points)).any()]
        if not hopeless:
            return None
        suspects, some_are_fine = hopeless[0], some_are_fine or len(hopeless) == 1
    if not some_are_fine:
        return None
    return int(suspects[0] if train.rows.index is None else train.rows.index[suspects[0]])


def _scattered_points(problem: Problem) -> Array:
    random, train = np.random.default_rng(0), problem.parts.train
    shape = train.moving, _TRIES
    points = random.choice([-1, 1, 1], shape) * 10 ** random.uniform(-3, 3, shape)
    for k, values in enumerate(problem.ranges):
        if values is not None:
            points[k] = random.choice(values, _TRIES)
    return np.clip(points.T, *train.bounds).T
