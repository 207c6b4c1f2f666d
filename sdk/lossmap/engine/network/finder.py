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
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import Hessian, NetworkObjective, Trainable
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.solvers.lanczos import Eigenpairs, expected_products, extreme_eigenpairs
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.training import Trainer, batch_count, epoch_seconds, kept_epochs
from lossmap_kernels.sweep import Execution

_PASSES_A_PRODUCT = 4


class PlaneFinder:
    def __init__(self, architecture: Architecture, count: int) -> None:
        self._architecture, self._count = architecture, count
        self._own, self._places = architecture.own, 1 + len(architecture.marked)
        self._run = architecture.train.settings() if architecture.train else None
        size, dtype, asked = architecture.moving.size, architecture.dtype, architecture.given.curvature
        self.products = {"curvature": curvature.products(asked, size, dtype)} if asked else {}
        """How many with the Hessian are expected, by the field of the request that asks for them."""
        if architecture.directions.kind == "hessian":
            self.products["directions"] = expected_products(size, dtype, count)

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
        architecture, count, directions = self._architecture, self._count, self._architecture.directions
        seconds, _ = self.costs(parts)

        @contextmanager
        def hessian_at(weights: Array, field: str) -> Iterator[Hessian]:
            with _counting(execution, seconds[field], self.products[field]) as advance:
                yield Hessian(
                    cast(NetworkObjective, parts.train), weights, architecture.moving, field, advance
                )

        trained = self._train(self._run, parts, execution, seconds["training"]) if self._run else None
        path = list(trained.path.values()) if trained else []
        own = Checkpoint(path[-1]) if trained else self._own
        centre, pairs, shares = centre_of(architecture, count, own), None, None
        if directions.kind == "hessian":
            with hessian_at(centre.weights, "directions") as hessian:
                pairs = self._eigenpairs(hessian, execution)
            plane = plane_through(architecture, count, centre.weights, pairs.vectors)
        else:
            plane, shares = plane_of(architecture, count, centre.weights, path)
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
            with hessian_at(plane.centre, "curvature") as hessian:
                result.curvature, doubts = curvature.measure(asked, hessian)
            notes += doubts
        return plane, result, notes

    def _train(self, run: RunSettings, parts: Parts, execution: Execution, seconds: float) -> Trainer:
        network = cast(Trainable, parts.train)
        start = self._own.weights if self._own else self._architecture.first_weights()
        trainer = Trainer(network, parts, start, run)
        if (state := execution.recall("training")) is not None:
            trainer.restore(state)
        with _counting(execution, seconds, run.steps * batch_count(network, run)) as advance:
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
        steps = min(steps, left)
        left -= steps
        execution.advance(seconds * steps / max(1, expected))

    yield advance
    advance(left)
