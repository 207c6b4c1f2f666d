"""All that comes before a network's sweep: training, choosing the plane, and projecting on it."""

from collections.abc import Callable
from math import isfinite

import numpy as np

from lossmap.engine.network.axes import reach_of_curvature
from lossmap.engine.network.directions import plan_directions
from lossmap.engine.network.report import Report
from lossmap.schema.network import DirectionSettings, Network
from lossmap.settings import Settings
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import LimitError
from lossmap_kernels.models.dense.layers import DenseNetwork
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.solvers.lanczos import expected_rounds, top_eigenpairs
from lossmap_kernels.solvers.training import batch_count, epoch_seconds, kept_epochs, train
from lossmap_kernels.sweep import Execution


class PlaneFinder:
    def __init__(
        self,
        given: Network,
        directions: DirectionSettings,
        count: int,
        network: DenseNetwork,
        load: Callable[[str, str], Array],
        settings: Settings,
    ) -> None:
        """`load` gives the weights of the checkpoint with an id, named in a field."""
        self._given, self._network, self._settings, size = given, network, settings, network.tensors.size
        self._run = given.train and given.train.settings()
        _check_held(len(directions.checkpoints) + len(given.project), size, settings)
        self._directions = plan_directions(directions, count, given, size, load)
        self._start = load(given.checkpoint, "model.checkpoint") if given.checkpoint else None
        projected = {f"model.project[{k}]": name for k, name in enumerate(given.project)}
        self._marked = self._directions.marked | {
            field: load(name, field) for field, name in projected.items()
        }

    def costs(self, parts: Parts) -> tuple[dict[str, float], int]:
        """The seconds of each stage, and the bytes of the report."""
        network, run, count = parts.train, self._run, self._directions.count
        assert isinstance(network, NetworkObjective)
        scoring = sum(network.pass_seconds(len(part.rows), 1) for part in parts.by_prefix.values())
        geometry = (
            1e-4 + 2e-8 * network.moving
        )  # Drawing, projecting or orthogonalising a vector, on the host.
        seconds, size, path = {}, (count + 1) * network.moving * network.itemsize, 0
        if run:
            _check_steps(run.steps, run.steps * batch_count(network, run), self._settings)
            seconds["training"] = run.steps * (epoch_seconds(network, run) + scoring)
            size, path = (
                size + 8 * len(parts.score_names) * (run.steps + 1),
                len(kept_epochs(network, run.steps)),
            )
        if self._directions.settings.kind == "hessian":
            each_round = network.pass_seconds(len(network.rows), 2 + 3 * count) + count * geometry
            seconds["hessian"] = expected_rounds(network, count) * each_round
        trajectory = (len(self._directions.listed) or path) if self._directions.settings.kind == "pca" else 0
        places = 1 + len(self._marked)
        seconds["places"] = places * scoring + (3 + count + places + path + trajectory) * geometry
        return seconds, size

    def find(self, parts: Parts, execution: Execution) -> tuple[Report, Subspace, list[float]]:
        """With how far each default axis reaches from the centre."""
        network, settings, count = parts.train, self._directions.settings, self._directions.count
        assert isinstance(network, NetworkObjective)
        seconds = self.costs(parts)[0]

        def advancer(stage: str) -> Callable[[float], None]:
            return lambda share: execution.advance(share * seconds[stage])

        own, trained, pairs, shares = self._start, None, None, None
        if self._run:
            if own is None:
                own = self._network.initial_weights(
                    self._run.seed if self._given.seed is None else self._given.seed
                )
            trained = train(network, parts, own, self._run, advancer("training"))
            own = trained.weights
        if settings.kind == "hessian":
            assert own is not None
            pairs = top_eigenpairs(network, own, count, settings.seed, advancer("hessian"))
            plane = Subspace.of(own, pairs.vectors, network.dtype)
            # The loss of a network with no weights is the scale of "as bad as knowing nothing".
            losses = (network.losses(weights[:, None])[0] for weights in (own, np.zeros_like(own)))
            rise = max(filter(isfinite, losses), default=1.0)
            reaches = [reach_of_curvature(value, rise) for value in pairs.values]
        else:
            path = list(trained.path.values()) if trained else []
            plane, shares = self._directions.subspace(self._network.tensors, own, path, network.dtype)
            reaches = [float(settings.kind in ("random", "given"))] * count
        marked = dict(self._marked)
        if own is not None and not np.array_equal(own.astype(network.dtype, copy=False), plane.centre):
            marked["model"] = own
        report = Report(plane, parts, marked, trained, shares, pairs)
        execution.advance(seconds["places"])
        return report, plane, reaches


def _check_steps(epochs: int, steps: int, settings: Settings) -> None:
    if steps > settings.max_steps:
        raise LimitError(
            f"model.train: {epochs:,} epochs are {steps:,} steps, over the limit of {settings.max_steps:,} "
            "(LOSSMAP_MAX_STEPS). Use fewer epochs or a larger batch_size."
        )


def _check_held(checkpoints: int, size: int, settings: Settings) -> None:
    if (held := 8 * checkpoints * size) > settings.max_unpacked_bytes:
        raise LimitError(
            f"directions: {checkpoints:,} checkpoints of {size:,} weights take {held:,} bytes, over the "
            f"limit of {settings.max_unpacked_bytes:,} (LOSSMAP_MAX_UNPACKED_BYTES). List fewer."
        )
