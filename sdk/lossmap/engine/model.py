"""What a kind of model tells the pipeline, and the checked problem that results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from lossmap.engine.roles import Roles
from lossmap.landscape import Landscape
from lossmap.schema.reply import ModelSummary, Note
from lossmap.schema.request import Loss, Request
from lossmap.settings import Settings
from lossmap.tables import Selection, Table, select
from lossmap.tables.column import Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective import Free, Objective, Parts, Rows
from lossmap_kernels.objective.prior import Prior
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.tether import Measure
from lossmap_kernels.sweep import Execution
from lossmap_kernels.symbolic.losses import LOSSES, LossKind

Checkpoints = Callable[[str], Mapping[str, Array]]
"""Gives the tensors of the checkpoint with an id."""


@cache
def named_loss(name: str) -> Loss:
    return Loss(name=name)


@dataclass(frozen=True)
class Sources:
    """What a request's names refer to."""

    table: Table
    settings: Settings
    checkpoints: Checkpoints
    function: Any = None
    """The model, where that is a Python function or a PyTorch module. A server never has one."""
    is_foreign: bool = False
    """Whether the request is someone else's, so that a graph must be replayed in a process of its own."""


class Model(ABC):
    """A request's model, read against its data. A kind sets `columns` and `roles`, and makes an objective."""

    columns: Sequence[str]
    roles: Roles
    categorical: Sequence[str] = ()
    """The columns that it reads as labels."""
    loss_columns: Sequence[str] = ()
    loss_parameters: Sequence[str] = ()
    """Those that only the loss reads."""
    formula: str | None = None
    family: str | None = None
    is_fitted = True
    """Whether the lowest point of the grid is worth searching for, descending to and explaining."""
    device: str | None = None
    """Where it runs, if that is not for the back end to say."""
    is_slow = False
    """Whether a cell costs so much that axes should have few points by default."""

    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        """`taken` has the column that each of target, sigma and weights names."""
        self.request, self.sources, self.taken = request, sources, taken

    @abstractmethod
    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        """The loss over some rows, as a function of `roles.moving`."""

    @property
    def size(self) -> int:
        """How many parameters it has in all."""
        return len(self.roles.moving) + len(self.roles.fixed)

    def choose_loss(self, target: Column | None) -> Loss:
        loss = self.request.loss or named_loss("log_loss" if self.family == "logistic" else "mse")
        if target is None or loss.name is None:
            raise InputError("loss: this kind of model takes only a loss with a name and a target.")
        if LOSSES[loss.name].target == "class":
            raise InputError(
                f"loss: {loss.name} needs a logit for each class, which only a network gives. For two "
                "classes, use log_loss."
            )
        return loss

    def loss_kind(self, loss: Loss) -> LossKind:
        return LOSSES[loss.name]

    def select(self) -> Selection:
        """The rows and the columns that the request uses."""
        table, target = self.sources.table, self.taken.get("target")
        kind = LOSSES.get(self.choose_loss(table.column(target) if target else None).name)
        names = [*([target] if target else []), *self.columns, *self.loss_columns, *self.taken.values()]
        label = target if kind and kind.target == "probability" else None  # It may be text.
        return select(table, names, missing=self.request.missing, label=label, categorical=self.categorical)

    def arrays(self, selection: Selection, kind: LossKind) -> tuple[tuple[Array, ...], Array]:
        """The inputs and the targets, as the objective takes them."""
        selection.require_flat()
        columns = selection.columns
        targets = columns[self.taken["target"]] if "target" in self.taken else np.zeros(selection.rows)
        return tuple(columns[name] for name in dict.fromkeys([*self.columns, *self.loss_columns])), targets

    def own_costs(self, parts: Parts) -> tuple[dict[str, float], int]:
        """The seconds of each stage of `lay_out`, and the bytes that it adds to the reply."""
        return {}, 0

    def lay_out(self, problem: Problem, execution: Execution) -> Problem:
        """Whatever must be computed before there is a grid to sweep."""
        return problem

    def conclude(self, land: Landscape) -> None:  # noqa: B027
        """Add whatever it reads off the finished surface."""

    def rescalings(self, grid: Grid, point: Array) -> list[str]:
        """Centred or scaled forms of its columns that would leave it the same model."""
        return []

    @classmethod
    def predict(cls, model: Any, params: Mapping[str, float], sources: Sources) -> Array:
        raise InputError("model: this kind makes no predictions.")

    @classmethod
    def restore(cls, land: Landscape, params: Mapping[str, float]) -> tuple[Any, Mapping[str, Any]]:
        """A request's `model` that predicts as a landscape's does, and the weights that it names."""
        return {"kind": land.model.family}, {}


@dataclass(frozen=True)
class Problem:
    """A request that has been checked against its data."""

    model: Model
    shape: tuple[int, ...]
    ranges: list[Array | None]
    """Each axis's values, where they are known."""
    parts: Parts
    row_counts: list[int]
    """Of the training and any test rows, those of no weight included."""
    summary: ModelSummary
    notes: list[Note]
    findings: dict[str, Any] = field(default_factory=dict)
    """Fields of the reply that the model fills."""
    derived: Mapping[str, Measure] = field(default_factory=dict)
    _priors: dict[Free, Prior] = field(default_factory=dict, init=False)

    @property
    def rangeless(self) -> list[int]:
        """The axes whose ranges are to be chosen."""
        return [k for k, values in enumerate(self.ranges) if values is None]

    def prior(self, free: Free | None = None) -> Prior:
        """Within the ranges that the request gives. By default for all that has room to move in them."""
        train, roles = self.parts.train, self.model.roles
        free = train.bounds.within(self.ranges).free if free is None else free
        if free not in self._priors:
            guess = {k: roles.guess[name] for k, name in enumerate(roles.moving) if name in roles.guess}
            self._priors[free] = train.prior(free, train.bounds.within(self.ranges), guess)
        return self._priors[free]

    def named(self, point: Array) -> dict[str, float]:
        return dict(zip(self.model.roles.moving, point.tolist(), strict=True))

    def test_losses(self, points: Array) -> Array | None:
        if self.parts.test is None:
            return None
        losses = self.parts.test.losses(points)
        return np.where(np.isfinite(losses), losses, np.nan)
