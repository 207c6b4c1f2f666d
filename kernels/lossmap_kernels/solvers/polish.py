"""Refining one point to full precision."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.systems import System
from lossmap_kernels.solvers.kinks import polish_kinked
from lossmap_kernels.solvers.refit import rounding_noise
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.triangles import eliminate, is_deficient

_PRECISE_VALUES = 200_000
"""The largest Jacobian that is worth evaluating with its rounding errors."""


def polish(objective: Objective, point: Array, free: Free, bounds: Bounds) -> Array:
    """The minimum near a point that `refit` has already brought close."""
    if not free:
        return point
    objective = objective.by_rows()
    if not objective.kind.smooth:
        return polish_kinked(objective, point, free, bounds)
    bounds = bounds.orthant(point, objective.kinked)
    if not (free := tuple(k for k in bounds.free if k in free)):
        return point
    point, triangle = _gauss_newton(objective, point, free, bounds)
    if bounds.inside(point, free) and _repays_refining(objective, free, triangle):
        refined = np.clip(_refine(objective, point, free, triangle[:-1, :-1]), *bounds)
        before, after = objective.losses(np.column_stack([point, refined]))
        if after <= before + _noise(before, point[list(free)], triangle):
            return refined
    return point


def _repays_refining(objective: Objective, free: Free, triangle: Array) -> bool:
    """Curved least squares that are well conditioned have all the digits that their functions allow."""
    if len(objective.rows) * len(free) > _PRECISE_VALUES or not np.isfinite(triangle).all():
        return False
    if is_deficient(triangle[:-1, :-1]):
        return False
    if objective.is_quadratic(free) or objective.kind.likelihood != "normal":
        return True
    columns = triangle[:-1, :-1]
    return np.linalg.cond(columns / np.hypot.reduce(columns, axis=0)) > 30


def _noise(loss: float, values: Array, triangle: Array) -> float:
    """How far rounding alone can move the computed loss."""
    floor = System((triangle[:, :-1].T @ triangle[:, :-1])[None]).rounding_floor(values[:, None])[0]
    return rounding_noise(loss, floor)


def _gauss_newton(objective: Objective, point: Array, free: Free, bounds: Bounds) -> tuple[Array, Array]:
    """Steps by QR, for as long as they shrink: that goes on well after the loss has stopped falling."""
    rows, previous = list(free), np.inf
    loss = objective.losses(point[:, None])[0]
    for _ in range(100):
        check_cancelled()
        triangle = objective.triangles(point[:, None], free)[0]
        if not np.isfinite(triangle).all():
            break
        step = _bounded_step(triangle, bounds.low[rows] - point[rows], bounds.high[rows] - point[rows])
        size = np.sum((triangle[:, :-1] @ step) ** 2)
        noise = _noise(loss, point[rows], triangle)
        least = max(_noise(0, point[rows], triangle) / 256, objective.rounding)
        if size <= least or previous <= size < noise:
            break
        for length in 0.5 ** np.arange(12):
            trial = bounds.stepped(point, free, length * step)
            if (trial_loss := objective.losses(trial[:, None])[0]) <= loss + noise:
                point, loss, previous = trial, trial_loss, size
                break
        else:
            break
    return point, triangle


def _bounded_step(triangle: Array, low: Array, high: Array) -> Array:
    step = -eliminate(triangle[None], len(low))[0][0, :, 0]
    if ((low <= step) & (step <= high)).all():
        return step
    from scipy.optimize import lsq_linear

    lengths = np.linalg.norm(triangle[:, :-1], axis=0)
    unit = np.linalg.norm(triangle[:, -1]) or 1
    scales = unit / np.where(lengths > 0, lengths, 1)
    least, most = low / scales, high / scales
    moves = least < most  # On this scale, a range a few ulps wide may have no room at all.
    step = np.zeros(len(low))
    if moves.any():
        slopes = (triangle[:, :-1] * scales / unit)[:, moves]
        found = lsq_linear(slopes, -triangle[:, -1] / unit, (least[moves], most[moves]), "bvls", tol=1e-15)
        ends = [found.active_mask < 0, found.active_mask > 0]
        step[moves] = np.select(ends, [low[moves], high[moves]], found.x * scales[moves])
    return step


def _refine(objective: Objective, point: Array, free: Free, triangle: Array) -> Array:
    """Iterative refinement with a precise gradient (Björck's corrected seminormal equations).

    It recovers the digits that large residuals cost an ill-conditioned fit.
    """
    values = point.copy()
    inverse, best, least = np.linalg.inv(triangle), point, np.inf
    for _ in range(4):
        half = inverse.T @ objective.precise_gradient(values, free) / 2
        if not (size := float(half @ half)) < least:
            break
        best, least = values.copy(), size
        values[list(free)] -= inverse @ half
    return best
