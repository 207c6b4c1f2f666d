"""The kinds `network` and `torch`."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any, cast

import numpy as np

from lossmap.engine.model import Model, Problem, Sources
from lossmap.engine.network import prediction
from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.axes import COORDINATES, default_values, grid_axes
from lossmap.engine.network.dense import DenseArchitecture
from lossmap.engine.network.directions import check_directions, natural_count
from lossmap.engine.network.finder import PlaneFinder
from lossmap.engine.network.pytorch import TorchArchitecture
from lossmap.engine.network.report import as_descent, barrier
from lossmap.engine.roles import Roles
from lossmap.landscape import Landscape
from lossmap.schema.network import Network, TorchNetwork
from lossmap.schema.request import Loss, Request
from lossmap.tables import Selection, require_column, select
from lossmap.tables.column import Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective import Objective, Parts, Rows
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.sweep import Execution
from lossmap_kernels.symbolic.losses import LOSSES, OWN_LOSS, LossKind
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
    "penalty": "its weights have no names for a formula to use. Remove it",
    "bounds": "nothing is fitted on its plane. Give the axes' ranges in grid",
    **dict.fromkeys(("levels", "intervals", "derived"), "its plane has no optimum to be sure of. Remove it"),
}


class NetworkModel(Model, Once):
    is_fitted = False
    predict = staticmethod(prediction.predict)
    restore = staticmethod(prediction.restore)

    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        for field, reason in _NOT_FOR_NETWORKS.items():
            if getattr(request, field):
                raise InputError(f"{field}: this does not apply to a network: {reason}.")
        self._architecture = network = _architecture(request, sources, taken)
        super().__init__(request.model_copy(update={"dtype": network.dtype}), sources, taken)
        self.columns = [require_column(sources.table, name, "model") for name in network.features]
        split, rows = request.split, sources.table.rows
        rows_weights = (rows - (split.last or rows * split.test_size) if split else rows) * self.size
        work = rows_weights if isinstance(network, DenseArchitecture) else np.inf
        axes = grid_axes(request, natural_count(network), work)
        self.roles = Roles(axes, [], request.fixed, {}, {})
        self._count = len(axes) + len(request.fixed)
        check_directions(network, self._count)

    @property
    def size(self) -> int:
        return self._architecture.tensors.weights

    def choose_loss(self, target: Column | None) -> Loss:
        return self._architecture.choose_loss(self.request.loss, target)

    def loss_kind(self, loss: Loss) -> LossKind:
        own = loss.formula  # The title of a loss that comes with a module.
        return replace(OWN_LOSS, name=own, caption=own) if own else LOSSES[loss.name]

    def select(self) -> Selection:
        table, network, target = self.sources.table, self._architecture, self.taken.get("target")
        names = [*filter(None, [target]), *network.features, *self.taken.values()]
        return select(
            table, names, missing=self.request.missing, label=target, as_they_are=network.unconverted
        )

    def arrays(self, selection: Selection, kind: LossKind) -> tuple[tuple[Array, ...], Array]:
        return self._architecture.arrays(selection, kind, self.taken.get("target"))

    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        objective = self._architecture.objective(rows, self.loss_kind(loss), reference)
        self.device = self._architecture.device
        return objective

    @once
    def _finder(self) -> PlaneFinder:
        """Made last, since reading checkpoints is the slowest check."""
        return PlaneFinder(self._architecture, self._count)

    def own_costs(self, parts: Parts) -> tuple[dict[str, float], int]:
        return self._finder.costs(parts)

    def lay_out(self, problem: Problem, execution: Execution) -> Problem:
        finder, roles, parts = self._finder, self.roles, problem.parts
        if self.request.method != "direct":
            passes = prod(problem.shape) + finder.passes()
            parts = self._architecture.sped_up(parts, passes, needs_hessian=any(finder.products.values()))
        network = cast(NetworkObjective, parts.train)
        with one_blas_thread(), get_backend(network.backend).session():
            plane, found, notes = finder.find(parts, execution)
            ranges: list[Array | None] = [
                default_values(axis, found, network, plane) if values is None else values
                for axis, values in zip(roles.axes, problem.ranges, strict=True)
            ]
        findings: dict[str, Any] = {"network": found}
        if found.training and (train := self._architecture.train):
            findings["descent"] = [as_descent(found.training, train.optimizer, roles.moving)]
        swept = _along_axes(plane, roles)
        parts = parts.map(lambda part: replace(cast(NetworkObjective, part), plane=swept))
        return replace(problem, parts=parts, ranges=ranges, notes=problem.notes + notes, findings=findings)

    def conclude(self, land: Landscape) -> None:
        if land.network and land.network.ends:
            (first, second), alphas = land.network.ends, land.axes["alpha"]
            land.network.barrier = barrier(alphas, land.loss, first.loss, second.loss)
            land.network.test_barrier = barrier(alphas, land.test_loss, first.test_loss, second.test_loss)


def _architecture(request: Request, sources: Sources, taken: Mapping[str, str]) -> Architecture:
    given = cast(Network | TorchNetwork, request.model)
    for field in ("directions", "batch_norm", "curvature"):
        if beside := getattr(request, field):
            if getattr(given, field):
                raise InputError(
                    f"{field}: its settings are both in the model and beside it. Give them once."
                )
            given = given.model_copy(update={field: beside})
    if isinstance(given, Network):
        return DenseArchitecture(given, taken, sources, request.dtype)
    if "dtype" in request.model_fields_set and request.dtype != given.outline.dtype:
        raise InputError(
            f"dtype: the module was exported in {given.outline.dtype}. Export it in {request.dtype}."
        )
    return TorchArchitecture(given, sources, request.backend)


def _along_axes(plane: Subspace, roles: Roles) -> Subspace:
    """The plane as the grid sees it, whose axes may be swapped, or one coordinate held."""
    coordinates = COORDINATES[: len(plane.directions)]
    if tuple(roles.moving) == coordinates:
        return plane
    origin = replace(plane, floor=None).at([roles.fixed.get(name, 0) for name in coordinates])
    along = [plane.directions[coordinates.index(name)] for name in roles.moving]
    return replace(plane, basis=np.stack([origin, *along]))
