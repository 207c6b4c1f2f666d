"""The loss of any network: on a line or plane through its weights, and at any of them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.parts import Parts
from lossmap_kernels.objective.protocol import Objective, as_scores
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.objective.tensors import Moving
from lossmap_kernels.symbolic.losses import LossKind

_NO_PLANE_YET = Subspace(np.empty((0, 0)))


def has_accuracy(kind: LossKind, ends_in_sigmoid: bool, targets: Array) -> bool:
    gives_chances = kind.target == "probability" or ends_in_sigmoid
    return kind.target == "class" or (gives_chances and bool(np.isin(targets, (0, 1)).all()))


@dataclass(eq=False, kw_only=True)
class NetworkObjective(Objective):
    """A point is the coordinates on its `plane`. The weights are too many for the Hessian to be a matrix."""

    dtype: str
    size: int
    """Of the flat vector of weights."""
    classifies: bool
    plane: Subspace = _NO_PLANE_YET

    @property
    def vector_bytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    @property
    def score_names(self) -> tuple[str, ...]:
        return ("loss", "accuracy") if self.classifies else ("loss",)

    @abstractmethod
    def at(self, weights: DeviceArray) -> Array:
        """Each of `score_names`."""

    def scores(self, points: Array) -> dict[str, Array]:
        return as_scores(np.column_stack([self.at(self.plane.at(point)) for point in points.T]))

    def losses(self, points: Array) -> Array:
        return self.scores(points)["loss"]

    @abstractmethod
    def hessian_times(self, centre: Array, moving: Moving, vectors: Array) -> Array:
        """For a stack of vectors within the moving weights, on the host and in `dtype`."""

    @abstractmethod
    def pass_seconds(self, rows: int, times: float) -> float:
        """Wall seconds to take some rows forward (`times` is 1) or forward and back (3, or more)."""


def scores_at(parts: Parts, weights: DeviceArray) -> dict[str, float]:
    """Over the training rows and any test rows."""
    return {
        prefix + name: float(values[0])
        for prefix, part in parts.by_prefix.items()
        for name, values in as_scores(cast(NetworkObjective, part).at(weights)[:, None]).items()
    }


@dataclass(eq=False, kw_only=True)
class Trainable(NetworkObjective):
    """Its vectors go in and come out as arrays of the back end, in `dtype`."""

    def over(self, which: Array | slice) -> Self:
        """A mini-batch has its own mean or sum, as in PyTorch."""
        return replace(self, rows=self.rows.subset(which), scale=0)

    @abstractmethod
    def gradient(self, weights: DeviceArray) -> DeviceArray: ...

    @abstractmethod
    def vector_seconds(self, count: float) -> float:
        """For so many additions of two vectors of weights."""


class Hessian:
    """Of a network's loss at some weights, in those that move."""

    def __init__(
        self, network: NetworkObjective, at: Array, moving: Moving, field: str, advance: Callable[[int], None]
    ) -> None:
        """`field` is what asked for it. `advance` is told how many more products have been taken."""
        self._multiply, self._advance = partial(network.hessian_times, at, moving), advance
        self.size, self.dtype, self.field = moving.size, network.dtype, field
        self.vector_bytes = self.size * np.dtype(self.dtype).itemsize

    def times(self, vectors: Array) -> Array:
        products = self._multiply(vectors)
        if not np.isfinite([products.min(), products.max()]).all():
            raise InputError(
                f"{self.field}: the Hessian at these weights is not finite. Rescale the data, or use float64."
            )
        self._advance(len(vectors))
        return products
