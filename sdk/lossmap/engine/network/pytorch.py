"""Any PyTorch module: the caller's own, or the graph that a client exported from one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, cast

import numpy as np

from lossmap.engine.model import Sources
from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.module_checks import check_feed, check_targets, module_loss
from lossmap.schema.network import TorchNetwork
from lossmap.schema.reply import Note
from lossmap.schema.request import Loss
from lossmap.tables import Selection, require_column, select
from lossmap.tables.column import Column
from lossmap.weights.checkpoints import check_size
from lossmap.weights.states import conformed
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, NotInstalledError, require
from lossmap_kernels.models.pytorch.graph import Graph, check_graph, check_outline
from lossmap_kernels.models.pytorch.isolation import Limits
from lossmap_kernels.models.pytorch.objective import Host, TorchObjective
from lossmap_kernels.models.pytorch.workload import Portion, Sizing, Workload
from lossmap_kernels.objective import Parts, Rows
from lossmap_kernels.symbolic.losses import LossKind

_WORTH_EXPORTING = 1e10
"""Activations in all. They take a core some twenty seconds, and a graph saves what its export costs."""


class TorchArchitecture(Architecture):
    def __init__(self, given: TorchNetwork, sources: Sources, backend: str = "auto") -> None:
        super().__init__(given, sources)
        _require_torch(sources)
        self._given, self._outline = given, given.outline
        self._backend = sources.settings.backend if backend == "auto" else backend
        check_outline(given.outline)
        self.tensors, self.dtype = given.outline.tensor_map(), given.outline.dtype
        self.variances, self.features = given.outline.variances(), given.outline.columns()
        self.unconverted = [*self.features, *(given.outline.target.columns if given.outline.target else ())]
        if sources.function is None:
            self._check_graph()
        self._host: Host | None = None
        self._sizing: Sizing | None = None

    def _check_graph(self) -> None:
        graph, settings = self._given.graph, self.sources.settings
        if graph is None:
            raise InputError(
                "model.graph: there is none. Give the module itself to lossmap.Client, which exports it."
            )
        check_size(self.tensors.size, "model.outline", settings)
        remedy = "Use a smaller network"
        settings.check("max_graph_nodes", len(graph.nodes), "model.graph: it has {} nodes", remedy)
        check_graph(graph, self._outline)
        held = sum(each.bytes for each in graph.constants.values())
        settings.check("max_activation_bytes", held, "model.graph: its constants take {} bytes", remedy)

    def vector(self, tensors: Mapping[str, Array], field: str, is_direction: bool) -> Array:
        return self.tensors.flatten(conformed(tensors, self._outline, field, is_direction))

    def choose_loss(self, given: Loss | None, target: Column | None) -> Loss:
        return module_loss(given, self._outline, target)

    def arrays(
        self, selection: Selection, kind: LossKind, target: str | None
    ) -> tuple[tuple[Array, ...], Array]:
        for feed in self._outline.inputs:
            check_feed(feed, selection, "data")
        inputs = tuple(selection.columns[name] for name in self.features)
        if target is None:
            return inputs, np.zeros(selection.rows, np.int8)
        check_targets(self._outline, kind, selection, target)
        return inputs, selection.columns[target]

    def _hosted(self, columns: list[str], rows: Rows, **fields: Any) -> Host:
        sources, settings = self.sources, self.sources.settings
        workload = Workload(
            self._outline,
            sources.function or self._given.graph,
            columns,
            rows,
            backend=self._backend,
            batch_size=self._given.batch_size,
            activation_bytes=None if sources.function else settings.max_activation_bytes,
        )
        limits = Limits(settings.max_replay_bytes, settings.max_batch_seconds) if sources.is_foreign else None
        return Host(replace(workload, **fields), limits)

    def objective(self, rows: Rows, kind: LossKind, reference: Array) -> TorchObjective:
        name = "test" if self._host else "training"
        if self._host is None or self._sizing is None:
            if self._outline.loss and (rows.weights is not None or rows.sigma is not None):
                raise InputError(
                    "loss: it gives only a batch's mean, so rows cannot have weights or sigma. Remove them, "
                    "or name one of lossmap's losses."
                )
            named = None if self._outline.loss else kind.name
            recomputes = self.batch_norm == "recomputed" and bool(self.variances)
            self._host = self._hosted(self.features, rows, loss=named, recomputes=recomputes)
            self._sizing = Sizing(*self._host.evaluator.size_up(self.some_weights))
            self.device = self._sizing.device
        fields = {"dtype": self.dtype, "size": self.tensors.size, "classifies": self._sizing.classifies}
        portion = Portion(name, rows.index, self._sizing)
        return TorchObjective(rows, kind, reference, **fields, host=self._host, portion=portion)

    def sped_up(self, parts: Parts, passes: float, needs_hessian: bool) -> Parts:
        """Long work runs on the module's graph, if it has one that is faithful."""
        assert self._host is not None and self._sizing is not None
        workload, sizing = self._host.workload, self._sizing
        work = passes * sizing.row_values * sum(len(part.rows) for part in parts.by_prefix.values())
        if isinstance(workload.network, Graph) or sizing.is_random or work < _WORTH_EXPORTING:
            return parts
        from lossmap_kernels.models.pytorch.export import export

        with suppress(InputError):
            graph = export(replace(workload, batch_size=sizing.batch_rows), self.some_weights, needs_hessian)
            needs_any_rows = sizing.is_coupled or workload.recomputes
            if graph.differentiable and not (graph.rows and needs_any_rows):
                self._host = host = Host(replace(workload, network=graph))
                return parts.map(lambda part: replace(cast(TorchObjective, part), host=host))
        return parts

    def notes(self) -> list[Note]:
        assert self._sizing is not None
        batches = f"Rows went through in order, {self._sizing.batch_rows:,} at a time (model.batch_size)."
        if self._sizing.is_random:
            cause = "The module draws random numbers even in evaluation mode. Every cell got the same."
            return [Note(code="random_module", message=f"{cause} {batches}")]
        if self._sizing.is_coupled:
            cause = "The loss depends on which rows share a batch, and is the mean over the batches."
            return [Note(code="depends_on_batches", message=f"{cause} {batches}")]
        return []

    def description(self) -> dict[str, Any]:
        network = self._host and self._host.workload.network
        return {
            "layers": [],
            "outline": self._outline,
            "graph": network if isinstance(network, Graph) else None,
        }

    def outputs(self, weights: Array) -> Array:
        outline, table = self._outline, self.sources.table
        if outline.output is None:
            raise InputError(
                "model: its output has no tensor with an entry for each row, so it predicts nothing."
            )
        self._check_outputs(prod(outline.output), copies=2)  # They come from another process, as bytes first.
        # A keyword may be left out, as the labels are that a module takes for its own loss.
        feeds = [feed for feed in outline.inputs if not feed.keyword or set(feed.columns) <= set(table.names)]
        found = {
            name: require_column(table, name, "data")
            for feed in feeds or outline.inputs
            for name in feed.columns
        }
        selection = select(table, found.values(), as_they_are=found.values())
        selection = replace(selection, columns={name: selection.columns[own] for name, own in found.items()})
        for feed in feeds:
            check_feed(feed, selection, "data")
        rows = Rows(tuple(selection.columns.values()), np.zeros(selection.rows, np.int8))
        host = self._hosted(list(found), rows, outline=replace(outline, target=None, loss=None))
        predictions = host.evaluator.predictions(weights)
        return predictions[:, 0] if outline.output == (1,) else predictions


def _require_torch(sources: Sources) -> None:
    try:
        require("model: a PyTorch network", "torch", extra="torch")
    except NotInstalledError as error:
        if not sources.is_foreign:
            raise
        raise InputError(
            f"{error} That is on the server, whose Docker file also has the target `torch`."
        ) from None
