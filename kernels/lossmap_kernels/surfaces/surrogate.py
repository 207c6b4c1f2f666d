"""Interpolating a loss in all its parameters, for a profile whose rows do not condense.

With many rows a profile's optimum is sharp, so its cells lie in a small box, where a few terms hold the loss.
Few rows cross a kink within it, and those are summed beside the series.
"""

from dataclasses import replace
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.certificate import TOLERANCES
from lossmap_kernels.objective.condensed import Condensed
from lossmap_kernels.objective.penalised import Penalised
from lossmap_kernels.objective.series import Polynomial, Series
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.solvers.sheet import lattice_of
from lossmap_kernels.solvers.tangent import Tangent
from lossmap_kernels.surfaces.exact import exact_method
from lossmap_kernels.surfaces.interpolation import Interpolant, with_nodes
from lossmap_kernels.surfaces.knots import KnotWork
from lossmap_kernels.tiles import mesh

_LEAST_ROWS, _LEAST_PASSES = 4000, 1000
_LEAST_GAIN = 4
_USUAL_NODES, _STEADY_NODES = 12, 6
_MOST_PARAMETERS = 7
_MOST_KNOTS = 1 << 18
_VALUES = 31
"""An axis of so many takes at most 24 nodes."""
_ERROR = 1e-13
"""As a share of the loss."""
_GRADIENT_TOLERANCE = 1e-6
"""As a share of √(loss × curvature). A fit that it misleads is higher by the square of that."""


def may_interpolate(objective: Objective, passes: float) -> bool:
    """For so many points in all. Work is counted in rows, so that every machine does the same."""
    is_large = len(objective.rows) >= _LEAST_ROWS and passes >= _LEAST_PASSES
    has_certificate = objective.is_analytic or objective.has_steady_rows
    return is_large and has_certificate and objective.reads_rows and objective.moving <= _MOST_PARAMETERS


def likely_seconds(objective: Objective, passes: float) -> float | None:
    """For estimates: of the knots for a grid around the optimum, if they should be few enough."""
    linear = objective.linear_subset(objective.everything)
    knots = (_USUAL_NODES if objective.is_analytic else _STEADY_NODES) ** (objective.moving - len(linear))
    if not may_interpolate(objective, passes) or knots > passes / _LEAST_GAIN:
        return None
    return objective.factor_seconds(linear, knots) if linear else objective.step_seconds((), knots)


def outline(objective: Objective, axes: list[Array], optimum: Array) -> Array:
    """A profile's points at the corners of its grid, and half way between them."""
    profiled, cells = objective.everything[len(axes) :], mesh(lattice_of(axes, 3 if len(axes) < 4 else 2))
    starts = Tangent.at(objective, optimum, len(axes)).starts(objective, cells)
    return refit(objective, starts, profiled, iterations=6, tolerance=1e-9, is_warm=True).points


def interpolated(
    objective: Objective, points: Array, profiled: Free, width: float, passes: float, work: KnotWork
) -> Objective | None:
    """The same loss everywhere, and quick around some points, if that takes far fewer passes to make.

    Refits will soften any kinks over `width`.
    """
    if isinstance(objective, Penalised):
        data = interpolated(objective.data, points, profiled, width, passes, work)
        return data and objective.around(data)
    recentred = tuple(objective.bounds.unbounded(profiled))
    frame = objective.recentred(recentred)
    within, points = frame.objective, frame.inward(points)
    losses, _, matrices = within.softened(width).normal(points, within.everything)
    loss, curvatures = np.abs(losses).min(), matrices.diagonal(0, 1, 2).min(axis=0)
    errors = np.sqrt(loss / len(objective.rows) / curvatures)
    box = _box(points, 3 * errors, objective.bounds)
    if not (np.isfinite([*box.low, *box.high]).all() and (box.low < box.high).all()):
        return None

    is_parted = not within.is_analytic
    linear = () if is_parted else within.linear_subset([*profiled, *within.everything[: -len(profiled)]])
    heights = within.steady_heights if is_parted else within.heights
    spans = with_nodes(within, heights, list(np.linspace(box.low, box.high, _VALUES).T), _ERROR * loss)
    shape = tuple(span.nodes for span in spans)
    if not 0 < prod(shape) <= _MOST_KNOTS or prod(np.delete(shape, linear)) > passes / _LEAST_GAIN:
        return None

    smooth, restless = within.parted(box) if is_parted else (within.only("loss"), np.empty(0))
    if len(restless) > 0.5 * len(within.rows):
        return None
    method = exact_method(smooth, shape, "float64")
    at_knots = work.losses(method, [span.knots for span in spans], objective.backend, restless.tobytes())
    interpolant = Interpolant(spans, at_knots)
    series, dropped = _chopped(interpolant.series, linear, _ERROR * loss)
    error = _ERROR * loss + interpolant.rounding + dropped
    if not (floor := error / TOLERANCES["float64"]) < loss / 2:
        return None

    # By Markov's inequality, for a series that falls off as fast as this one.
    slope_errors = error * np.square(np.add(shape, 2)) / (box.high / 2 - box.low / 2)
    inward = None if within is objective else frame.inward
    polynomial = Polynomial(box, series)
    few = Series(*objective.basics, polynomial=polynomial, linear=linear, frame=recentred, inward=inward)
    if len(restless):
        few.restless = replace(within.over(restless), scale=within.scale)
    least_curvatures = (slope_errors / _GRADIENT_TOLERANCE) ** 2 / loss
    if (least_curvatures > curvatures / 2).any():
        return None
    everywhere = Bounds.none(objective.moving)
    return Condensed.of(objective, few, offset=0, box=everywhere, floor=floor, curvatures=least_curvatures)


def _box(points: Array, least_room: Array, bounds: Bounds) -> Bounds:
    least, most = points.min(axis=1), points.max(axis=1)
    room = 0.1 * (most - least) + least_room
    return Bounds(*np.clip([least - room, most + room], *bounds))


def _chopped(series: Array, linear: Free, allowed: float) -> tuple[Array, float]:
    """Without its least terms, or any above quadratic in the linear parameters. And the sum of those."""
    sizes = np.abs(series)
    ascending = np.sort(sizes, axis=None)
    least_kept = ascending[np.searchsorted(ascending[:-1].cumsum(), allowed)]
    is_kept = (sizes >= least_kept) & (np.indices(series.shape)[list(linear)].sum(axis=0) <= 2)
    return series * is_kept, float(sizes[~is_kept].sum())
