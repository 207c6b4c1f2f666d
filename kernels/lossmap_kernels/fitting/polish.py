"""Refining one point to full precision."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.fitting.refit import Bounds, rounding_floor
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.symbolic.calculus import jacobian
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.triangles import eliminate

_EXTENDED_VALUES = 200_000
"""The largest Jacobian that is worth evaluating in extended precision."""


def polish(objective: Objective, point: Array, free: Free, bounds: Bounds) -> Array:
    """The minimum near a point that `refit` has already brought close."""
    if not free:
        return point
    objective = objective.by_rows()
    if not objective.kind.smooth:
        return _simplex(objective, point, free, bounds)
    point, triangle = _gauss_newton(objective, point, free, bounds)
    inside = ((bounds.low < point) & (point < bounds.high))[list(free)].all()
    small = objective.rows * len(free) <= _EXTENDED_VALUES
    if inside and small and np.isfinite(triangle).all() and not eliminate(triangle[None], len(free))[2].any():
        refined = _refine(objective, point, free, triangle[:-1, :-1])
        return np.clip(refined, *bounds) if np.isfinite(refined).all() else point
    return point


def _gauss_newton(objective: Objective, point: Array, free: Free, bounds: Bounds) -> tuple[Array, Array]:
    """Steps by QR, for as long as they shrink: that goes on well after the loss has stopped falling."""
    rows, previous = list(free), np.inf
    loss = objective.losses(point[:, None])[0]
    for _ in range(100):
        check_cancelled()
        triangle = objective.triangles(point[:, None], free)[0]
        if not np.isfinite(triangle).all():
            break
        basis = triangle[:, :-1]
        step = _bounded_step(triangle, bounds.low[rows] - point[rows], bounds.high[rows] - point[rows])
        size = np.sum((basis @ step) ** 2)
        floor = rounding_floor(point[rows, None], (basis.T @ basis)[None])[0]
        noise = 1e-14 * loss + np.sqrt(floor * loss) + floor
        if size <= floor / 256 or (size >= previous and size < noise):
            break
        for length in 0.5 ** np.arange(12):
            trial = point.copy()
            trial[rows] += length * step
            trial = _snapped(trial, bounds)
            if (trial_loss := objective.losses(trial[:, None])[0]) <= loss + noise:
                point, loss, previous = trial, trial_loss, size
                break
        else:
            break
    return point, triangle


def _snapped(point: Array, bounds: Bounds) -> Array:
    """A step to a bound lands on it exactly, whatever the rounding."""
    margin = 4 * np.spacing(np.abs(point))
    return np.where(
        point <= bounds.low + margin, bounds.low, np.where(point >= bounds.high - margin, bounds.high, point)
    )


def _bounded_step(triangle: Array, low: Array, high: Array) -> Array:
    step = -eliminate(triangle[None], len(low))[0][0, :, 0]
    if ((low <= step) & (step <= high)).all():
        return step
    from scipy.optimize import lsq_linear

    lengths = np.linalg.norm(triangle[:, :-1], axis=0)
    unit = np.linalg.norm(triangle[:, -1]) or 1
    scales = unit / np.where(lengths > 0, lengths, 1)
    found = lsq_linear(
        triangle[:, :-1] * scales / unit,
        -triangle[:, -1] / unit,
        (low / scales, high / scales),
        "bvls",
        tol=1e-15,
    )
    return np.where(found.active_mask < 0, low, np.where(found.active_mask > 0, high, found.x * scales))


def _refine(objective: Objective, point: Array, free: Free, triangle: Array) -> Array:
    """Iterative refinement with the gradient in extended precision (Björck's corrected seminormal equations).

    It recovers the digits that large residuals cost an ill-conditioned fit.
    """
    nodes = (objective.loss.slope, *jacobian(objective.loss.predictor, free))
    columns = [column.astype(np.longdouble) for column in objective.columns]
    values = np.concatenate([point, objective.values[len(point) :]]).astype(np.longdouble)
    inverse, best, least = np.linalg.inv(triangle), point, np.inf
    for _ in range(4):
        slope, *slopes = evaluate(nodes, columns, values)
        half = inverse.T @ np.array([objective.scale / 2 * np.sum(slope * each) for each in slopes])
        if not (size := half @ half) < least:
            break
        best, least = values[: len(point)].astype(np.float64), size
        values[list(free)] -= inverse @ half
    return best


def _simplex(objective: Objective, point: Array, free: Free, bounds: Bounds) -> Array:
    """Nelder-Mead with restarts, for a loss with kinks, where steps by derivatives stall on an edge.

    It works in coordinates in which the model's slopes are orthonormal, so thin valleys look round.
    """
    from scipy.optimize import minimize

    rows, random = list(free), np.random.default_rng(0)
    sample = objective.thinned(2000)
    values = np.concatenate([point, objective.values[len(point) :]])
    slopes = evaluate(jacobian(objective.loss.predictor, free), sample.columns, values)
    table = np.nan_to_num(np.array([np.broadcast_to(slope, sample.rows) for slope in slopes]).T)
    lengths = np.linalg.norm(table, axis=0) + 1e-300
    _, singular, turn = np.linalg.svd(table / lengths, full_matrices=False)
    basis = (turn.T / np.where(singular > 1e-12, singular, np.inf)) / lengths[:, None] * np.sqrt(sample.rows)

    def moved(shift: Array, origin: Array) -> Array:
        trial = origin.copy()
        trial[rows] += basis @ shift
        return np.clip(trial, *bounds)

    def loss_at(shift: Array, origin: Array) -> float:
        check_cancelled()
        return float(np.nan_to_num(objective.losses(moved(shift, origin)[:, None])[0], nan=np.inf))

    zero = np.zeros(len(singular))
    loss = loss_at(zero, point)
    for _ in range(12):
        corners = np.vstack([zero, 0.02 * loss * np.linalg.qr(random.normal(size=(len(zero),) * 2))[0]])
        options = {"initial_simplex": corners, "xatol": 1e-12 * loss, "fatol": 1e-15 * loss, "adaptive": True}
        found = minimize(
            loss_at, zero, (point,), "Nelder-Mead", options=options | {"maxfev": 400 * len(zero)}
        )
        gained, point, loss = loss - found.fun, moved(found.x, point), found.fun
        if not gained > 1e-13 * loss:
            break
    return point
