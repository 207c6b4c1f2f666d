"""What the reply says of a network: its plane, and where checkpoints and training lie on it."""

from collections.abc import Mapping
from math import isfinite

import numpy as np

from lossmap.engine.network.axes import COORDINATES
from lossmap.schema.network import DirectionKind, Network, NetworkResult, Projection, Scores, TrainingHistory
from lossmap.schema.reply import DescentPath, Note
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.objective.tensors import TensorMap
from lossmap_kernels.solvers.lanczos import Eigenpairs
from lossmap_kernels.solvers.training import Trained


class Report:
    def __init__(
        self,
        subspace: Subspace,
        parts: Parts,
        marked: Mapping[str, Array],
        trained: Trained | None,
        shares: Array | None,
        pairs: Eigenpairs | None,
    ) -> None:
        """It keeps none of the vectors but the subspace, so that their memory is free for the sweep."""
        self._subspace, self._shares = subspace, shares
        self._eigenvalues = pairs.values if pairs else None
        self._residual = pairs.residual if pairs and not pairs.converged else None
        self._centre = Scores(**_finite(parts.at(subspace.centre)))
        self._points = []
        for name, weights in marked.items():
            place, distance = subspace.project(weights)
            params = dict(zip(COORDINATES, place.tolist(), strict=False))
            self._points.append(
                Projection(name=name, params=params, distance=distance, **_finite(parts.at(weights)))
            )
        self._training = None
        if trained:
            places, distances = zip(*map(subspace.project, trained.path.values()), strict=True)
            self._training = TrainingHistory(
                status="diverged" if trained.diverged else "max_steps",
                path=np.array(places),
                epoch=np.array(list(trained.path)),
                distance=np.array(distances),
                **trained.history,
            )

    def coordinates(self) -> Array:
        """A row for every point that a plot will mark."""
        rows = [list(point.params.values()) for point in self._points]
        rows += self._training.path.tolist() if self._training else []
        return np.array(rows).reshape(-1, len(self._subspace.directions))

    def result(self, model: Network, tensors: TensorMap, kind: DirectionKind) -> NetworkResult:
        weights, *directions = map(tensors.split, self._subspace.basis)
        return NetworkResult(
            layers=model.layers,
            size=tensors.size,
            kind=kind,
            centre=self._centre,
            weights=weights,
            directions=directions,
            explained_variance=self._shares,
            eigenvalues=self._eigenvalues,
            points=self._points,
            training=self._training,
        )

    def descent(self, model: Network, axes: list[str]) -> list[DescentPath]:
        """The training path in the form of any other run, so that every plot draws it."""
        if (training := self._training) is None or model.train is None:
            return []
        path = training.path[:, [COORDINATES.index(name) for name in axes]]
        run = DescentPath(
            optimizer=model.train.optimizer,
            status=training.status,
            params=dict(zip(axes, path[-1].tolist(), strict=True)),
            path=path,
            loss=training.loss[training.epoch],
            step=training.epoch,
            test_loss=None if training.test_loss is None else training.test_loss[training.epoch],
        )
        return [run]

    def notes(self) -> list[Note]:
        notes = {}
        if (training := self._training) and training.status == "diverged":
            notes["diverged"] = (
                f"Training diverged in epoch {len(training.loss):,}, so the weights are those after epoch "
                f"{training.epoch[-1]:,}, which had the lowest loss. Lower the learning_rate, or rescale the "
                "data."
            )
        if self._residual is not None:
            notes["not_converged"] = (
                f"The Hessian's eigenvectors kept a relative residual of {self._residual:.1g}: its top "
                "eigenvalues lie close together, so the directions may mix several."
            )
        if self._subspace.is_degenerate():
            notes["flat_direction"] = (
                "A direction is zero or the two are parallel, so the grid covers fewer dimensions than it "
                "has axes. Normalised random directions leave out the biases and any unit whose weights are "
                "zero: for a tiny network, set normalize to 'none'."
            )
        return [Note(code=code, message=message) for code, message in notes.items()]


def _finite(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if isfinite(value) else None for name, value in scores.items()}
