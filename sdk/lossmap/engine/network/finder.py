"""All that comes before a network's sweep: training, choosing the plane, and measuring at its centre."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from lossmap.engine.network import curvature
from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.directions import check_directions, moving_tensors, plane_of, plane_through
from lossmap.engine.network.landmarks import Landmarks
from lossmap.engine.network.report import finite_scores, history, plane_notes, tensors_of
from lossmap.schema.network import BatchNorm, CurvatureSettings, DirectionSettings
from lossmap.schema.network_reply import NetworkResult, Projection, Scores
from lossmap.schema.reply import Note
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import Hessian, NetworkObjective, Trainable
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.solvers.lanczos import Eigenpairs, expected_rounds, extreme_eigenpairs
from lossmap_kernels.solvers.training import Trained, Trainer, batch_count, epoch_seconds, kept_epochs
from lossmap_kernels.sweep import Execution

Advance = Callable[[str, float], None]
"""Is told a stage, and a share of it that is done."""

_PASSES_A_PRODUCT = 4


@dataclass(frozen=True)
class Wishes:
    """What a request may say either in its model or beside it."""

    directions: DirectionSettings
    batch_norm: BatchNorm
    curvature: CurvatureSettings | None = None


class PlaneFinder:
    def __init__(self, architecture: Architecture, wishes: Wishes, count: int) -> None:
        self._architecture, self._wishes, self._count = architecture, wishes, count
        self._run = architecture.train and architecture.train.settings()
        self._moving = moving_tensors(wishes.directions, architecture.tensors)
        size, itemsize = self._moving.size, np.dtype(architecture.dtype).itemsize
        check_directions(wishes.directions, count, architecture, size)
        self._products = curvature.products(wishes.curvature, size, itemsize)
        if wishes.directions.kind == "hessian":
            self._products["hessian"] = count * expected_rounds(size, itemsize, count)
        self.landmarks = Landmarks(architecture, wishes.directions)

    @property
    def needs_hessian(self) -> bool:
        return bool(self._products)

    def passes(self) -> float:
        """How many passes forward over the rows its work is worth."""
        return 1 + len(self.landmarks.marks) + _PASSES_A_PRODUCT * sum(self._products.values())

    def costs(self, network: NetworkObjective, parts: Parts) -> tuple[dict[str, float], int]:
        """The seconds of each stage, and the bytes of the result."""
        run, count, kind = self._run, self._count, self._wishes.directions.kind
        scoring = sum(network.pass_seconds(len(part.rows), 1) for part in parts.by_prefix.values())
        geometry = 1e-4 + 2e-8 * network.moving  # Drawing, projecting or orthogonalising a vector.
        seconds, size, path = {}, (count + 1) * network.moving * network.itemsize, 0
        if run:
            assert isinstance(network, Trainable)
            steps, what = run.steps * batch_count(network, run), "model.train: its epochs are {} steps"
            remedy = "Use fewer epochs or a larger batch_size"
            self._architecture.sources.settings.check("max_steps", steps, what, remedy)
            seconds["training"] = run.steps * (epoch_seconds(network, run) + scoring)
            size += 8 * len(parts.score_names) * (run.steps + 1)
            path = len(kept_epochs(network, run.steps))
        each_product = network.pass_seconds(len(network.rows), _PASSES_A_PRODUCT) + geometry
        seconds |= {stage: products * each_product for stage, products in self._products.items()}
        trajectory = (len(self.landmarks.listed) or path) if kind == "pca" else 0
        places = 1 + len(self.landmarks.marks)
        seconds["places"] = places * scoring + (3 + count + places + path + trajectory) * geometry
        return seconds, size

    def find(self, parts: Parts, execution: Execution) -> tuple[Subspace, NetworkResult, list[Note]]:
        """Of the vectors that it makes it keeps only the plane's, so that the sweep has their memory."""
        network, wishes = cast(NetworkObjective, parts.train), self._wishes
        seconds, _ = self.costs(network, parts)

        def advance(stage: str, share: float) -> None:
            execution.advance(share * seconds[stage])

        trained = self._train(parts, execution, advance)
        own = trained.weights if trained else self.landmarks.own
        plane, pairs, shares = self._plane(network, own, trained, execution, advance)
        centre = Scores(**finite_scores(parts, plane.centre))
        points = self.landmarks.points(own, plane, parts)
        result = NetworkResult(
            **self._architecture.description(),
            **tensors_of(plane, self._architecture),
            **self._choices(),
            size=self._architecture.tensors.weights,
            centre=centre,
            explained_variance=shares,
            eigenvalues=pairs and pairs.values,
            points=points,
            ends=self._ends(centre, points),
            training=trained and history(trained, plane),
        )
        advance("places", 1)
        notes = [*plane_notes(plane, trained, pairs), *self._architecture.notes()]
        if wishes.curvature:
            hessian = Hessian(network, plane.centre, self._moving, "curvature")
            result.curvature, doubts = curvature.measure(wishes.curvature, hessian, advance)
            notes += doubts
        return plane, result, notes

    def _train(self, parts: Parts, execution: Execution, advance: Advance) -> Trained | None:
        if not self._run:
            return None
        first = self._architecture.first_weights() if self.landmarks.own is None else self.landmarks.own
        training = Trainer(cast(Trainable, parts.train), parts, first, self._run)
        share = 1 / max(1, training.steps)
        if (state := execution.recall("training")) is not None:
            training.restore(state)
            advance("training", share * training.step)
        for _ in training.take_steps():
            advance("training", share)
            execution.remember("training", training.state)
        execution.remember("training", training.state, now=True)
        if training.step < training.steps:  # It diverged.
            advance("training", share * (training.steps - training.step))
        return training.outcome()

    def _plane(
        self,
        network: NetworkObjective,
        own: Array | None,
        trained: Trained | None,
        execution: Execution,
        advance: Advance,
    ) -> tuple[Subspace, Eigenpairs | None, Array | None]:
        """With what `hessian` or `pca` found."""
        directions, count, moving = self._wishes.directions, self._count, self._moving
        if directions.kind == "hessian" and own is not None:
            pairs = self._eigenpairs(Hessian(network, own, moving, "directions"), execution, advance)
            return plane_through(own, pairs.vectors, count, moving, network.dtype), pairs, None
        listed = self.landmarks.listed or (list(trained.path.values()) if trained else [])
        plane, shares = plane_of(self._architecture, directions, self._wishes.batch_norm, count, own, listed)
        return plane, None, shares

    def _eigenpairs(self, hessian: Hessian, execution: Execution, advance: Advance) -> Eigenpairs:
        if (state := execution.recall("hessian")) is not None:
            advance("hessian", 1)
            residual, converged = float(state["residual"]), bool(state["converged"])
            return Eigenpairs(state["values"], state["vectors"], residual, converged)
        seed = self._wishes.directions.seed
        pairs = extreme_eigenpairs(hessian, self._count, seed, partial(advance, "hessian"))
        found = {name: np.asarray(part) for name, part in vars(pairs).items()}
        execution.remember("hessian", lambda: found, now=True)
        return pairs

    def _ends(self, centre: Scores, points: list[Projection]) -> tuple[Scores, Scores] | None:
        if self._wishes.directions.kind != "checkpoints" or self._count > 1:
            return None
        return centre, Scores.model_validate(points[len(self.landmarks.listed) - 1].model_dump())

    def _choices(self) -> dict[str, Any]:
        """How the plane was chosen."""
        directions = self._wishes.directions
        drawn = {"seed": directions.seed, "normalize": directions.normalize}
        return {
            "kind": directions.kind,
            **(drawn if directions.kind == "random" else {}),
            "parameters": directions.parameters,
            "batch_norm": self._wishes.batch_norm if self._architecture.variances else None,
            "label": self.landmarks.centre_label(self._count),
        }
