"""The kind `network`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, cast

import numpy as np

from lossmap.engine.model import Model, Problem, Sources
from lossmap.engine.network import prediction
from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.axes import COORDINATES, default_values, grid_axes
from lossmap.engine.network.directions import natural_count
from lossmap.engine.network.finder import PlaneFinder
from lossmap.engine.network.report import as_descent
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
from lossmap_kernels.models.dense.objective import dense_objective
from lossmap_kernels.objective import Objective, Parts, Rows
from lossmap_kernels.objective.network import NetworkObjective, OnPlane
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.sweep import Execution
from lossmap_kernels.symbolic.losses import LOSSES, LossKind
from lossmap_kernels.threads import Once, once

_NO_PLANE_YET = Subspace(np.empty((0, 0)))
_in_weights: Callable[[Objective], NetworkObjective] = attrgetter("network")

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
    "penalty": "its weights have no names for a formula to use. Remove it",
    "bounds": "nothing is fitted on its plane. Give the axes' ranges in grid",
    **dict.fromkeys(("levels", "intervals", "derived"), "its plane has no optimum to be sure of. Remove it"),
}


class NetworkModel(Model, Once):
    is_fitted = False
    predict = staticmethod(prediction.predict)
    restore = staticmethod(prediction.restore)

    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        super().__init__(request, sources, taken)
        given = self._given = cast(Network, request.model)
        for field, reason in _NOT_FOR_NETWORKS.items():
            if getattr(request, field):
                raise InputError(f"{field}: this does not apply to a network: {reason}.")
        if given.directions and request.directions:
            raise InputError("directions: they are given both in the model and beside it. Give them once.")
        self._architecture = Architecture(given, taken, sources)
        self.columns = self._architecture.features
        self._directions = given.directions or request.directions or DirectionSettings()
        rows = sources.table.rows * (1 - request.split.test_size if request.split else 1)
        axes = grid_axes(request, natural_count(self._directions, given, self.size), rows * self.size)
        self.roles = Roles(axes, [], request.fixed, {}, {})

    @property
    def size(self) -> int:
        return self._architecture.size

    def choose_loss(self, target: Column | None) -> Loss:
        if target is None or (self.request.loss and self.request.loss.formula):
            raise InputError(
                "loss: nll and a loss of one's own are for formulas and functions, not networks."
            )
        return suited_loss(self.request.loss, self._given.layers[-1], target)

    def takes_labels(self, kind: LossKind) -> bool:
        return True

    def arrays(self, selection: Selection, kind: LossKind) -> tuple[tuple[Array, ...], Array]:
        last = self._given.layers[-1]
        if kind.target == "probability" and last.activation == "linear":
            message = f"The last layer has no sigmoid, so {kind.name} reads its output as a logit."
            selection.notes.append(Note(code="logits", message=message))
        targets = targets_for(kind, last.units, selection, self.taken["target"])
        return self._architecture.inputs(selection), targets

    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        kind, network = LOSSES[loss.name], self._architecture.network
        dense = dense_objective(network, rows, kind, self.request.dtype)
        return OnPlane(rows, kind, reference, network=dense, plane=_NO_PLANE_YET)

    @once
    def _finder(self) -> PlaneFinder:
        """Made last, since reading checkpoints is the slowest check."""
        return PlaneFinder(self._architecture, self._directions, len(self.roles.axes) + len(self.roles.fixed))

    def own_costs(self, parts: Parts) -> tuple[dict[str, float], int]:
        return self._finder.costs(_in_weights(parts.train), parts)

    def lay_out(self, problem: Problem, execution: Execution) -> Problem:
        network, roles = _in_weights(problem.parts.train), self.roles
        with one_blas_thread(), get_backend(network.backend).session():
            plane, found, notes = self._finder.find(network, problem.parts.map(_in_weights), execution)
            ranges: list[Array | None] = [
                default_values(axis, found, network) if values is None else values
                for axis, values in zip(roles.axes, problem.ranges, strict=True)
            ]
        coordinates = COORDINATES[: len(plane.directions)]
        if tuple(roles.moving) != coordinates:  # The axes are swapped, or one coordinate is held.
            origin = plane.at([roles.fixed.get(name, 0) for name in coordinates])
            along = plane.directions[[coordinates.index(name) for name in roles.moving]]
            plane = Subspace.of(origin, along, network.dtype)
        findings: dict[str, Any] = {"network": found}
        if found.training and self._given.train:
            findings["descent"] = [as_descent(found.training, self._given.train.optimizer, roles.moving)]
        parts = problem.parts.map(partial(replace, plane=plane))
        return replace(problem, parts=parts, ranges=ranges, notes=problem.notes + notes, findings=findings)
