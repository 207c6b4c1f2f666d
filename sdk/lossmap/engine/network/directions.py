"""From the `directions` of a request to a subspace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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

_NO_WEIGHTS = (
    "model: the network has no weights. Give 'checkpoint', the id of an upload (in Python also a path or a "
    "dict of arrays), or 'train' to have it trained."
)


@dataclass(frozen=True)
class DirectionPlan:
    """Directions that have been checked against the model and the number of axes."""

    settings: DirectionSettings
    count: int
    listed: dict[str, Array]
    """The checkpoints of the settings, by their place in the request."""

    @property
    def marked(self) -> dict[str, Array]:
        """The listed vectors that are weights, and so have a loss and a place on the plane."""
        return {} if self.settings.kind == "given" else self.listed

    def subspace(
        self, tensors: TensorMap, own: Array | None, path: Sequence[Array], dtype: str
    ) -> tuple[Subspace, Array | None]:
        """For any kind but `hessian`, which needs the rows; with the explained variance of `pca`."""
        settings, listed = self.settings, list(self.listed.values())
        if settings.kind == "checkpoints":
            points = listed if own is None or len(listed) > self.count else [own, *listed]
            return Subspace.of(points[0], directions_through(points), dtype), None
        centre = listed[-1] if own is None else own
        if settings.kind == "pca":
            directions, shares = principal_directions(listed or path, self.count)
            return Subspace.of(centre, directions, dtype), shares
        if settings.kind == "random":
            centre = centre.astype(dtype, copy=False)
            listed = list(random_directions(tensors, centre, self.count, settings.seed, settings.normalize))
        return Subspace.of(centre, listed, dtype), None


def natural_count(settings: DirectionSettings, model: Network, size: int) -> int:
    """How many directions there are when the request has no grid to say so."""
    listed = len(settings.checkpoints)
    if settings.kind == "pca" and not listed and model.train:
        listed = model.train.epochs + 1
    spanned = {"checkpoints": listed - 1, "pca": listed - 1, "given": listed}.get(settings.kind, 2)
    return max(1, min(2, size, spanned))


def plan_directions(
    settings: DirectionSettings, count: int, model: Network, size: int, load: Callable[[str, str], Array]
) -> DirectionPlan:
    """`load` gives the weights of the checkpoint with an id, named in a field."""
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
        raise InputError(_NO_WEIGHTS)
    if count > size:
        raise InputError("grid: the network has one weight, so it has no plane. Use the one axis alpha.")
    fields = [f"directions.checkpoints[{k}]" for k in range(listed)]
    return DirectionPlan(
        settings, count, dict(zip(fields, map(load, settings.checkpoints, fields), strict=True))
    )
