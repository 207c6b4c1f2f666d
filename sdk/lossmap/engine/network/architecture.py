"""What differs between a chain of dense layers and any PyTorch module."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lossmap.engine.model import Sources
from lossmap.schema.network import AnyNetwork, DirectionSettings, Training
from lossmap.schema.reply import Note
from lossmap.schema.request import Loss
from lossmap.tables import Selection
from lossmap.tables.column import Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Parts, Rows
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.tensors import TensorMap
from lossmap_kernels.symbolic.losses import LOSSES, LossKind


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

    @abstractmethod
    def vector(self, tensors: Mapping[str, Array], field: str, is_direction: bool) -> Array:
        """A checkpoint as the flat vector of `tensors`, if it has just what the network needs."""

    def load(self, checkpoint: str, field: str, is_direction: bool = False) -> Array:
        return self.vector(self.sources.checkpoints(checkpoint), field, is_direction)

    def load_own(self) -> Array | None:
        return self.load(self.given.checkpoint, "model.checkpoint") if self.given.checkpoint else None

    def load_listed(self, directions: DirectionSettings) -> list[Array]:
        names, are_given = enumerate(directions.checkpoints), directions.kind == "given"
        return [self.load(name, f"directions.checkpoints[{k}]", are_given) for k, name in names]

    def first_weights(self) -> Array:
        """Where `train` starts if there is no checkpoint."""
        raise NotImplementedError

    @abstractmethod
    def choose_loss(self, given: Loss | None, target: Column | None) -> Loss: ...

    def loss_kind(self, loss: Loss) -> LossKind:
        return LOSSES[loss.name]

    @abstractmethod
    def arrays(
        self, selection: Selection, kind: LossKind, target: str | None
    ) -> tuple[tuple[Array, ...], Array]:
        """The inputs and the targets, as the objective takes them."""

    @abstractmethod
    def objective(self, rows: Rows, kind: LossKind, weights: Callable[[], Array]) -> NetworkObjective:
        """For the training rows first. `weights` gives some that it may try itself on."""

    def sped_up(
        self, parts: Parts, weights: Callable[[], Array], passes: float, needs_hessian: bool
    ) -> Parts:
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

    def _check_outputs(self, width: int) -> None:
        values, what = self.sources.table.rows * width, "data: it would get {} predicted values"
        self.sources.settings.check("max_cells", values, what, "Predict fewer rows at a time")
