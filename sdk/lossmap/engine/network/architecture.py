"""A request's network: its checkpoints, and what differs between dense layers and any PyTorch module."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from lossmap.engine.model import Sources
from lossmap.schema.network import AnyNetwork, DirectionSettings, Training
from lossmap.schema.reply import Note
from lossmap.schema.request import Loss
from lossmap.tables import Selection
from lossmap.tables.column import Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError, did_you_mean, listing
from lossmap_kernels.objective import Parts, Rows
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.tensors import Moving, TensorMap
from lossmap_kernels.symbolic.losses import LossKind
from lossmap_kernels.threads import once


class Checkpoint(NamedTuple):
    weights: Array
    field: str = "model"
    label: str | None = None


class Architecture(ABC):
    tensors: TensorMap
    features: list[str]
    dtype: Any
    """The precision that it is computed in."""
    variances: Sequence[str] = ()
    """The buffers of its BatchNorm layers that must stay positive."""
    train: Training | None = None
    device: str | None = None
    unconverted: Sequence[str] = ()
    """The columns that it takes in their own type."""

    def __init__(self, given: AnyNetwork, sources: Sources) -> None:
        self.given, self.sources = given, sources
        self.directions = given.directions or DirectionSettings()
        kind = self.directions.kind
        if given.batch_norm == "interpolated" and kind in ("random", "hessian"):
            raise InputError(
                f"batch_norm: {kind} directions have no checkpoints to interpolate between. Use frozen or "
                "recomputed."
            )
        self.batch_norm = given.batch_norm or ("interpolated" if kind == "checkpoints" else "frozen")

    @once
    def moving(self) -> Moving:
        names, patterns = self.tensors.weight_names, self.directions.parameters or ["*"]
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise InputError(
                    f"directions.parameters: {pattern!r} matches no tensor. Tensors: {listing(names)}."
                    + (did_you_mean(pattern, names) or f" For all of a layer, write '{pattern}.*'.")
                )
        matching = [name for name in names if any(fnmatchcase(name, each) for each in patterns)]
        return Moving(self.tensors, matching)

    @abstractmethod
    def vector(self, tensors: Mapping[str, Array], field: str, is_direction: bool) -> Array:
        """A checkpoint as the flat vector of `tensors`, if it has just what the network needs."""

    def _load(self, id: str, field: str, is_direction: bool = False) -> Checkpoint:
        weights = self.vector(self.sources.checkpoints(id), field, is_direction)
        return Checkpoint(weights, field, self.given.labels.get(id))

    @once
    def own(self) -> Checkpoint | None:
        id = self.given.checkpoint
        return self._load(id, "model.checkpoint")._replace(field="model") if id else None

    @once
    def listed(self) -> list[Checkpoint]:
        """Those of the directions."""
        ids, are_given = self.directions.checkpoints, self.directions.kind == "given"
        held = 8 * self.tensors.size * (len(ids) + len(self.given.project))
        self.sources.settings.check(
            "max_unpacked_bytes", held, "directions: they take {} bytes", "List fewer"
        )
        return [self._load(id, f"directions.checkpoints[{k}]", are_given) for k, id in enumerate(ids)]

    @once
    def marked(self) -> list[Checkpoint]:
        """Those to place on the plane. Given directions are no weights, so they have no loss and no place."""
        listed = self.listed
        projected = [self._load(id, f"model.project[{k}]") for k, id in enumerate(self.given.project)]
        return projected if self.directions.kind == "given" else listed + projected

    @property
    def some_weights(self) -> Array:
        return (self.own or self.listed[-1]).weights

    def first_weights(self) -> Array:
        """Where `train` starts if there is no checkpoint."""
        raise NotImplementedError

    @abstractmethod
    def choose_loss(self, given: Loss | None, target: Column | None) -> Loss: ...

    @abstractmethod
    def arrays(
        self, selection: Selection, kind: LossKind, target: str | None
    ) -> tuple[tuple[Array, ...], Array]:
        """The inputs and the targets, as the objective takes them."""

    @abstractmethod
    def objective(self, rows: Rows, kind: LossKind, reference: Array) -> NetworkObjective:
        """For the training rows first."""

    def sped_up(self, parts: Parts, passes: float, needs_hessian: bool) -> Parts:
        """In the form that suits so many passes over the rows."""
        return parts

    def notes(self) -> list[Note]:
        return []

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """The fields of `NetworkResult` that say what the network is."""

    @abstractmethod
    def outputs(self, weights: Array) -> Array:
        """Its prediction for each row of the table."""

    def _check_outputs(self, width: int, copies: int = 1) -> None:
        values, what = self.sources.table.rows * width, "data: it would get {} predicted values"
        self.sources.settings.check("max_cells", values, what, "Predict fewer rows at a time")
        claim_memory(copies * 8 * values, "data", "Predict fewer rows at a time")
