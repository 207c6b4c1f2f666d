"""All that comes before a network's sweep: training, choosing the plane, and measuring at its centre."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np

from lossmap.engine.network import curvature
from lossmap.engine.network.architecture import Architecture, Checkpoint
from lossmap.engine.network.directions import centre_of, plane_of, plane_through
from lossmap.engine.network.report import history, places_on, plane_notes, tensors_of
from lossmap.schema.network_reply import NetworkResult
from lossmap.schema.reply import Note
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import Hessian, NetworkObjective, Trainable
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.solvers.lanczos import Eigenpairs, expected_products, extreme_eigenpairs
from lossmap_kernels.solvers.training import Trainer, batch_count, epoch_seconds, kept_epochs
from lossmap_kernels.sweep import Execution

_PASSES_A_PRODUCT = 4


class PlaneFinder:
    def __init__(self, architecture: Architecture, count: int) -> None:
        self._architecture, self._count = architecture, count
        self._own, self._places = architecture.own, 1 + len(architecture.marked)
        self._run = architecture.train and architecture.train.settings()
        size, dtype, asked = architecture.moving.size, architecture.dtype, architecture.given.curvature
        self.products = {"curvature": curvature.products(asked, size, dtype)} if asked else {}
        """How many with the Hessian each stage is expected to take."""
        if architecture.directions.kind == "hessian":
            self.products["hessian"] = expected_products(size, dtype, count)

    def passes(self) -> float:
        """How many passes forward over the rows its work is worth."""
        return self._places + _PASSES_A_PRODUCT * sum(self.products.values())

    def costs(self, parts: Parts) -> tuple[dict[str, float], int]:
        """The seconds of each stage, and the bytes of the result."""
        architecture, run, count, places = self._architecture, self._run, self._count, self._places
        network = cast(NetworkObjective, parts.train)
        scoring = sum(network.pass_seconds(len(part.rows), 1) for part in parts.by_prefix.values())
        geometry = 1e-4 + 2e-8 * network.size  # Drawing, projecting or orthogonalising a vector.
        seconds, size, path = {}, (count + 1) * network.vector_bytes, 0
        if run:
            assert isinstance(network, Trainable)
            steps, what = run.steps * batch_count(network, run), "model.train: its epochs are {} steps"
            remedy = "Use fewer epochs or a larger batch_size"
            architecture.sources.settings.check("max_steps", steps, what, remedy)
            seconds["training"] = run.steps * (epoch_seconds(network, run) + scoring)
            size += 8 * len(parts.score_names) * (run.steps + 1)
            path = len(kept_epochs(network, run.steps))
        each_product = network.pass_seconds(len(network.rows), _PASSES_A_PRODUCT) + geometry
        seconds |= {stage: products * each_product for stage, products in self.products.items()}
        trajectory = (len(architecture.listed) or path) if architecture.directions.kind == "pca" else 0
        seconds["places"] = places * scoring + (3 + count + places + path + trajectory) * geometry
        return seconds, size

    def find(self, parts: Parts, execution: Execution) -> tuple[Subspace, NetworkResult, list[Note]]:
        """Of the vectors that it makes it keeps only the plane's, so that the sweep has their memory."""
        architecture, count, (seconds, _) = self._architecture, self._count, self.costs(parts)
        network, directions = cast(NetworkObjective, parts.train), architecture.directions
        trained = self._run and self._train(parts, execution, seconds["training"])
        own = Checkpoint(trained.path[max(trained.path)]) if trained else self._own
        centre, pairs, shares = centre_of(architecture, count, own), None, None
        if directions.kind == "hessian":
            with _counting(execution, seconds["hessian"], self.products["hessian"]) as advance:
                hessian = Hessian(network, centre.weights, architecture.moving, "directions", advance)
                pairs = self._eigenpairs(hessian, execution)
            plane = plane_through(architecture, count, centre.weights, pairs.vectors)
        else:
            plane, shares = plane_of(
                architecture, count, centre.weights, trained.path.values() if trained else ()
            )
        result = NetworkResult(
            **architecture.description(),
            **tensors_of(plane, architecture),
            **places_on(plane, architecture, own, parts),
            **directions.model_dump(include={"seed", "normalize"} if directions.kind == "random" else set()),
            kind=directions.kind,
            parameters=directions.parameters,
            batch_norm=architecture.batch_norm if architecture.variances else None,
            label=centre.label,
            size=architecture.tensors.weights,
            explained_variance=shares,
            eigenvalues=pairs and pairs.values,
            training=trained and history(trained, plane),
        )
        execution.advance(seconds["places"])
        notes = [*plane_notes(plane, trained, pairs), *architecture.notes()]
        if asked := architecture.given.curvature:
            with _counting(execution, seconds["curvature"], self.products["curvature"]) as advance:
                hessian = Hessian(network, plane.centre, architecture.moving, "curvature", advance)
                result.curvature, doubts = curvature.measure(asked, hessian)
            notes += doubts
        return plane, result, notes

    def _train(self, parts: Parts, execution: Execution, seconds: float) -> Trainer:
        assert self._run is not None
        network, own = cast(Trainable, parts.train), self._own
        trainer = Trainer(
            network, parts, own.weights if own else self._architecture.first_weights(), self._run
        )
        if (state := execution.recall("training")) is not None:
            trainer.restore(state)
        with _counting(execution, seconds, self._run.steps * batch_count(network, self._run)) as advance:
            advance(trainer.step)
            for _ in trainer.take_steps():
                advance(1)
                execution.remember("training", trainer.state)
        execution.remember("training", trainer.state, now=True)
        return trainer

    def _eigenpairs(self, hessian: Hessian, execution: Execution) -> Eigenpairs:
        if (state := execution.recall("hessian")) is not None:
            residual, converged = float(state["residual"]), bool(state["converged"])
            return Eigenpairs(state["values"], state["vectors"], residual, converged)
        pairs = extreme_eigenpairs(hessian, self._count, self._architecture.directions.seed)
        found = {name: np.asarray(part) for name, part in vars(pairs).items()}
        execution.remember("hessian", lambda: found, now=True)
        return pairs


@contextmanager
def _counting(execution: Execution, seconds: float, expected: int) -> Iterator[Callable[[int], None]]:
    """The progress of a stage of so many seconds, which may take more or fewer steps than expected."""
    left = expected

    def advance(steps: int) -> None:
        nonlocal left
        left -= (steps := min(steps, left))
        execution.advance(seconds * steps / max(1, expected))

    yield advance
    advance(left)
