"""All that comes before a network's sweep: training, choosing the plane, and projecting on it."""

from functools import partial

import numpy as np

from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.directions import check_directions, plane_of
from lossmap.engine.network.report import finite_scores, history, plane_notes, projection
from lossmap.schema.network import DirectionSettings, NetworkResult, Scores
from lossmap.schema.reply import Note
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import NetworkObjective
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.solvers.lanczos import expected_rounds, top_eigenpairs
from lossmap_kernels.solvers.training import batch_count, epoch_seconds, kept_epochs, train
from lossmap_kernels.sweep import Execution


class PlaneFinder:
    def __init__(self, architecture: Architecture, directions: DirectionSettings, count: int) -> None:
        given = self._given = architecture.given
        self._architecture, self._directions, self._count = architecture, directions, count
        self._settings, self._run = architecture.sources.settings, given.train and given.train.settings()
        held = 8 * architecture.size * (len(directions.checkpoints) + len(given.project))
        self._settings.check("max_unpacked_bytes", held, "directions: they take {} bytes", "List fewer")
        check_directions(directions, count, given, architecture.size)
        self._listed = architecture.load_each(directions.checkpoints, "directions.checkpoints")
        self._start = architecture.load_own()
        # Given directions are no weights, so they have no loss and no place on the plane.
        self._marked = {} if directions.kind == "given" else dict(self._listed)
        self._marked |= architecture.load_each(given.project, "model.project")

    def costs(self, network: NetworkObjective, parts: Parts) -> tuple[dict[str, float], int]:
        """The seconds of each stage, and the bytes of the result."""
        run, count = self._run, self._count
        scoring = sum(network.pass_seconds(len(part.rows), 1) for part in parts.by_prefix.values())
        geometry = 1e-4 + 2e-8 * network.moving  # Drawing, projecting or orthogonalising a vector.
        seconds, size, path = {}, (count + 1) * network.moving * network.itemsize, 0
        if run:
            steps, what = run.steps * batch_count(network, run), "model.train: its epochs are {} steps"
            self._settings.check("max_steps", steps, what, "Use fewer epochs or a larger batch_size")
            seconds["training"] = run.steps * (epoch_seconds(network, run) + scoring)
            size += 8 * len(parts.score_names) * (run.steps + 1)
            path = len(kept_epochs(network, run.steps))
        if self._directions.kind == "hessian":
            each_round = network.pass_seconds(len(network.rows), 2 + 3 * count) + count * geometry
            seconds["hessian"] = expected_rounds(network, count) * each_round
        trajectory = (len(self._listed) or path) if self._directions.kind == "pca" else 0
        places = 1 + len(self._marked)
        seconds["places"] = places * scoring + (3 + count + places + path + trajectory) * geometry
        return seconds, size

    def find(
        self, network: NetworkObjective, parts: Parts, execution: Execution
    ) -> tuple[Subspace, NetworkResult, list[Note]]:
        """It keeps none of the vectors but the plane's, so that their memory is free for the sweep."""
        directions, dense = self._directions, self._architecture.network
        seconds, _ = self.costs(network, parts)

        def advance(stage: str, share: float) -> None:
            execution.advance(share * seconds[stage])

        own, trained, pairs, shares = self._start, None, None, None
        if self._run:
            seed = self._run.seed if self._given.seed is None else self._given.seed
            first = dense.initial_weights(seed) if own is None else own
            trained = train(network, parts, first, self._run, partial(advance, "training"))
            own = trained.weights
        if directions.kind == "hessian" and own is not None:
            pairs = top_eigenpairs(network, own, self._count, directions.seed, partial(advance, "hessian"))
            plane = Subspace.of(own, pairs.vectors, network.dtype)
        else:
            listed = list((self._listed or (trained.path if trained else {})).values())
            plane, shares = plane_of(directions, self._count, dense.tensors, own, listed, network.dtype)
        marked = dict(self._marked)
        if own is not None and not np.array_equal(own.astype(network.dtype, copy=False), plane.centre):
            marked["model"] = own
        weights, *steps = map(dense.tensors.split, plane.basis)
        result = NetworkResult(
            layers=self._given.layers,
            size=network.moving,
            kind=directions.kind,
            centre=Scores(**finite_scores(parts, plane.centre)),
            weights=weights,
            directions=steps,
            explained_variance=shares,
            eigenvalues=pairs and pairs.values,
            points=[projection(name, point, plane, parts) for name, point in marked.items()],
            training=trained and history(trained, plane),
        )
        advance("places", 1)
        return plane, result, list(plane_notes(plane, trained, pairs))
