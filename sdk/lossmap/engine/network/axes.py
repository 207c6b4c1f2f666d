"""The axes of a network's landscape, and their ranges where the request gives none."""

from math import isfinite, sqrt

import numpy as np

from lossmap.schema.network_reply import NetworkResult
from lossmap.schema.request import Axis, Request
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.subspace import Subspace

COORDINATES = ("alpha", "beta")
"""The coordinate along the first direction, and along the second."""

# One more than a multiple of six, so that the ends of a line, with a quarter added each side, are cells.
_POINTS = {1: (49, 193), 2: (25, 49)}
_SMALL_WORK = 10**7
"""Rows × weights below which a finer grid costs no wait."""


def check_coordinates(names: list[str], field: str) -> None:
    if unknown := [name for name in names if name not in COORDINATES]:
        raise InputError(
            f"{field}: a network has no parameter {unknown[0]!r}. Its axes are alpha and beta, the steps "
            "along its two directions: use alpha, or both."
        )


def grid_axes(request: Request, count: int, work: float) -> list[Axis]:
    """The axes, each with its number of points. `count` is how many directions an omitted grid has."""
    check_coordinates(list(request.fixed), "fixed")
    count = 2 if "beta" in request.fixed else count
    axes = request.grid or [Axis(name=name) for name in COORDINATES[:count] if name not in request.fixed]
    check_coordinates(names := [axis.name for axis in axes], "grid")
    if len({*names, *request.fixed}) < len(names) + len(request.fixed):
        raise InputError("grid: alpha or beta is named twice, as an axis or in 'fixed'. Name each once.")
    if not axes:
        raise InputError("fixed: every coordinate is held, which leaves no axis. Hold at most one of two.")
    if "alpha" not in (*names, *request.fixed):
        raise InputError("grid: beta is the second direction, and there is no first. Name the axis alpha.")
    if logged := next((axis.name for axis in axes if axis.scale == "log" and not axis.has_range), None):
        raise InputError(f"grid: log axis {logged!r} has no range. Give its start, stop and num.")
    points = _POINTS[len(axes)][work < _SMALL_WORK]
    return [axis if axis.has_range or axis.num else axis.model_copy(update={"num": points}) for axis in axes]


def default_values(axis: Axis, found: NetworkResult, network: NetworkObjective, plane: Subspace) -> Array:
    """A range that suits the kind of directions and, with a margin, holds every point that is marked."""
    assert axis.num is not None
    place, reach = COORDINATES.index(axis.name), float(found.kind not in ("checkpoints", "pca"))
    if found.eigenvalues is not None:
        # As far as the curvature alone makes the loss "as bad as knowing nothing", which no weights do.
        no_weights = np.append(np.zeros(found.size, network.dtype), plane.centre[found.size :])
        losses = found.centre.loss or 0, network.at(no_weights)[0]
        rise, curvature = max(filter(isfinite, losses)), found.eigenvalues[place]
        reach = sqrt(2 * rise / curvature) if curvature > 0 and 0 < rise / curvature < np.inf else 1.0
    marks = np.array([point.params[axis.name] for point in found.points])
    marks = np.append(marks, found.training.path[:, place] if found.training else [])
    low, high = marks.min(initial=0), marks.max(initial=0)
    low, high = min(-reach, low - (high - low) / 4), max(reach, high + (high - low) / 4)
    step = (high - low or 2) / max(1, axis.num - 1)
    # Shifted by under half a step, so that the centre is a cell.
    below = min(axis.num - 1, round(-low / step) if high > low else axis.num // 2)
    return step * (np.arange(axis.num) - below)
