"""A network's request, checked and planned, and its run: train, choose the plane, sweep it, project."""

from __future__ import annotations

import time
from collections.abc import Callable
from math import isfinite, prod
from typing import TYPE_CHECKING

import numpy as np

from lossmap.findings import grid_notes, read_argmins
from lossmap.grids import axis_values, grid_shape
from lossmap.landscape import Landscape
from lossmap.networks.architecture import flat_weights
from lossmap.networks.axes import COORDINATES, grid_axes, reach_of_curvature, values_of
from lossmap.networks.directions import natural_count, plan_directions
from lossmap.networks.problem import pose
from lossmap.networks.report import Report
from lossmap.schema.network import DirectionSettings, Network
from lossmap.schema.reply import Estimate, Run
from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.network.blas import one_blas_thread
from lossmap_kernels.network.costs import Costs
from lossmap_kernels.network.hessian import Eigenpairs, top_eigenpairs
from lossmap_kernels.network.objective import Scorer
from lossmap_kernels.network.plane import PlaneSweep
from lossmap_kernels.network.subspace import Subspace
from lossmap_kernels.network.training import Schedule, train
from lossmap_kernels.sweep import Execution, TileTask, run_sweep

if TYPE_CHECKING:
    from lossmap.computation import Checkpoints, Computation
    from lossmap.schema.request import Request
    from lossmap.settings import Settings
    from lossmap.tables import Table

METHOD = "network"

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


def prepare_network(
    request: Request, table: Table, settings: Settings, checkpoints: Checkpoints, backend: str | None = None
) -> Computation:
    for field, reason in _NOT_FOR_NETWORKS.items():
        if getattr(request, field):
            raise InputError(f"{field}: this does not apply to a network: {reason}.")
    chosen = backend or (settings.backend if request.backend == "auto" else request.backend)
    return NetworkComputation(request, table, settings, checkpoints, get_backend(chosen).name)


class NetworkComputation:
    def __init__(
        self, request: Request, table: Table, settings: Settings, checkpoints: Checkpoints, backend: str
    ) -> None:
        model = request.model
        assert isinstance(model, Network)
        if model.directions and request.directions:
            raise InputError("directions: they are given both in the model and beside it. Give them once.")
        self.backend, self._request, self._model = backend, request, model
        self._posed = pose(request, model, table, settings, backend)
        self._problem = problem = self._posed.problem
        self._costs, size = Costs(problem), problem.network.layout.size

        directions = model.directions or request.directions or DirectionSettings()
        self._axes = grid_axes(request, natural_count(directions, model, size), len(problem.train) * size)
        self._shape = grid_shape(self._axes, request.surface, settings)
        for axis in self._axes:
            if axis.has_range:
                axis_values(axis)  # It refuses a range that float64 cannot hold.
        self._schedule = _schedule(model, len(problem.train), settings)

        def load(checkpoint: str, field: str) -> Array:
            return flat_weights(problem.network, checkpoints(checkpoint), field, self._posed.summary.columns)

        _check_held(len(directions.checkpoints) + len(model.project), size, settings)
        self._plan = plan_directions(directions, len(self._axes) + len(request.fixed), model, size, load)
        self._start = load(model.checkpoint, "model.checkpoint") if model.checkpoint else None
        self._marked = self._plan.marked | {
            f"model.project[{k}]": load(name, f"model.project[{k}]") for k, name in enumerate(model.project)
        }
        self._seconds = self._stage_seconds()
        layers = len(problem.parts) * len(problem.scores) * request.surface
        values = layers * prod(self._shape) + (self._plan.count + 1) * size
        history = len(problem.parts) * len(problem.scores) * (model.train.epochs + 1 if model.train else 0)
        self.estimate = Estimate(
            cells=prod(self._shape),
            method=METHOD,
            bytes=values * problem.itemsize + 8 * history,
            seconds=sum(self._seconds.values()),
        )

    def _stage_seconds(self) -> dict[str, float]:
        costs, schedule, count = self._costs, self._schedule, self._plan.count
        path = len(schedule.kept_epochs(self._problem.vector_bytes)) if schedule else 0
        trajectory = (len(self._plan.listed) or path) if self._plan.settings.kind == "pca" else 0
        return {
            "training": costs.training(schedule) if schedule else 0,
            "hessian": costs.hessian(count)[0] if self._plan.settings.kind == "hessian" else 0,
            "places": (1 + len(self._marked)) * costs.scores()
            + costs.geometry(4 + count + len(self._marked) + path + trajectory),
            "sweep": costs.sweep(self._shape, costs.threads)[1],
        }

    def run(self, execution: Execution) -> Landscape:
        started, problem, request = time.perf_counter(), self._problem, self._request
        with one_blas_thread(), np.errstate(all="ignore"):
            with get_backend(self.backend).session():
                report, subspace, reaches = self._find_plane(execution)
            names = [axis.name for axis in self._axes]
            places = [COORDINATES.index(name) for name in names]
            axes = {
                axis.name: values_of(axis, reaches[place], report.coordinates()[:, place])
                for axis, place in zip(self._axes, places, strict=True)
            }
            if names != list(COORDINATES[: self._plan.count]):
                origin = subspace.at([request.fixed.get(name, 0) for name in COORDINATES[: self._plan.count]])
                subspace = Subspace.of(origin, subspace.directions[places], problem.dtype)
            tiling, _ = self._costs.sweep(self._shape, execution.workers)
            task = TileTask(PlaneSweep(problem, subspace, tuple(axes.values())), tiling, keep=request.surface)
            summary, surfaces = run_sweep(METHOD, task, execution, self._seconds["sweep"])

        scales = {axis.name: axis.scale for axis in self._axes}
        argmin, test_argmin = read_argmins(summary, axes)
        run = Run(
            backend=summary["backend"],
            method=METHOD,
            dtype=problem.dtype,
            rows=self._posed.rows,
            test_rows=self._posed.test_rows,
            cells=self.estimate.cells,
            seconds=time.perf_counter() - started,
        )
        return Landscape(
            axes=axes,
            scales=scales,
            kind="surface" if len(axes) == problem.network.layout.size else "slice",
            model=self._posed.summary,
            **surfaces,
            argmin=argmin,
            test_argmin=test_argmin,
            descent=report.descent(self._model, names),
            network=report.result(self._model, self._plan.settings.kind),
            notes=[*self._posed.notes, *report.notes(), *grid_notes(summary, axes, scales, argmin)],
            run=run,
        )

    def _find_plane(self, execution: Execution) -> tuple[Report, Subspace, list[float]]:
        """All that comes before the sweep, and how far each default axis reaches from the centre."""
        problem, plan, model = self._problem, self._plan, self._model
        scorer, own, trained = Scorer(problem), self._start, None
        if self._schedule:
            if own is None:
                own = problem.network.initial_weights(
                    self._schedule.seed if model.seed is None else model.seed
                )
            trained = train(scorer, own, self._schedule, self._advancer(execution, "training"))
            own = trained.weights

        pairs, shares = None, None
        if plan.settings.kind == "hessian":
            assert own is not None
            pairs = self._eigenpairs(scorer, own, self._advancer(execution, "hessian"))
            subspace = Subspace.of(own, pairs.vectors, problem.dtype)
            # The loss of a network with no weights is the scale of "as bad as knowing nothing".
            losses = (scorer(weights)["loss"] for weights in (own, np.zeros_like(own)))
            rise = max(filter(isfinite, losses), default=1.0)
            reaches = [reach_of_curvature(value, rise) for value in pairs.values]
        else:
            path = list(trained.path.values()) if trained else []
            subspace, shares = plan.subspace(problem.network.layout, own, path, problem.dtype)
            reaches = [float(plan.settings.kind in ("random", "given"))] * plan.count

        marked = dict(self._marked)
        if own is not None and not np.array_equal(own.astype(problem.dtype, copy=False), subspace.centre):
            marked["model"] = own
        report = Report(subspace, scorer, marked, trained, shares, pairs)
        execution.advance(self._seconds["places"])
        return report, subspace, reaches

    def _advancer(self, execution: Execution, stage: str) -> Callable[[float], None]:
        return lambda share: execution.advance(share * self._seconds[stage])

    def _eigenpairs(self, scorer: Scorer, centre: Array, advance: Callable[[float], None]) -> Eigenpairs:
        backend, dtype, count = get_backend(self.backend), self._problem.dtype, self._plan.count
        weights = backend.xp.asarray(centre, dtype=dtype)
        rounds = self._costs.hessian(count)[1]
        shares = iter([1 / rounds] * rounds)

        def times(vectors: Array) -> Array:
            products = scorer.train.hessian_times(weights, backend.xp.asarray(vectors))
            advance(next(shares, 0))
            return backend.to_host(products)

        pairs = top_eigenpairs(times, centre.size, count, self._plan.settings.seed, dtype)
        advance(sum(shares))
        return pairs


def _schedule(model: Network, rows: int, settings: Settings) -> Schedule | None:
    if model.train is None:
        return None
    schedule = Schedule(model.train.rule(), model.train.epochs, model.train.batch_size, model.train.seed)
    if (steps := schedule.epochs * schedule.batches(rows)) > settings.max_steps:
        raise LimitError(
            f"model.train: {schedule.epochs:,} epochs are {steps:,} steps, over the limit of "
            f"{settings.max_steps:,} (LOSSMAP_MAX_STEPS). Use fewer epochs or a larger batch_size."
        )
    return schedule


def _check_held(checkpoints: int, size: int, settings: Settings) -> None:
    if (held := 8 * checkpoints * size) > settings.max_unpacked_bytes:
        raise LimitError(
            f"directions: {checkpoints:,} checkpoints of {size:,} weights take {held:,} bytes, over the "
            f"limit of {settings.max_unpacked_bytes:,} (LOSSMAP_MAX_UNPACKED_BYTES). List fewer."
        )
