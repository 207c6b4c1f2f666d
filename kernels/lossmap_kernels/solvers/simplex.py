"""Minimising by values alone, for a loss with kinks."""

import numpy as np

from lossmap_kernels.arrays import Array, nudged, or_worst
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.threads import check_cancelled


def simplex(objective: Objective, fit: Fit, free: Free, bounds: Bounds, sizes: Array) -> Fit:
    """Nelder and Mead's method from many points in step, which follows a kinked valley however it curves.

    It starts with edges of `sizes`, and again from each end, since a simplex can collapse on a kink.
    """
    points, loss = fit.points.copy(), fit.loss.copy()
    going = np.flatnonzero(np.isfinite(loss))
    for attempt in range(6):
        edges = np.zeros((len(points), len(free) + 1, 1))
        edges[list(free), range(1, len(free) + 1), 0] = sizes[list(free)] * (-0.3) ** attempt
        points[:, going], lower = _crawl(objective, points[:, None, going] + edges, bounds, sizes)
        has_gained = lower < nudged(loss[going], -1e-7) - objective.negligible
        loss[going], going = lower, going[has_gained]
        if not len(going):
            break
    return Fit(points, loss, ~np.isin(np.arange(len(loss)), going))


def _crawl(objective: Objective, corners: Array, bounds: Bounds, sizes: Array) -> tuple[Array, Array]:
    """`corners` are shaped (parameter, corner, run)."""

    def scored(points: Array) -> tuple[Array, Array]:
        points = np.clip(points.T, *bounds).T
        losses = objective.losses(points.reshape(len(points), -1)).reshape(points.shape[1:])
        return points, or_worst(losses)

    (corners, losses), runs = scored(corners), np.arange(corners.shape[2])
    for _ in range(150 * corners.shape[1]):
        check_cancelled()
        order = np.argsort(losses, axis=0)
        corners, losses = corners[:, order, runs], losses[order, runs]
        going = np.flatnonzero((np.ptp(corners, axis=1) > 1e-7 * sizes[:, None]).any(axis=0))
        if not len(going):
            break
        centre, (best, poor, worst) = corners[:, :-1, going].mean(axis=1), losses[[0, -2, -1]][:, going]
        # Reflected, expanded, and contracted outside and inside.
        shares = np.array([1, 2, 0.5, -0.5])[:, None]
        trials, tried = scored(centre[:, None] + shares * (centre - corners[:, -1, going])[:, None])
        cases = [(tried[0] < best) & (tried[1] < tried[0]), tried[0] < poor, tried[0] < worst]
        move, each = np.select(cases, [1, 0, 2], 3), np.arange(len(going))
        taken = (move < 2) | (tried[move, each] < np.minimum(tried[0], worst))
        corners[:, -1, going[taken]] = trials[:, move, each][:, taken]
        losses[-1, going[taken]] = tried[move, each][taken]
        if len(shrunk := going[~taken]):
            halfway = (corners[:, 1:, shrunk] + corners[:, :1, shrunk]) / 2
            corners[:, 1:, shrunk], losses[1:, shrunk] = scored(halfway)
    return corners[:, losses.argmin(axis=0), runs], losses.min(axis=0)
