"""The top eigenvectors of a Hessian that is known only by its products with vectors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective.network import NetworkObjective

MAX_ROUNDS = 200
_USUAL_ROUNDS = 14
"""In float32; in float64 it needs about twice as many."""
_BASIS_BYTES = 96 << 20


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    vectors: Array
    residual: float
    """‖Hv − λv‖ over the largest |λ|, for the worst of them."""
    converged: bool


def expected_rounds(network: NetworkObjective, count: int) -> int:
    return min(_USUAL_ROUNDS * network.itemsize // 4, -(-network.moving // count))


def top_eigenpairs(
    network: NetworkObjective, centre: Array, count: int, seed: int, advance: Callable[[float], None]
) -> Eigenpairs:
    """Block Lanczos with thick restarts. `advance` is told the share of the work that each round stood for.

    A block, unlike ARPACK's single vector, finds a repeated eigenvalue twice, and networks' symmetries
    make those common. It also shares each forward pass between its vectors. A restart keeps the last
    round's estimates too, as LOBPCG does, so the small basis that a large network allows is enough.
    """
    backend, size, dtype = get_backend(network.backend), network.moving, network.dtype
    weights, rounds = backend.xp.asarray(centre, dtype=dtype), expected_rounds(network, count)
    shares = iter([1 / rounds] * rounds)
    epsilon = np.finfo(dtype).eps
    tolerance = 1e-8 if dtype == "float64" else 2e-4  # An eigenvalue's error goes as its square.
    room = min(size, 48, max(3 * count, _BASIS_BYTES // (2 * size * np.dtype(dtype).itemsize)))
    basis, images = np.empty((2, room, size), dtype)
    fresh, used = np.random.RandomState([seed, 2]).standard_normal((count, size)).astype(dtype), 0
    best = np.zeros((count, 0))  # The estimates, as mixes of the basis.
    for _ in range(MAX_ROUNDS):
        start, used = used, _extend(basis, used, fresh)
        del fresh  # At millions of weights, every vector counts against the memory.
        if used == start:
            break
        products = network.hessian_times(weights, backend.xp.asarray(basis[start:used]))
        images[start:used] = backend.to_host(products)
        del products
        advance(next(shares, 0))
        projected = (basis[:used] @ images[:used].T).astype(np.float64)
        if not np.isfinite(projected).all():
            raise InputError(
                "directions: the Hessian at these weights is not finite. Rescale the data, or use float64."
            )
        values, mixes = np.linalg.eigh((projected + projected.T) / 2)
        values, mixes, scale = values[::-1], mixes.T[::-1], abs(values).max() or 1
        before, best = np.pad(best, ((0, 0), (0, used - start))), mixes[:count]
        fresh = best.astype(dtype) @ images[:used]
        fresh -= (values[:count, None] * best).astype(dtype) @ basis[:used]
        residuals = np.sqrt([vector @ vector for vector in fresh]) / scale
        # Each is held to its own eigenvalue, however small beside the first, as far as rounding allows.
        fresh = fresh[residuals > np.maximum(tolerance * abs(values[:count]) / scale, 30 * epsilon)]
        if used + len(fresh) > room < size:
            kept = np.linalg.qr(np.vstack([mixes[: max(count, room // 2 - count)], before]).T)[0].T
            for rows in (basis, images):
                _remix(rows, kept.astype(dtype))
            best, used = best @ kept.T, len(kept)
    advance(sum(shares))
    vectors = best.astype(dtype) @ basis[:used]
    for vector in vectors:
        vector *= np.sign(vector.max() + vector.min()) or 1
    worst = float(residuals.max())
    return Eigenpairs(values[:count], vectors, worst, worst <= 10 * tolerance)


def _extend(basis: Array, used: int, fresh: Array) -> int:
    """Add to an orthonormal basis whatever is new in some vectors, and give its new size."""
    for vector in fresh[: len(basis) - used]:
        length = np.linalg.norm(vector)
        for _ in range(2):
            vector -= (basis[:used] @ vector) @ basis[:used]
        if (left := np.linalg.norm(vector)) > 100 * np.finfo(basis.dtype).eps * length:
            np.divide(vector, left, out=basis[used])
            used += 1
    return used


def _remix(rows: Array, mixes: Array) -> None:
    """Replace the first rows by mixes of the rows, without a second copy of them."""
    for start in range(0, rows.shape[1], 1 << 14):
        piece = rows[:, start : start + (1 << 14)]
        piece[: len(mixes)] = mixes @ piece[: mixes.shape[1]]
