"""The kind `network`."""

from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from lossmap.engine.features import feature_names
from lossmap.engine.model import Model, Problem, Sources
from lossmap.engine.network import prediction
from lossmap.engine.network.architecture import (
    build_network,
    flat_weights,
    input_matrices,
    without_last_activation,
)
from lossmap.engine.network.axes import COORDINATES, grid_axes, values_of
from lossmap.engine.network.directions import natural_count
from lossmap.engine.network.finder import PlaneFinder
from lossmap.engine.network.targets import suited_loss, targets_for
from lossmap.engine.roles import Roles
from lossmap.schema.network import DirectionSettings, Network
from lossmap.schema.reply import Note
from lossmap.schema.request import Loss, Request
from lossmap.tables import Selection
from lossmap.tables.column import Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.dense.losses import form_of
from lossmap_kernels.models.dense.objective import DenseObjective
from lossmap_kernels.objective import Objective, Parts, Rows
from lossmap_kernels.objective.network import OnPlane
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.sweep import Execution
from lossmap_kernels.symbolic.losses import LOSSES, LossKind
from lossmap_kernels.threads import Once, once

_NOT_FOR_NETWORKS = {
    "profile": "refitting a network at every cell would be a training run each. Remove it, or hold an axis "
    "with 'fixed'",
    "guess": "it starts the search for a formula's parameters. A network starts from model.checkpoint or "
    "model.seed",
    "descent": "an optimiser moves all of a network's weights, not two coordinates. Use model.train, whose "
    "path is projected on the plane",
    "basins": "a network's basins lie in the space of all its weights, which a plane does not show. Remove "
    "it",
    "polish": "the lowest point of a plane is no optimum of the network, and has no confidence region. Use "
    "model.train to fit the weights",
}


class NetworkModel(Model, Once):
    is_fitted = False
    predict = staticmethod(prediction.predict)
    restore = staticmethod(prediction.restore)

    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        super().__init__(request, sources, taken)
        given: Any = request.model
        self._given: Network = given
        for field, reason in _NOT_FOR_NETWORKS.items():
            if getattr(request, field):
                raise InputError(f"{field}: this does not apply to a network: {reason}.")
        if given.directions and request.directions:
            raise InputError("directions: they are given both in the model and beside it. Give them once.")
        self.columns = feature_names(given.features, sources.table, taken)
        self._network = build_network(given.layers, self.columns, sources)

        self._directions = given.directions or request.directions or DirectionSettings()
        rows = sources.table.rows * (1 - request.split.test_size if request.split else 1)
        axes = grid_axes(request, natural_count(self._directions, given, self.size), rows * self.size)
        self.roles = Roles(axes, [], request.fixed)

    @property
    def size(self) -> int:
        return self._network.tensors.size

    def choose_loss(self, target: Column) -> Loss:
        return suited_loss(self.request.loss, self._given.layers[-1], target)

    def takes_labels(self, kind: LossKind) -> bool:
        return True

    def arrays(self, selection: Selection, kind: LossKind) -> tuple[tuple[Array, ...], Array]:
        last = self._given.layers[-1]
        if kind.target == "probability" and last.activation == "linear":
            message = f"The last layer has no sigmoid, so {kind.name} reads its output as a logit."
            selection.notes.append(Note(code="logits", message=message))
        inputs = input_matrices([selection.columns[name] for name in self.columns])
        return inputs, targets_for(kind, last.units, selection, self.taken["target"])

    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        kind, network = LOSSES[loss.name], self._network
        gives_chances = kind.target == "probability" or network.layers[-1].activation == "sigmoid"
        classifies = kind.target == "class" or (gives_chances and bool(np.isin(rows.targets, (0, 1)).all()))
        if kind.target == "probability":
            network = without_last_activation(network)
        form, dtype = form_of(kind), self.request.dtype
        assert form is not None
        dense = DenseObjective(
            rows, kind, np.broadcast_to(0.0, self.size), dtype=dtype, network=network, loss=form(classifies)
        )
        return OnPlane(
            rows, kind, reference, network=dense, plane=Subspace(np.empty((0, 0)))
        )  # See `lay_out`.

    @once
    def _finder(self) -> PlaneFinder:
        """Made last, since reading checkpoints is the slowest check."""

        def load(checkpoint: str, field: str) -> Array:
            return flat_weights(self._network, self.sources.checkpoints(checkpoint), field, self.columns)

        count = len(self.roles.axes) + len(self.roles.fixed)
        return PlaneFinder(self._given, self._directions, count, self._network, load, self.sources.settings)

    def own_costs(self, parts: Parts) -> tuple[dict[str, float], int]:
        return self._finder.costs(parts.map(attrgetter("network")))

    def lay_out(self, problem: Problem, execution: Execution) -> Problem:
        with one_blas_thread(), get_backend(problem.parts.train.backend).session():
            report, plane, reaches = self._finder.find(problem.parts.map(attrgetter("network")), execution)
        places, ranges = [COORDINATES.index(name) for name in self.roles.moving], list(problem.ranges)
        for k, (axis, place) in enumerate(zip(self.roles.axes, places, strict=True)):
            if ranges[k] is None:
                ranges[k] = values_of(axis, reaches[place], report.coordinates()[:, place])
        if places != list(range(len(reaches))):  # The axes are swapped, or one coordinate is held.
            origin = plane.at([self.roles.fixed.get(name, 0) for name in COORDINATES[: len(reaches)]])
            plane = Subspace.of(origin, plane.directions[places], self.request.dtype)
        findings = {
            "descent": report.descent(self._given, self.roles.moving),
            "network": report.result(self._given, self._network.tensors, self._directions.kind),
        }
        placed = problem.parts.map(lambda part: replace(part, plane=plane))  # type: ignore[call-arg]
        return replace(
            problem, parts=placed, ranges=ranges, notes=problem.notes + report.notes(), findings=findings
        )
