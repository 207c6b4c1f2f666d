"""A line or plane in the space of weights, and the ways to choose one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.tensors import Filters, TensorMap
from lossmap_kernels.threads import check_cancelled, once


def _pieces(size: int, vectors: int) -> Iterator[slice]:
    """Geometry is done in float64 a piece at a time, so that it copies no whole vector."""
    step = max(1024, (1 << 19) // vectors)
    for start in range(0, size, step):
        check_cancelled()
        yield slice(start, min(size, start + step))


@dataclass(frozen=True)
class Subspace:
    basis: Array
    """A row for the centre, then one for each direction."""
    buffers: int = 0
    """How many entries at the end are no weights. They move along, but count in no length."""
    floor: Array | None = None
    """The least that each of those may be."""

    @property
    def centre(self) -> Array:
        return self.basis[0]

    @property
    def directions(self) -> Array:
        return self.basis[1:]

    def at(self, coordinates: Sequence[float] | Array) -> Array:
        point = self.centre + np.asarray(coordinates, self.basis.dtype) @ self.directions
        if self.floor is not None:
            point[-self.buffers :] = np.maximum(point[-self.buffers :], self.floor)
        return point

    def _triangle(self, *points: Array) -> Array:
        """R of the QR of the directions and the points' offsets. Skewed directions need no Gram matrix."""
        columns = len(self.directions) + len(points)
        triangle: Any = np.zeros((columns, columns))
        for piece in _pieces(self.basis.shape[1] - self.buffers, columns):
            centre, *directions = self.basis[:, piece].astype(np.float64)
            block = np.column_stack([*directions, *(point[piece] - centre for point in points)])
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
        return triangle

    @once
    def _rounding(self) -> float:
        return 16 * float(np.finfo(self.basis.dtype).eps)

    def is_degenerate(self) -> bool:
        """Whether a direction is zero, or two are parallel."""
        triangle = self._triangle()
        return bool((abs(triangle.diagonal()) <= self._rounding * np.linalg.norm(triangle, axis=0)).any())

    def project(self, point: Array) -> tuple[Array, float]:
        """The coordinates of the nearest point of the subspace, and the distance to it."""
        triangle = self._triangle(point)
        lengths = np.linalg.norm(triangle[:, :-1], axis=0)
        lengths[lengths == 0] = 1
        units = triangle[:, :-1] / lengths
        along = np.linalg.lstsq(units, triangle[:, -1], rcond=self._rounding)[0]
        return along / lengths + 0.0, float(np.linalg.norm(units @ along - triangle[:, -1]))


def random_directions(
    tensors: TensorMap, centre: Array, count: int, seed: int, normalize: str
) -> Iterator[Array]:
    """Gaussian, scaled as in Li et al. 2018, "Visualizing the Loss Landscape of Neural Nets"."""
    # Drawn on the host by the generator whose stream NumPy has frozen: a seed means the same everywhere.
    generator, weights = np.random.RandomState([seed, 1]), tensors.split(centre)
    for _ in range(count):
        direction = np.empty(tensors.size, centre.dtype)
        for name, tensor in tensors.split(direction).items():
            check_cancelled()
            drawn = np.asarray(generator.standard_normal(tensor.shape))
            if normalize != "none":
                _scale_to(drawn, weights[name], tensors.filters[name] if normalize == "filter" else None)
            tensor[...] = drawn
        yield direction


def _scale_to(drawn: Array, weights: Array, filters: Filters | None) -> None:
    """Give each filter, or else the whole tensor, the norm that it has in the weights."""
    if drawn.ndim < 2:
        drawn[...] = 0
        return
    parts = [filters.arrange(each) if filters else each.reshape(1, 1, 1, -1) for each in (drawn, weights)]
    have, want = (np.sqrt(np.einsum("gifk,gifk->gf", part, part, dtype=np.float64)) for part in parts)
    parts[0] *= (want / have)[:, None, :, None]


def directions_through(points: Sequence[Array]) -> list[Array]:
    """From the first point: the step to the second, or an orthonormal pair whose plane holds all three."""
    first, *others = (np.subtract(point, points[0], dtype=np.float64) for point in points[1:])
    if not first.any():
        raise InputError("directions: the first two checkpoints have the same weights. Give different ones.")
    if not others:
        return [first]
    second = others[0]
    rounding = 4 * max(np.finfo(point.dtype).eps * np.linalg.norm(point) for point in points)
    first /= np.linalg.norm(first)
    if (height := _take_out(first, second)) <= rounding:
        raise InputError(
            "directions: the three checkpoints lie on one line, so they span no plane. Give two of them, "
            "and the one axis alpha."
        )
    second /= height
    return [first, second]


def principal_directions(trajectory: Sequence[Array], count: int) -> tuple[Array, Array]:
    """The unit directions along which the points vary most about their mean, and each one's share."""
    pieces = list(_pieces(len(trajectory[0]), len(trajectory)))

    def centred(piece: slice) -> Array:
        check_cancelled()
        block = np.stack([point[piece] for point in trajectory], dtype=np.float64)
        block -= block[-1].copy()  # Exact where the points agree, which subtracting the mean is not.
        return block - block.mean(axis=0)

    if len(pieces) == 1:
        vectors, spreads, _ = np.linalg.svd(centred(pieces[0]), full_matrices=False)
        variances = spreads**2
    else:
        variances, vectors = np.linalg.eigh(sum(block @ block.T for block in map(centred, pieces)))
        variances, vectors = variances[::-1], vectors[:, ::-1]
    if not variances[0]:
        raise InputError("directions: the trajectory never moves. Use another kind of directions than pca.")
    directions = np.concatenate([vectors[:, :count].T @ centred(piece) for piece in pieces], axis=1)
    # Each points the way that the trajectory went.
    directions *= np.where(vectors[-1, :count] < vectors[0, :count], -1, 1)[:, None]
    directions[0] /= np.linalg.norm(directions[0])
    shares = variances[:count] / variances.sum()
    if count == 2:
        if shares[1] < 1e-14:  # A straight trajectory lies in any plane through it, so one weight picks one.
            directions[1] = shares[1] = 0
            directions[1, abs(directions[0]).argmin()] = 1
        directions[1] /= _take_out(directions[0], directions[1])
    return directions, shares


def _take_out(unit: Array, vector: Array) -> float:
    """Make a vector orthogonal to a unit vector, and give the length that it has left."""
    for _ in range(2):  # Twice, since one pass leaves nearly parallel vectors short of orthogonal.
        vector -= (vector @ unit) * unit
    return float(np.linalg.norm(vector))
