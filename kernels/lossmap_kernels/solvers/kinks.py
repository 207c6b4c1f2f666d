"""Polishing under a loss with kinks, where steps by derivatives stall on an edge."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.threads import check_cancelled

_NEAR_ROWS = 500


def polish_kinked(objective: Objective, point: Array, free: Free, bounds: Bounds) -> Array:
    """Linear programs in a trust region (Madsen's method), which land on the corner that is the minimum."""
    rows, loss = list(free), objective.losses(point[:, None])[0]
    near, gradient, sizes = _linearise(objective, point, free)
    radius = np.abs(near[0]).max(initial=0)
    for _ in range(100):
        check_cancelled()
        if not (radius > 0 and np.isfinite(near).all() and np.isfinite(gradient).all()):
            break
        units = radius / np.where(sizes > 0, sizes, np.inf)  # A unit step moves the residuals by the radius.
        low, high = (np.nan_to_num((end[rows] - point[rows]) / units).clip(-1, 1) for end in bounds)
        slopes, scaled = near[3:].T * units / radius, gradient * units / radius
        step = _best_step(near[0] / radius, near[1], near[2], slopes, scaled, low, high)
        trial, reached = bounds.stepped(point, free, units * step), np.abs(step).max()
        if (trial_loss := objective.losses(trial[:, None])[0]) < loss:
            point, loss, radius = trial, trial_loss, radius * max(3 * reached, 1e-3)
            near, gradient, sizes = _linearise(objective, point, free)
        elif reached < 1e-9 or radius < 1e-13 * loss:
            break
        else:
            radius *= reached / 4
    return point


def _linearise(objective: Objective, point: Array, free: Free) -> tuple[Array, Array, Array]:
    """The rows nearest their kinks, the gradient of all the others, and the size of each slope."""
    near, gradient, squares = np.empty((3 + len(free), 0)), np.zeros(len(free)), np.zeros(len(free))
    for table in objective.kinks(point, free):
        squares += np.vecdot(table[3:], table[3:])
        table = np.hstack([near, table])
        order = np.argsort(np.abs(table[0]))
        near, far = np.split(table[:, order], [_NEAR_ROWS + 4 * len(free)], axis=1)
        gradient += far[3:] @ np.where(far[0] < 0, far[1], far[2])
    return near, gradient, np.sqrt(squares / len(objective.rows))


def _best_step(
    residuals: Array, below: Array, above: Array, slopes: Array, gradient: Array, low: Array, high: Array
) -> Array:
    """Minimise gradient·d + Σ (above·u − below·v), where u − v = residuals + slopes·d and u, v ≥ 0."""
    from scipy import sparse
    from scipy.optimize import linprog

    stays = np.abs(residuals) > np.abs(slopes).sum(axis=1)  # These cannot reach their kinks in the box.
    gradient = gradient + np.where(residuals < 0, below, above)[stays] @ slopes[stays]
    if stays.all():
        return np.where(gradient > 0, low, high * (gradient < 0))
    costs = np.concatenate([gradient, above[~stays], -below[~stays]])
    identity = sparse.identity((~stays).sum())
    if not np.isfinite(costs.sum() + slopes.sum()):
        return np.zeros(len(low))
    found = linprog(
        costs / (np.abs(costs).max() or 1),
        A_eq=sparse.hstack([slopes[~stays], -identity, identity]),
        b_eq=-residuals[~stays],
        bounds=[*zip(low, high, strict=True), *[(0, None)] * (2 * identity.shape[0])],
        options={"dual_feasibility_tolerance": 1e-10},
    )
    return found.x[: len(low)] if found.success else np.zeros(len(low))
