"""The linear systems of Newton steps, one for each point. Vectors have a column for each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.threads import once

_LEAST_DAMPING = 1e-14
_ROUNDING = 16 * EPSILON
SOLVING_ERROR = _LEAST_DAMPING / _ROUNDING
"""By how many roundings a step falls short, for each parameter in it."""


@dataclass(frozen=True)
class System:
    matrices: Array
    """With the points as their first dimension."""

    @property
    def form(self) -> Callable[[Array], "System"]:
        """What makes such a system of other matrices."""
        return System

    @property
    def diagonal(self) -> Array:
        return self.matrices.diagonal(0, 1, 2).T

    def times(self, vectors: Array) -> Array:
        return np.einsum("mjk,km->jm", self.matrices, vectors)

    def plus(self, diagonal: Array) -> Self:
        """With the same numbers added to every point's diagonal."""
        return replace(self, matrices=self.matrices + np.diag(diagonal))

    def rounding_floor(self, points: Array) -> Array:
        """The loss that rounding the parameters alone can add: no smaller gain means anything."""
        return _ROUNDING**2 * np.einsum("km,km->m", np.abs(self.diagonal), points * points)

    def step(self, gradient: Array, damping: Array | float = 0, held: Array | None = None) -> Array:
        """The step that minimises the quadratic model, with `damping` on the diagonal. `held` stay put."""
        return self.steps(gradient[None], damping, held)[0]

    def steps(self, gradients: Array, damping: Array | float = 0, held: Array | None = None) -> Array:
        """One for each of a stack of gradients."""
        diagonal = self.diagonal + damping
        scales = np.where((diagonal > 1e-300) & (diagonal < np.inf), diagonal, np.inf) ** -0.5
        if held is not None:
            scales = np.where(held, 0, scales)
        return -scales * self._solve(scales.T, (scales * gradients).T).T

    def _solve(self, scales: Array, sides: Array) -> Array:
        """With the matrices scaled to a unit diagonal. Here the points come first, and the stack last."""
        if len(scales.T) == 1:
            return sides / (1 + _LEAST_DAMPING)
        return np.linalg.solve(_scaled(self.matrices, scales, len(scales.T)), sides)


@dataclass(frozen=True)
class Arrow(System):
    """A sum of small blocks, one for each group, that overlap only in the parameters that all share.

    Each group's own parameters are eliminated first, so the cost is in proportion to the groups.
    """

    places: Array
    """For each group, the parameter of each of its block's rows, the shared ones first; `size` for none."""
    shared: int
    size: int

    @property
    def form(self) -> Callable[[Array], System]:
        return partial(Arrow, places=self.places, shared=self.shared, size=self.size)

    def _gathered(self, vectors: Array) -> Array:
        return np.concatenate([vectors, np.zeros_like(vectors[:, :1])], axis=1)[:, self.places]

    def _summed(self, by_group: Array) -> Array:
        vectors = np.zeros((len(by_group), self.size + 1, *by_group.shape[3:]))
        vectors[:, self.places] = by_group
        vectors[:, self.places[0, : self.shared]] = by_group[:, :, : self.shared].sum(axis=1)
        return vectors[:, :-1]

    @once
    def diagonal(self) -> Array:
        return self._summed(np.einsum("mgkk->mgk", self.matrices)).T

    def times(self, vectors: Array) -> Array:
        return self._summed(np.einsum("mgjk,mgk->mgj", self.matrices, self._gathered(vectors.T))).T

    def plus(self, diagonal: Array) -> Self:
        by_group = self._gathered(diagonal[None])[0]
        by_group[1:, : self.shared] = 0
        return replace(self, matrices=self.matrices + by_group[:, :, None] * np.eye(by_group.shape[1]))

    def _solve(self, scales: Array, sides: Array) -> Array:
        shared, own = slice(self.shared), slice(self.shared, None)
        scales, sides = self._gathered(scales), self._gathered(sides)
        corner = _scaled(self.matrices[..., shared, shared].sum(axis=1), scales[:, 0, shared], self.size)
        blocks = _scaled(self.matrices[..., own, own], scales[..., own], self.size)
        borders = self.matrices[..., own, shared] * scales[..., own, None] * scales[..., None, shared]
        solved = np.linalg.solve(blocks, np.concatenate([borders, sides[:, :, own]], axis=-1))
        taken = np.einsum("mgkj,mgkl->mjl", borders, solved)
        first = np.linalg.solve(corner - taken[..., shared], sides[:, 0, shared] - taken[..., own])
        by_group = np.zeros(sides.shape)
        by_group[:, 0, shared] = first
        by_group[:, :, own] = solved[..., own] - np.einsum("mgkj,mjl->mgkl", solved[..., shared], first)
        return self._summed(by_group)


def _scaled(matrices: Array, scales: Array, size: int) -> Array:
    scaled = matrices * scales[..., :, None] * scales[..., None, :]
    np.einsum("...kk->...k", scaled)[:] = 1 + _LEAST_DAMPING * size
    return scaled


def roots(hessians: Array) -> Array:
    """S such that SᵀS curves as much as each Hessian does, but upwards in every direction."""
    sizes = np.sqrt(np.abs(np.einsum("mkk->mk", hessians)))
    scales = np.divide(1, sizes, out=np.zeros(sizes.shape), where=sizes > 0)
    scaled = hessians * scales[:, :, None] * scales[:, None, :]
    broken = ~np.isfinite(scaled).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(np.where(broken[:, None, None], 0, scaled))
    values = np.where(np.abs(values) > 1e-11, np.abs(values), 0)  # Less is the rounding of a flat direction.
    values[broken] = np.nan
    return np.sqrt(values)[:, :, None] * vectors.mT * sizes[:, None, :]


def upward(hessians: Array, gradient: Array, points: Array) -> Array:
    """Stand-ins that never curve down, and that bound a step where the loss does not curve at all."""
    factors = roots(hessians)
    matrices = factors.mT @ factors
    np.einsum("mkk->km", matrices)[:] += (
        1e-3 * np.abs(gradient) / np.where(points, np.abs(points), 1).clip(1e-3)
    )
    return matrices


def with_slope(triangles: Array, gradient: Array) -> Array:
    """Triangles whose quadratic models have gained this gradient."""
    factors = np.nan_to_num(triangles[:, :-1, :-1])
    lengths = np.linalg.norm(factors, axis=1, keepdims=True)
    lengths[lengths == 0] = np.inf  # Where nothing curves, no model can hold a slope.
    triangles[:, :-1, -1:] += np.linalg.pinv((factors / lengths).mT) @ (gradient.T[:, None] / lengths).mT / 2
    return triangles
