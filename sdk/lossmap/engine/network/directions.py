"""From the `directions` of a request to a line or plane of weights."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from lossmap.engine.network.architecture import Architecture, Checkpoint
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.subspace import (
    Subspace,
    directions_through,
    principal_directions,
    random_directions,
)


def _points(network: Architecture) -> int:
    """How many the directions are made from."""
    settings, train = network.directions, network.train
    return len(settings.checkpoints) or (train.epochs + 1 if train and settings.kind == "pca" else 0)


def natural_count(network: Architecture) -> int:
    """How many directions there are when the request has no grid to say so."""
    listed = _points(network)
    spanned = {"checkpoints": listed - 1, "pca": listed - 1, "given": listed}.get(network.directions.kind, 2)
    return max(1, min(2, network.moving.size, spanned))


def check_directions(network: Architecture, count: int) -> None:
    kind, listed = network.directions.kind, _points(network)
    has_own = network.given.checkpoint is not None or network.train is not None
    axes = "one axis needs" if count == 1 else "two axes need"
    if kind == "checkpoints" and listed != count + 1 and not (listed == count and has_own):
        raise InputError(
            f"directions.checkpoints: {axes} {count + 1} checkpoints, but there are {listed}. Give two for a "
            "line along alpha, or three for a plane; the model's own weights may stand for the first."
        )
    if kind == "given" and listed != count:
        raise InputError(
            f"directions.checkpoints: {axes} {count} given, but there are {listed}. Give one direction for "
            "each axis, as tensors named and shaped like the weights."
        )
    if kind == "pca" and listed <= count:
        raise InputError(
            f"directions: for pca, {axes} a trajectory of at least {count + 1} points, but there are "
            f"{listed}. List more checkpoints, or list none and train for more epochs."
        )
    if not has_own and kind not in ("checkpoints", "pca"):
        raise InputError(
            "model: the network has no weights. Give 'checkpoint', the id of an upload (in Python also a "
            "path or a dict of arrays), or 'train' to have it trained."
        )
    if count > network.moving.size:
        raise InputError("grid: the network has one weight, so it has no plane. Use the one axis alpha.")


def centre_of(network: Architecture, count: int, own: Checkpoint | None) -> Checkpoint:
    """`own` has the model's weights, after any training. They may stand for the first of `checkpoints`."""
    if network.directions.kind == "checkpoints" and len(network.listed) > count:
        return network.listed[0]
    return own or network.listed[-1]


def plane_through(network: Architecture, count: int, centre: Array, directions: Iterable[Array]) -> Subspace:
    """Along directions within the moving weights. All else stays as at the centre."""
    basis = np.zeros((1 + count, len(centre)), network.dtype)
    basis[0] = centre
    for row, direction in zip(basis[1:], directions, strict=True):
        network.moving.scatter(direction, row)
    return Subspace(basis, len(centre) - network.tensors.weights)


def plane_of(
    network: Architecture, count: int, centre: Array, trajectory: Sequence[Array] = ()
) -> tuple[Subspace, Array | None]:
    """For any kind but `hessian`, which needs the rows; with the explained variance of `pca`."""
    settings, moving, shares = network.directions, network.moving, None
    listed = [each.weights for each in network.listed] or list(trajectory)
    directions: Iterable[Array] = map(moving.gather, listed)
    if settings.kind == "checkpoints":
        directions = directions_through(list(map(moving.gather, [centre, *listed[-count:]])))
    if settings.kind == "pca":
        directions, shares = principal_directions(list(directions), count)
    if settings.kind == "random":
        weights = moving.gather(centre).astype(network.dtype, copy=False)
        directions = random_directions(moving, weights, count, settings.seed, settings.normalize)
    plane = plane_through(network, count, centre, directions)
    if network.batch_norm == "interpolated" and plane.buffers:
        plane = _with_moving_buffers(network, plane, listed)
    return plane, shares


def _with_moving_buffers(network: Architecture, plane: Subspace, listed: list[Array]) -> Subspace:
    """They are linear on the plane, through those of the checkpoints or nearest to them.

    Beyond the checkpoints a variance would soon be negative, so it stops at the least that they have.
    """
    start = network.tensors.weights
    centre, others = plane.centre[start:], np.array([vector[start:] for vector in listed], np.float64)
    if network.directions.kind == "given":
        plane.directions[:, start:], others = others, centre + others
    else:
        places = np.array([plane.project(vector)[0] for vector in listed])
        plane.directions[:, start:] = np.linalg.lstsq(places, others - centre)[0]
    least, floor = np.where(others > 0, others, centre).min(axis=0), np.full(plane.buffers, -np.inf)
    for name in network.variances:
        span = network.tensors.buffer_span(name)
        floor[span] = np.minimum(least[span], centre[span])
    return replace(plane, floor=floor.astype(centre.dtype))
