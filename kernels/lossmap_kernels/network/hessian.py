"""The top eigenvectors of a Hessian that is known only by its products with vectors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError

MAX_ROUNDS = 200
_BASIS_BYTES = 96 << 20


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    vectors: Array
    residual: float
    """‖Hv − λv‖ over the largest |λ|, for the worst of them."""
    converged: bool


def top_eigenpairs(
    times: Callable[[Array], Array], size: int, count: int, seed: int, dtype: str
) -> Eigenpairs:
    """Block Lanczos with thick restarts. `times` multiplies each row of a matrix by the Hessian.

    A block, unlike ARPACK's single vector, finds a repeated eigenvalue twice, and networks' symmetries
    make those common. It also shares each forward pass between its vectors.
    """
    epsilon = np.finfo(dtype).eps
    tolerance = 1e-8 if dtype == "float64" else 2e-4  # An eigenvalue's error goes as its square.
    room = min(size, 48, max(3 * count, _BASIS_BYTES // (2 * size * np.dtype(dtype).itemsize)))
    basis, images = np.empty((2, room, size), dtype)
    fresh, used = np.random.RandomState([seed, 2]).standard_normal((count, size)).astype(dtype), 0
    for _ in range(MAX_ROUNDS):
        start = used
        for vector in fresh[: room - used]:
            length = np.linalg.norm(vector)
            for _ in range(2):
                vector -= (basis[:used] @ vector) @ basis[:used]
            if (left := np.linalg.norm(vector)) > 100 * epsilon * length:
                basis[used], used = vector / left, used + 1
        if used == start:
            break
        images[start:used] = times(basis[start:used])
        projected = (basis[:used] @ images[:used].T).astype(np.float64)
        if not np.isfinite(projected).all():
            raise InputError(
                "directions: the Hessian at these weights is not finite. Rescale the data, or use float64."
            )
        values, mixes = np.linalg.eigh((projected + projected.T) / 2)
        values, mixes = values[::-1], mixes.T[::-1].astype(dtype)
        vectors, fresh = mixes[:count] @ basis[:used], mixes[:count] @ images[:used]
        fresh -= values[:count, None].astype(dtype) * vectors
        residuals = np.linalg.norm(fresh, axis=1) / (abs(values).max() or 1)
        # Each is held to its own eigenvalue, however small beside the first, as far as rounding allows.
        wanted = np.maximum(tolerance * abs(values[:count]) / (abs(values).max() or 1), 30 * epsilon)
        fresh = fresh[residuals > wanted]
        if used + len(fresh) > room < size:
            kept = max(count, room // 2)
            basis[:kept], images[:kept] = mixes[:kept] @ basis[:used], mixes[:kept] @ images[:used]
            used = kept
    vectors *= np.sign(vectors[range(count), abs(vectors).argmax(axis=1)])[:, None]
    return Eigenpairs(
        values[:count], vectors, float(residuals.max()), bool(residuals.max() <= 10 * tolerance)
    )
