"""From the `directions` of a request to a line or plane of weights."""

from lossmap.schema.network import DirectionSettings, Network
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.subspace import (
    Subspace,
    directions_through,
    principal_directions,
    random_directions,
)
from lossmap_kernels.objective.tensors import TensorMap


def natural_count(settings: DirectionSettings, model: Network, size: int) -> int:
    """How many directions there are when the request has no grid to say so."""
    listed = len(settings.checkpoints)
    if settings.kind == "pca" and not listed and model.train:
        listed = model.train.epochs + 1
    spanned = {"checkpoints": listed - 1, "pca": listed - 1, "given": listed}.get(settings.kind, 2)
    return max(1, min(2, size, spanned))


def check_directions(settings: DirectionSettings, count: int, model: Network, size: int) -> None:
    kind, listed = settings.kind, len(settings.checkpoints)
    has_own = model.checkpoint is not None or model.train is not None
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


def plane_of(
    settings: DirectionSettings,
    count: int,
    tensors: TensorMap,
    own: Array | None,
    listed: list[Array],
    dtype: str,
) -> tuple[Subspace, Array | None]:
    """For any kind but `hessian`, which needs the rows; with the explained variance of `pca`."""
    if settings.kind == "checkpoints":
        points = listed if own is None or len(listed) > count else [own, *listed]
        return Subspace.of(points[0], directions_through(points), dtype), None
    centre, shares = listed[-1] if own is None else own, None
    if settings.kind == "pca":
        directions, shares = principal_directions(listed, count)
        listed = list(directions)
    if settings.kind == "random":
        centre = centre.astype(dtype, copy=False)
        listed = list(random_directions(tensors, centre, count, settings.seed, settings.normalize))
    return Subspace.of(centre, listed, dtype), shares
