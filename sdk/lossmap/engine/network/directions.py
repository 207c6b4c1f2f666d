"""From the `directions` of a request to a line or plane of weights."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TypeVar

import numpy as np

from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.buffers import interpolated
from lossmap.schema.network import BatchNorm, DirectionSettings, Training
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, did_you_mean, listing
from lossmap_kernels.objective.subspace import (
    Subspace,
    directions_through,
    principal_directions,
    random_directions,
)
from lossmap_kernels.objective.tensors import Moving, TensorMap

Item = TypeVar("Item")


def natural_count(settings: DirectionSettings, train: Training | None, size: int) -> int:
    """How many directions there are when the request has no grid to say so."""
    listed = len(settings.checkpoints)
    if settings.kind == "pca" and not listed and train:
        listed = train.epochs + 1
    spanned = {"checkpoints": listed - 1, "pca": listed - 1, "given": listed}.get(settings.kind, 2)
    return max(1, min(2, size, spanned))


def check_directions(settings: DirectionSettings, count: int, model: Architecture, size: int) -> None:
    kind, listed = settings.kind, len(settings.checkpoints)
    has_own = model.given.checkpoint is not None or model.train is not None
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
    if kind == "pca" and (points := listed or (model.train.epochs + 1 if model.train else 0)) <= count:
        raise InputError(
            f"directions: for pca, {axes} a trajectory of at least {count + 1} points, but there are "
            f"{points}. List more checkpoints, or list none and train for more epochs."
        )
    if not has_own and kind not in ("checkpoints", "pca"):
        raise InputError(
            "model: the network has no weights. Give 'checkpoint', the id of an upload (in Python also a "
            "path or a dict of arrays), or 'train' to have it trained."
        )
    if count > size:
        raise InputError("grid: the network has one weight, so it has no plane. Use the one axis alpha.")


def moving_tensors(settings: DirectionSettings, tensors: TensorMap) -> Moving:
    names = tensors.weight_names
    for pattern in settings.parameters or ():
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(
                f"directions.parameters: {pattern!r} matches no tensor. Tensors: {listing(names)}."
                + (did_you_mean(pattern, names) or f" For all of a layer, write '{pattern}.*'.")
            )
    patterns = settings.parameters or ["*"]
    return Moving(tensors, [name for name in names if any(fnmatchcase(name, each) for each in patterns)])


def plane_through(
    centre: Array, directions: Iterable[Array], count: int, moving: Moving, dtype: str
) -> Subspace:
    """Along directions within the moving weights. All else stays as at the centre."""
    basis = np.zeros((1 + count, len(centre)), dtype)
    basis[0] = centre
    for row, direction in zip(basis[1:], directions, strict=True):
        moving.scatter(direction, row)
    return Subspace(basis, len(centre) - moving.whole.weights)


def plane_of(
    network: Architecture,
    settings: DirectionSettings,
    batch_norm: BatchNorm,
    count: int,
    own: Array | None,
    listed: list[Array],
) -> tuple[Subspace, Array | None]:
    """For any kind but `hessian`, which needs the rows; with the explained variance of `pca`."""
    moving, dtype = moving_tensors(settings, network.tensors), network.dtype
    centre, shares = listed[-1] if own is None else own, None
    directions: Iterable[Array] = map(moving.gather, listed)
    if settings.kind == "checkpoints":
        points = spanning(own, listed, count)
        centre, directions = points[0], directions_through(list(map(moving.gather, points)))
    if settings.kind == "pca":
        directions, shares = principal_directions(list(directions), count)
    if settings.kind == "random":
        weights = moving.gather(centre).astype(dtype, copy=False)
        directions = random_directions(moving, weights, count, settings.seed, settings.normalize)
    plane = plane_through(centre, directions, count, moving, dtype)
    if batch_norm == "interpolated":
        plane = interpolated(plane, listed, settings.kind == "given", network)
    return plane, shares


def spanning(own: Item | None, listed: list[Item], count: int) -> list[Item]:
    """The checkpoints that a line or plane goes through. The model's own may stand for the first."""
    return listed if own is None or len(listed) > count else [own, *listed]
