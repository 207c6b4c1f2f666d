"""The extreme eigenvalues and eigenvectors of a Hessian that is known only by its products with vectors."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.objective.network import Hessian

_MOST_ROUNDS = 200
_USUAL_ROUNDS = 14
"""In float32; in float64 it needs about twice as many."""
_BASIS_BYTES = 96 << 20
_BLOCK_BYTES = 256 << 20
_LEAST_SHARE = 0.01
"""An eigenvalue nearer zero than this share of the largest is found only as well as one of that size."""
_CROWDED = 1e-5
"""The relative gap to reckon with where a close neighbour may still be hidden."""


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    """The largest, descending, and then the lowest if it was asked for."""
    vectors: Array
    residual: float
    """‖Hv − λv‖ over the largest |λ|, for the worst of them."""
    converged: bool


def expected_products(size: int, dtype: str, block: int) -> int:
    return min(block * _USUAL_ROUNDS * np.dtype(dtype).itemsize // 4, size)


def has_room_for(hessian: Hessian, block: int) -> bool:
    """Each vector of a block needs three in the basis with their images, a residual and a product."""
    return 8 * block * hessian.vector_bytes <= _BLOCK_BYTES


def extreme_eigenpairs(
    hessian: Hessian, count: int, seed: int, lowest: bool = False, value_tolerance: float | None = None
) -> Eigenpairs:
    """Block Lanczos with thick restarts.

    A block, unlike ARPACK's single vector, finds a repeated eigenvalue twice, and networks' symmetries
    make those common. It also shares each forward pass between its vectors.

    With `value_tolerance` it stops once the values are that good, long before the vectors are.
    """
    dtype, block = np.dtype(hessian.dtype), count + lowest
    wanted = [*range(count), *[-1] * lowest]
    basis, generator = _Basis(hessian, 3 * block), np.random.RandomState([seed, 2])
    basis.extend(np.array([generator.standard_normal(hessian.size).astype(dtype) for _ in range(block)]))
    before = np.zeros((0, basis.used))
    for _ in range(_MOST_ROUNDS):
        values, mixes = basis.estimates()
        found, best, scale = values[wanted], mixes[wanted], abs(values).max() or 1
        fresh = basis.residuals(found, best)
        residuals = np.sqrt([vector @ vector for vector in fresh]) / scale
        # Three random starts or more tell close neighbours apart, so the next estimate shows the true gap.
        beyond = values[count] / scale if 3 <= count < len(values) - lowest else None
        allowed = allowed_residuals(found / scale, count, dtype, value_tolerance, beyond)
        fresh = fresh[residuals > allowed]
        if basis.used + len(fresh) > basis.room < hessian.size:
            # The last round's estimates stay too, as in LOBPCG, so that a small basis is enough.
            spare = max(0, basis.room // 2 - 2 * block)
            below = spare // 2 * lowest
            others = [*range(count, count + spare - below), *range(-1 - below, -1)]
            best = best @ basis.shrink(np.vstack([best, mixes[others], before])).T
        added = basis.extend(fresh)
        del fresh  # At millions of weights, every vector counts against the memory.
        before = np.pad(best, ((0, 0), (0, added)))
        if not added:
            break
    enough = allowed if value_tolerance else _vector_tolerance(dtype)
    converged = bool((residuals <= 10 * enough).all())
    return Eigenpairs(found, basis.vectors(before), float(residuals.max()), converged)


def _vector_tolerance(dtype: np.dtype[np.floating]) -> float:
    return 1e-8 if dtype == np.float64 else 2e-4


def allowed_residuals(
    found: Array,
    count: int,
    dtype: np.dtype[np.floating],
    tolerance: float | None,
    beyond: float | None = None,
) -> Array:
    """Each is held to its own eigenvalue, however small beside the first, as far as rounding allows.

    `found` has the `count` largest, then any lowest. `beyond` is the next largest, if it can be trusted.
    """
    sizes, rounding = abs(found), 30 * np.finfo(dtype).eps
    if tolerance is None:
        return np.maximum(_vector_tolerance(dtype) * sizes, rounding)
    sizes[count:] = np.maximum(sizes[count:], _LEAST_SHARE)
    errors, gaps = tolerance * sizes, _CROWDED * sizes
    if beyond is not None:
        gaps[:count] = np.minimum(found[:count] - beyond, sizes[:count])
    # An eigenvalue errs by at most its residual r, and by at most r² over its gap to those left out.
    return np.maximum(np.maximum(errors, np.sqrt(errors * gaps)), rounding)


class _Basis:
    """Orthonormal vectors, and their products with the Hessian. A *mix* is a weight for each of them."""

    def __init__(self, hessian: Hessian, fewest: int) -> None:
        self._hessian, self.used, self._multiplied = hessian, 0, 0
        self.room = min(hessian.size, max(fewest, min(48, _BASIS_BYTES // (2 * hessian.vector_bytes))))
        claim_memory(2 * self.room * hessian.vector_bytes, hessian.field, "Use a smaller network")
        self._rows, self._images = np.empty((2, self.room, hessian.size), hessian.dtype)

    def extend(self, fresh: Array) -> int:
        """Add whatever is new in some vectors, which are overwritten, and say how many that made."""
        rows, start = self._rows, self.used
        for vector in fresh[: self.room - start]:
            length = np.linalg.norm(vector)
            for _ in range(2):
                vector -= (rows[: self.used] @ vector) @ rows[: self.used]
            if (left := np.linalg.norm(vector)) > 100 * np.finfo(rows.dtype).eps * length:
                np.divide(vector, left, out=rows[self.used])
                self.used += 1
        return self.used - start

    def estimates(self) -> tuple[Array, Array]:
        """The eigenvalues within the basis, descending, and the mix of each. It takes the new products."""
        new = slice(self._multiplied, self.used)
        self._images[new], self._multiplied = self._hessian.times(self._rows[new]), self.used
        projected = (self._rows[: self.used] @ self._images[: self.used].T).astype(np.float64)
        values, mixes = np.linalg.eigh((projected + projected.T) / 2)
        return values[::-1], mixes.T[::-1]

    def residuals(self, values: Array, mixes: Array) -> Array:
        """Hv − λv for each."""
        dtype = self._rows.dtype
        residuals = mixes.astype(dtype) @ self._images[: self.used]
        for vector, mix in zip(residuals, (values[:, None] * mixes).astype(dtype), strict=True):
            vector -= mix @ self._rows[: self.used]
        return residuals

    def shrink(self, mixes: Array) -> Array:
        """Keep only the span of these, without a second copy of it. Gives the mix of each new vector."""
        kept = np.linalg.qr(mixes.T)[0].T
        for rows in (self._rows, self._images):
            for start in range(0, rows.shape[1], 1 << 14):
                piece = rows[:, start : start + (1 << 14)]
                piece[: len(kept)] = kept.astype(rows.dtype) @ piece[: self.used]
        self.used = self._multiplied = len(kept)
        return kept

    def vectors(self, mixes: Array) -> Array:
        """Each with its largest entry positive."""
        vectors = mixes.astype(self._rows.dtype) @ self._rows[: self.used]
        for vector in vectors:
            vector *= np.sign(vector.max() + vector.min()) or 1
        return vectors
