"""What the reply says of a network: where checkpoints and training lie on its plane, and what went amiss."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

import numpy as np

from lossmap.engine.network.architecture import Architecture, Checkpoint
from lossmap.engine.network.axes import COORDINATES
from lossmap.schema.network_reply import Projection, Scores, TrainingHistory
from lossmap.schema.reply import DescentPath, Note
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import scores_at
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.solvers.lanczos import Eigenpairs
from lossmap_kernels.solvers.training import Trainer


def places_on(plane: Subspace, network: Architecture, own: Checkpoint | None, parts: Parts) -> dict[str, Any]:
    """The centre and the checkpoints, with the model's `own` weights if they are off the centre."""

    def scores(weights: Array) -> dict[str, Any]:
        return {name: value if isfinite(value) else None for name, value in scores_at(parts, weights).items()}

    def projection(weights: Array, field: str, label: str | None) -> Projection:
        place, distance = plane.project(weights)
        params = dict(zip(COORDINATES, place.tolist(), strict=False))
        return Projection(name=field, label=label, params=params, distance=distance, **scores(weights))

    centre, points = Scores(**scores(plane.centre)), [projection(*each) for each in network.marked]
    if own and not np.array_equal(own.weights.astype(network.dtype, copy=False), plane.centre):
        points.append(projection(*own))
    ends = None
    if network.directions.kind == "checkpoints" and len(plane.directions) == 1:
        ends = centre, Scores.model_validate(points[len(network.listed) - 1].model_dump())
    return {"centre": centre, "points": points, "ends": ends}


def tensors_of(plane: Subspace, network: Architecture) -> dict[str, Any]:
    """A direction has the buffers only if they move along it."""
    tensors = network.tensors
    weights, *directions = map(tensors.split, plane.basis)
    if plane.floor is None:
        directions = [{name: direction[name] for name in tensors.weight_names} for direction in directions]
        return {"weights": weights, "directions": directions}
    floors = {name: plane.floor[tensors.buffer_span(name)] for name in network.variances}
    return {"weights": weights, "directions": directions, "floors": floors}


def barrier(alphas: Array, losses: Array | None, first: float | None, second: float | None) -> float | None:
    """None unless there are cells between the checkpoints, and all are finite."""
    between = (alphas > 0) & (alphas < 1)
    if losses is None or first is None or second is None or not between.any():
        return None
    highest = float(np.max(losses[between] - (first + alphas[between] * (second - first))))
    return max(0.0, highest) if isfinite(highest) else None


def history(trained: Trainer, plane: Subspace) -> TrainingHistory:
    places, distances = zip(*map(plane.project, trained.path.values()), strict=True)
    return TrainingHistory(
        status="diverged" if trained.diverged else "max_steps",
        path=np.array(places),
        epoch=np.array(list(trained.path)),
        distance=np.array(distances),
        **{name: np.array(values) for name, values in trained.history.items()},
    )


def as_descent(training: TrainingHistory, optimizer: str, axes: list[str]) -> DescentPath:
    """The training path in the form of any other run, so that every plot draws it."""
    path = training.path[:, [COORDINATES.index(name) for name in axes]]
    return DescentPath(
        optimizer=optimizer,
        status=training.status,
        params=dict(zip(axes, path[-1].tolist(), strict=True)),
        path=path,
        loss=training.loss[training.epoch],
        step=training.epoch,
        test_loss=None if training.test_loss is None else training.test_loss[training.epoch],
    )


def plane_notes(plane: Subspace, trained: Trainer | None, pairs: Eigenpairs | None) -> Iterator[Note]:
    if trained and trained.diverged:
        message = (
            f"Training diverged in epoch {len(trained.history['loss']):,}, so the weights are those after "
            f"epoch {max(trained.path):,}, which had the lowest loss. Lower the learning_rate, or rescale "
            "the data."
        )
        yield Note(code="diverged", message=message)
    if pairs and not pairs.converged:
        message = (
            f"The Hessian's eigenvectors kept a relative residual of {pairs.residual:.1g}: its top "
            "eigenvalues lie close together, so the directions may mix several."
        )
        yield Note(code="not_converged", message=message)
    if plane.is_degenerate():
        message = (
            "A direction is zero or the two are parallel, so the grid covers fewer dimensions than it has "
            "axes. Normalised random directions leave out the biases and any unit whose weights are zero: "
            "for a tiny network, set normalize to 'none'."
        )
        yield Note(code="flat_direction", message=message)
