"""How BatchNorm's statistics, and any other buffers, follow the weights across a plane."""

from dataclasses import replace

import numpy as np

from lossmap.engine.network.architecture import Architecture
from lossmap.schema.network import BatchNorm, DirectionSettings
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.subspace import Subspace


def choose_batch_norm(asked: BatchNorm | None, directions: DirectionSettings) -> BatchNorm:
    if asked == "interpolated" and directions.kind in ("random", "hessian"):
        raise InputError(
            f"batch_norm: {directions.kind} directions have no checkpoints to interpolate between. Use "
            "frozen or recomputed."
        )
    return asked or ("interpolated" if directions.kind == "checkpoints" else "frozen")


def interpolated(
    plane: Subspace, listed: list[Array], are_directions: bool, network: Architecture
) -> Subspace:
    """The plane with buffers that are linear on it, through those of the checkpoints or nearest to them.

    Beyond the checkpoints a variance would soon be negative, so it stops at the least that they have.
    """
    if not plane.buffers:
        return plane
    start = network.tensors.weights
    centre, others = plane.centre[start:], np.array([vector[start:] for vector in listed], np.float64)
    if are_directions:
        plane.directions[:, start:], others = others, centre + others
    else:
        places = np.array([plane.project(vector)[0] for vector in listed])
        plane.directions[:, start:] = np.linalg.lstsq(places, others - centre)[0]
    least, floor = np.where(others > 0, others, centre).min(axis=0), np.full(plane.buffers, -np.inf)
    for name in network.variances:
        span = network.tensors.buffer_span(name)
        floor[span] = np.minimum(least[span], centre[span])
    return replace(plane, floor=floor.astype(centre.dtype))
