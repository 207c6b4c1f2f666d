"""The shape of the valley at a point, read off its curvature."""

from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, nudged, with_values
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.triangles import eliminate, is_deficient


def eigenvalues(objective: Objective, point: Array, free: Free) -> Array | None:
    """The Hessian's, ascending."""
    if objective.is_quadratic(free):  # From R, which keeps the smallest.
        triangle = objective.triangles(point[:, None], free)[0, :-1, :-1]
        values = 2 * np.linalg.svd(np.nan_to_num(triangle), compute_uv=False)[::-1] ** 2
    else:
        hessian = objective.normal(point[:, None], free, exact=True)[2][0]
        values = np.linalg.eigvalsh(hessian) if np.isfinite(hessian).all() else np.full(1, np.nan)
    return values if np.isfinite(values).all() else None


def steepest_curvature(grid: Grid, point: Array) -> float:
    """λmax of Gauss-Newton's Hessian along the axes, with any profiled parameters following."""
    triangles = grid.objective.triangles(point[:, None], grid.profiled + grid.swept)
    along = eliminate(triangles, len(grid.profiled))[1][0, :, :-1]
    return np.linalg.eigvalsh(np.nan_to_num(2 * along.T @ along))[-1]


def stable_rate(grid: Grid) -> float | None:
    """2/λmax, the rate above which full-batch `gd` diverges on a quadratic problem."""
    quadratic = grid.objective.is_solvable(grid.objective.everything)
    return float(2 / steepest_curvature(grid, grid.objective.reference)) if quadratic else None


class Flat(NamedTuple):
    """A parameter whose effect the others can undo, if it has any."""

    parameter: int
    partners: list[int]


class Bowl(NamedTuple):
    floor: Array
    """Where a Gauss-Newton step leads."""
    inverse: Array
    """The rows of R⁻¹ for the free axes. They give the inverse of the Hessian along the profiled surface."""


def valley(grid: Grid, point: Array) -> Flat | Bowl | None:
    free, triangle = grid.free, grid.objective.triangles(point[:, None], grid.free)
    if not np.isfinite(triangle).all():
        return None
    if is_deficient(triangle[0, :-1, :-1]):
        redundant = eliminate(triangle, len(free))[2]
        first, lengths = int(redundant[0].argmax()), np.linalg.norm(triangle[0], axis=0)
        shares = np.abs(eliminate(triangle, first)[0][0, :, 0]) * lengths[:first]
        flat = Flat(free[first], [free[k] for k in range(first) if shares[k] > 1e-6 * lengths[first]])
        return flat if flat.partners or _has_no_effect(grid, point, flat.parameter) else None
    floor, inverse = point.copy(), np.linalg.inv(triangle[0, :-1, :-1])
    floor[list(free)] -= inverse @ triangle[0, :-1, -1]
    return Bowl(floor, inverse[: len(free) - len(grid.profiled)])


def _has_no_effect(grid: Grid, point: Array, k: int) -> bool:
    """Judged by the loss, which may slope or rise where it does not curve."""
    step = 0.1 * (grid.spans[k] if k in grid.swept else abs(point[k]) or 1)
    losses = grid.objective.losses(with_values(point, k, point[k] + step * np.array([0, -1, 1])))
    return bool((np.abs(losses[1:] - losses[0]) <= 1e-9 * abs(losses[0]) + grid.objective.negligible).any())


class Coarseness(NamedTuple):
    halves: Array
    """Half of a range about the floor that would resolve the valley, for each free axis."""
    losses: tuple[float, float] | None
    """At the floor and at the argmin, unless it is the confidence region that slips between the cells."""


def coarseness(grid: Grid, bowl: Bowl, argmin: Array, errors: Array | None) -> Coarseness | None:
    """Whether the floor lies cells away from the argmin, or its confidence region is narrower than a cell."""
    axes = [k for k in grid.free if k in grid.swept]
    if grid.bounds.touched(bowl.floor, axes):
        return None
    if errors is not None:
        gaps = np.array([_gap_around(bowl.floor[k], grid.axes[k]) for k in axes])
        if ((errors[axes] > 1e-9 * gaps) & (2 * errors[axes] < gaps)).any():
            return Coarseness(4 * errors[axes], None)
    if not any(((grid.axes[k] - bowl.floor[k]) * (grid.axes[k] - argmin[k])).min() < 0 for k in axes):
        return None  # No cell lies between the two.
    best, lowest = grid.objective.losses(np.column_stack([bowl.floor, argmin]))
    if not best < nudged(lowest, -0.02):
        return None
    return Coarseness(1.5 * np.sqrt((lowest - best) * np.vecdot(bowl.inverse, bowl.inverse)), (best, lowest))


def _gap_around(value: float, values: Array) -> float:
    return values[values > value].min() - values[values <= value].max()
