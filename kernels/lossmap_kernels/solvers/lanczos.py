"""The extreme eigenvalues and eigenvectors of a Hessian that is known only by its products with vectors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.network import Hessian

MAX_ROUNDS = 200
_USUAL_ROUNDS = 14
"""In float32; in float64 it needs about twice as many."""
_BASIS_BYTES = 96 << 20
_LEAST_SHARE = 0.01
"""An eigenvalue nearer zero than this share of the largest is found only as well as one of that size."""


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    """The largest, descending, and then the lowest if it was asked for."""
    vectors: Array
    residual: float
    """‖Hv − λv‖ over the largest |λ|, for the worst of them."""
    converged: bool


def expected_rounds(size: int, itemsize: int, count: int) -> int:
    return min(_USUAL_ROUNDS * itemsize // 4, -(-size // count))


def extreme_eigenpairs(
    hessian: Hessian,
    count: int,
    seed: int,
    advance: Callable[[float], None],
    lowest: bool = False,
    value_tolerance: float | None = None,
) -> Eigenpairs:
    """Block Lanczos with thick restarts. `advance` is told the share of the work that each round stood for.

    A block, unlike ARPACK's single vector, finds a repeated eigenvalue twice, and networks' symmetries
    make those common. It also shares each forward pass between its vectors. A restart keeps the last
    round's estimates too, as LOBPCG does, so the small basis that a large network allows is enough.

    With `value_tolerance` it stops once the values are that good, long before the vectors are.
    """
    size, dtype, block = hessian.size, np.dtype(hessian.dtype), count + lowest
    rounds = expected_rounds(size, dtype.itemsize, block)
    shares, wanted = iter([1 / rounds] * rounds), [*range(count), *[-1] * lowest]
    room = min(size, max(3 * block, min(48, _BASIS_BYTES // (2 * size * dtype.itemsize))))
    basis, images = np.empty((2, room, size), dtype)
    generator, used = np.random.RandomState([seed, 2]), 0
    fresh = np.array([generator.standard_normal(size).astype(dtype) for _ in range(block)])
    best = np.zeros((block, 0))  # The estimates, as mixes of the basis.
    for _ in range(MAX_ROUNDS):
        start, used = used, _extend(basis, used, fresh)
        del fresh  # At millions of weights, every vector counts against the memory.
        if used == start:
            break
        images[start:used] = hessian.times(basis[start:used])
        advance(next(shares, 0))
        projected = (basis[:used] @ images[:used].T).astype(np.float64)
        values, mixes = np.linalg.eigh((projected + projected.T) / 2)
        values, mixes, scale = values[::-1], mixes.T[::-1], abs(values).max() or 1
        before, best = np.pad(best, ((0, 0), (0, used - start))), mixes[wanted]
        fresh = best.astype(dtype) @ images[:used]
        for vector, mix in zip(fresh, (values[wanted, None] * best).astype(dtype), strict=True):
            vector -= mix @ basis[:used]
        residuals = np.sqrt([vector @ vector for vector in fresh]) / scale
        allowed = allowed_residuals(values / scale, count, wanted, dtype, value_tolerance)
        fresh = fresh[residuals > allowed]
        if used + len(fresh) > room < size:
            spare = max(0, room // 2 - 2 * block)
            below = spare // 2 * lowest
            others = [*range(count, count + spare - below), *range(-1 - below, -1)]
            kept = np.linalg.qr(np.vstack([mixes[wanted + others], before]).T)[0].T
            for rows in (basis, images):
                _remix(rows, kept.astype(dtype))
            best, used = best @ kept.T, len(kept)
    advance(sum(shares))
    vectors = best.astype(dtype) @ basis[:used]
    for vector in vectors:
        vector *= np.sign(vector.max() + vector.min()) or 1
    enough = allowed if value_tolerance else _vector_tolerance(dtype)
    return Eigenpairs(values[wanted], vectors, float(residuals.max()), bool((residuals <= 10 * enough).all()))


def _vector_tolerance(dtype: np.dtype[np.floating]) -> float:
    return 1e-8 if dtype == np.float64 else 2e-4


def allowed_residuals(
    values: Array, count: int, wanted: list[int], dtype: np.dtype[np.floating], tolerance: float | None
) -> Array:
    """Each is held to its own eigenvalue, however small beside the first, as far as rounding allows."""
    sizes, rounding = abs(values[wanted]), 30 * np.finfo(dtype).eps
    if tolerance is None:
        return np.maximum(_vector_tolerance(dtype) * sizes, rounding)
    sizes[count:] = np.maximum(sizes[count:], _LEAST_SHARE)
    gaps = np.zeros(len(wanted))
    if len(values) > len(wanted):
        gaps = np.append(values[:count] - values[count], (values[-2] - values[-1:])[: len(wanted) - count])
    # An eigenvalue errs by at most its residual r, and by at most r² over its gap to those left out.
    # The gaps are only estimates. At the low end, which is crowded, they are far too wide at first.
    errors, gaps[count:] = tolerance * sizes, np.minimum(gaps, sizes)[count:] / 100
    return np.maximum(np.maximum(errors, np.sqrt(errors * np.minimum(gaps, sizes))), rounding)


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
