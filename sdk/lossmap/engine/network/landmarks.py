"""The sets of weights that a request names, and where they lie on its plane."""

from typing import NamedTuple

import numpy as np

from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.axes import COORDINATES
from lossmap.engine.network.directions import spanning
from lossmap.engine.network.report import finite_scores
from lossmap.schema.network import DirectionSettings
from lossmap.schema.network_reply import Projection
from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.subspace import Subspace


class _Mark(NamedTuple):
    field: str
    checkpoint: str
    weights: Array


class Landmarks:
    def __init__(self, network: Architecture, directions: DirectionSettings) -> None:
        given, self._directions = network.given, directions
        held = 8 * network.tensors.size * (len(directions.checkpoints) + len(given.project))
        network.sources.settings.check(
            "max_unpacked_bytes", held, "directions: they take {} bytes", "List fewer"
        )
        self.listed, self.own = network.load_listed(directions), network.load_own()
        # Trained weights are no longer those of their checkpoint.
        self._labels, self._own_id = given.labels, "" if network.train else given.checkpoint
        self.marks: list[_Mark] = []
        if directions.kind != "given":  # Those are no weights, so they have no loss and no place.
            for k, (name, weights) in enumerate(zip(directions.checkpoints, self.listed, strict=True)):
                self.marks.append(_Mark(f"directions.checkpoints[{k}]", name, weights))
        for k, name in enumerate(given.project):
            field = f"model.project[{k}]"
            self.marks.append(_Mark(field, name, network.load(name, field)))

    def some_weights(self) -> Array:
        return self.listed[-1] if self.own is None else self.own

    def centre_label(self, count: int) -> str | None:
        """For so many directions."""
        own, listed = self._own_id, self._directions.checkpoints
        if self._directions.kind == "checkpoints":
            own = spanning(own, listed, count)[0]
        return self._labels.get(listed[-1] if own is None else own)

    def points(self, own: Array | None, plane: Subspace, parts: Parts) -> list[Projection]:
        """With the model's `own` weights, after any training, if they are off the centre."""
        marks = list(self.marks)
        if own is not None and not np.array_equal(own.astype(plane.basis.dtype, copy=False), plane.centre):
            marks.append(_Mark("model", self._own_id or "", own))
        return [self._projection(mark, plane, parts) for mark in marks]

    def _projection(self, mark: _Mark, plane: Subspace, parts: Parts) -> Projection:
        place, distance = plane.project(mark.weights)
        return Projection(
            name=mark.field,
            label=self._labels.get(mark.checkpoint),
            params=dict(zip(COORDINATES, place.tolist(), strict=False)),
            distance=distance,
            **finite_scores(parts, mark.weights),
        )
