"""A Hessian's extreme eigenvalues from three vectors, for a network too large for a basis of them."""

from itertools import islice

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.network import Hessian
from lossmap_kernels.solvers.lanczos import Eigenpairs, allowed_residuals
from lossmap_kernels.solvers.spectrum import recurrence, tridiagonal_eigenpairs

_MOST_STEPS, _STEPS_A_VALUE = 200, 10
_LEAST_OVERLAP = 1e-6
"""An eigenvector's squared share of a random vector is under this part of the usual once in a thousand."""


def distinct_eigenvalues(
    hessian: Hessian, count: int, seed: int, lowest: bool, tolerance: float
) -> Eigenpairs:
    """As `extreme_eigenpairs`, but with no vectors, and with a repeated eigenvalue found only once."""
    dtype, most = np.dtype(hessian.dtype), _MOST_STEPS + _STEPS_A_VALUE * (count + lowest)
    start = np.random.RandomState([seed, 2]).standard_normal((1, hessian.size)).astype(dtype)
    start /= np.sqrt(np.einsum("ij,ij", start, start, dtype=np.float64))
    steps, entries = recurrence(hessian, start), []
    del start
    for (entry,) in islice(steps, most):
        entries.append(entry)
        values, residuals, scale = _genuine(np.array(entries), hessian.size, dtype, tolerance)
        found = min(count, len(values))
        wanted = [*range(found), *[-1] * lowest]
        allowed = allowed_residuals(values[wanted], found, dtype, tolerance)
        converged = found == count and bool((residuals[wanted] <= allowed).all())
        if converged or not entry[1]:
            break
    no_vectors = np.empty((0, hessian.size), dtype)
    return Eigenpairs(scale * values[wanted], no_vectors, float(residuals[wanted].max()), converged)


def _genuine(
    entries: Array, size: int, dtype: np.dtype[np.floating], tolerance: float
) -> tuple[Array, Array, float]:
    """The estimates in descending order and their residuals, both over the largest in size; and that.

    Without a basis to stay orthogonal to, rounding makes the recurrence find each eigenvalue again and again.
    A copy on its way has next to no share of the first vector (Cullum and Willoughby, 1985).
    """
    values, vectors = tridiagonal_eigenpairs(entries)
    scale = float(abs(values).max() or 1)
    values, residuals = values / scale, entries[-1, 1] * abs(vectors[-1]) / scale
    kept: list[int] = []
    alike = np.maximum(2 * tolerance * abs(values), 100 * np.finfo(dtype).eps)
    counts = (size * vectors[0] ** 2 > _LEAST_OVERLAP) | (residuals < alike)
    counts[[0, -1]] = True  # No copy lies outside the spectrum.
    for k in np.flatnonzero(counts)[::-1]:
        if not kept or values[kept[-1]] - values[k] > alike[k]:
            kept.append(k)
        elif residuals[k] < residuals[kept[-1]]:
            kept[-1] = k
    return values[kept], residuals[kept], scale
