"""A PyTorch network's loss over some rows."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self

from lossmap_kernels.arrays import Array
from lossmap_kernels.models.pytorch.graph import Graph
from lossmap_kernels.models.pytorch.isolation import Isolated, Limits
from lossmap_kernels.models.pytorch.workload import TILE_CELLS, Portion, Workload
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.objective.tensors import Moving
from lossmap_kernels.threads import Once, cores, once
from lossmap_kernels.tiles import Method, mesh


@dataclass(eq=False)
class Host(Once):
    """Where a workload is evaluated: in this process, or with `limits` in a child of it."""

    workload: Workload
    limits: Limits | None = None

    @once
    def evaluator(self) -> Any:
        if self.limits:
            return Isolated(self.workload, self.limits)
        from lossmap_kernels.models.pytorch.evaluator import Evaluator

        return Evaluator(self.workload)


@dataclass(eq=False, kw_only=True)
class TorchObjective(NetworkObjective):
    host: Host
    portion: Portion

    def at(self, weights: Array) -> Array:
        return self.host.evaluator.scores(weights, self.portion)

    def hessian_times(self, centre: Array, moving: Moving, vectors: Array) -> Array:
        return self.host.evaluator.hessian_times(centre, moving.weight_names, vectors, self.portion)

    def on(self, backend: str) -> Self:
        """Its arrays stay on the host. PyTorch has its own way to the device."""
        return self

    def grid_method(self, shape: tuple[int, ...], dtype: str) -> Method:
        # The planner divides a method's seconds among the cores, and PyTorch's were timed on all of them.
        return _TorchPlane(shape, prod(shape) * self.pass_seconds(len(self.rows), 1) * cores(), self)

    def pass_seconds(self, rows: int, times: float) -> float:
        workload = self.host.workload
        measured = len(workload.rows) if workload.recomputes else 0
        return (times * rows + measured) * self.portion.sizing.row_seconds + 1e-9 * self.size + 1e-3


@dataclass(eq=False)
class _TorchPlane(Method):
    objective: TorchObjective

    @property
    def name(self) -> str:
        return "graph" if isinstance(self.objective.host.workload.network, Graph) else "module"

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        return super().extents(seconds / cores(), workers, min(most, TILE_CELLS))

    def evaluate(self, axes: list[Array]) -> dict[str, Array]:
        objective = self.objective
        scores = objective.host.evaluator.cells(objective.plane, mesh(axes), objective.portion)
        return as_scores(scores.reshape(-1, *map(len, axes)))
