"""Triangular factors: for the columns A of a least-squares problem, the R with RᵀR = AᵀA."""

from functools import lru_cache

import numpy as np

from lossmap_kernels.arrays import Array

RANK_TOLERANCE = 2e-14
"""A column that comes this close to the span of those before it, relative to its length, lies in it."""


@lru_cache(maxsize=64)
def _upper(rows: int, columns: int) -> Array:
    return np.triu(np.ones((rows, columns), bool))


def upper_factor(matrices: Array) -> Array:
    """Not by the mode "r", which takes as long again to make this mask."""
    factors = np.linalg.qr(matrices, mode="raw")[0].mT[..., : matrices.shape[-1], :]
    return np.where(_upper(*factors.shape[-2:]), factors, 0)


def is_deficient(triangle: Array) -> bool:
    """Whether a column of one square triangle is zero, or repeats earlier ones."""
    return bool((np.abs(triangle.diagonal()) <= RANK_TOLERANCE * np.hypot.reduce(triangle, axis=0)).any())


def eliminate(triangles: Array, count: int) -> tuple[Array, Array, Array]:
    """Fit each later column by the first `count`: the coefficients, what is left, and the redundant columns.

    A column that is zero or repeats earlier ones gets the coefficient 0.
    """
    triangles = triangles.copy()
    broken = ~np.isfinite(triangles).all(axis=(1, 2))
    triangles[broken] = np.eye(triangles.shape[1])
    lengths = np.hypot.reduce(triangles[:, :, :count], axis=1)
    redundant = np.zeros((len(triangles), count), bool)
    for k in range(count):
        redundant[:, k] = lost = np.abs(triangles[:, k, k]) <= RANK_TOLERANCE * lengths[:, k]
        if lost.any():  # Row k points nowhere in particular, so it goes back among the rows below.
            triangles[lost, k + 1 :, k + 1 :] = upper_factor(triangles[lost, k:, k + 1 :])
            triangles[lost, k] = np.eye(triangles.shape[1])[k]
    coefficients = triangles[:, :count, count:]
    for k in range(count)[::-1]:
        coefficients[:, k] /= triangles[:, k, k, None]
        coefficients[:, :k] -= triangles[:, :k, k, None] * coefficients[:, None, k]
    triangles[broken] = np.nan
    return coefficients, triangles[:, count:, count:], redundant
