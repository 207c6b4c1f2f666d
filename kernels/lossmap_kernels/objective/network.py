"""The loss of any network: in all its weights, and on a line or plane through them."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.protocol import Objective
from lossmap_kernels.objective.subspace import Subspace
from lossmap_kernels.objective.tensors import Moving
from lossmap_kernels.symbolic.losses import LossKind
from lossmap_kernels.tiles import Method


def has_accuracy(kind: LossKind, ends_in_sigmoid: bool, targets: Array) -> bool:
    gives_chances = kind.target == "probability" or ends_in_sigmoid
    return kind.target == "class" or (gives_chances and bool(np.isin(targets, (0, 1)).all()))


@dataclass(eq=False, kw_only=True)
class NetworkObjective(Objective):
    """A point is the flat vector of weights. They are too many for the Hessian to be a matrix."""

    dtype: str

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    def losses(self, points: DeviceArray) -> Array:
        return self.scores(points)["loss"]

    @abstractmethod
    def hessian_times(self, centre: Array, moving: Moving, vectors: Array) -> Array:
        """For a stack of vectors within the moving weights, on the host and in `dtype`."""

    @abstractmethod
    def pass_seconds(self, rows: int, times: float) -> float:
        """Wall seconds to take some rows forward (`times` is 1) or forward and back (3, or more)."""

    def plane_method(self, plane: Subspace, shape: tuple[int, ...]) -> Method | None:
        """A way to score a plane that is faster than setting the weights of each cell."""
        return None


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


@dataclass(frozen=True)
class Hessian:
    """Of a network's loss at some weights, in those that move."""

    network: NetworkObjective
    centre: Array
    moving: Moving
    field: str
    """What asked for it."""

    @property
    def size(self) -> int:
        return self.moving.size

    @property
    def dtype(self) -> str:
        return self.network.dtype

    @property
    def vector_bytes(self) -> int:
        return self.size * self.network.itemsize

    def times(self, vectors: Array) -> Array:
        products = self.network.hessian_times(self.centre, self.moving, vectors)
        if not np.isfinite([products.min(), products.max()]).all():
            raise InputError(
                f"{self.field}: the Hessian at these weights is not finite. Rescale the data, or use float64."
            )
        return products


@dataclass(eq=False, kw_only=True)
class OnPlane(Objective):
    """A point is the coordinates along the directions of a subspace."""

    network: NetworkObjective
    plane: Subspace

    @property
    def score_names(self) -> tuple[str, ...]:
        return self.network.score_names

    def scores(self, points: Array) -> dict[str, Array]:
        found = [self.network.scores(self.plane.at(point)[:, None]) for point in points.T]
        return {name: np.concatenate([each[name] for each in found]) for name in self.score_names}

    def losses(self, points: Array) -> Array:
        return self.scores(points)["loss"]

    def on(self, backend: str) -> Objective:
        if (network := self.network.on(backend)) is self.network and network.backend == self.backend:
            return self
        return replace(self, backend=network.backend, network=cast(NetworkObjective, network))

    def grid_method(self, shape: tuple[int, ...], dtype: str) -> Method | None:
        return self.network.plane_method(self.plane, shape)

    def choose_backend(self, numpy_seconds: float, kernels: int) -> str:
        return self.network.choose_backend(numpy_seconds, kernels)
