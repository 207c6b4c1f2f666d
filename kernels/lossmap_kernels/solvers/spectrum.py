"""The trace of a Hessian and the density of its eigenvalues, from its products with random vectors."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.network import Hessian

_BLOCK_BYTES = 32 << 20
_MOST_IN_BLOCK = 16
"""The vectors of a block share their passes forward."""


def _blocks(hessian: Hessian, count: int) -> Iterator[range]:
    step = max(1, min(_MOST_IN_BLOCK, _BLOCK_BYTES // hessian.vector_bytes))
    return (range(count)[start : start + step] for start in range(0, count, step))


def _signs(hessian: Hessian, count: int, generator: np.random.RandomState) -> Array:
    """Of all the vectors whose outer product is the identity on average, ±1 gives the least variance."""
    bits = np.array([generator.randint(2, size=hessian.size, dtype=np.int8) for _ in range(count)])
    return (2 * bits - 1).astype(hessian.dtype)


def _dots(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->i", first, second, dtype=np.float64)


def trace(hessian: Hessian, known: tuple[Array, Array], probes: int, seed: int) -> tuple[float, float]:
    """With its standard error. It is exact if there are no more weights than `probes`.

    Hutchinson's estimate, of what the `known` eigenvalues and vectors leave: they make most of its variance.
    """
    size, (values, vectors), generator = hessian.size, known, np.random.RandomState([seed, 4])
    is_exact, terms = size <= probes, list[float]()
    for block in _blocks(hessian, min(size, probes)):
        if is_exact:
            probed = np.eye(len(block), size, block.start, hessian.dtype)
        else:
            probed = _signs(hessian, len(block), generator)
            probed -= (probed @ vectors.T) @ vectors
        terms += _dots(probed, hessian.times(probed)).tolist()
    if is_exact:
        return sum(terms), 0.0
    return float(values.sum() + np.mean(terms)), float(np.std(terms, ddof=1) / np.sqrt(probes))


def density(hessian: Hessian, probes: int, steps: int, seed: int) -> tuple[Array, Array]:
    """Ascending places, and the share of the eigenvalues that each stands for: stochastic Lanczos quadrature.

    The rule has the right moments though the vectors lose their orthogonality, so only three are held.
    """
    generator, steps = np.random.RandomState([seed, 5]), min(steps, hessian.size)
    places, shares = [], []
    for block in _blocks(hessian, probes):
        start = _signs(hessian, len(block), generator) / hessian.size**0.5
        for entries in np.stack(list(islice(recurrence(hessian, start), steps)), axis=1):
            values, vectors = tridiagonal_eigenpairs(entries)
            places.append(values)
            shares.append(vectors[0] ** 2 / probes)
    place, share = np.concatenate(places), np.concatenate(shares)
    order = place.argsort()
    order = order[share[order] > 0]
    return place[order], share[order]


def recurrence(hessian: Hessian, now: Array) -> Iterator[Array]:
    """Lanczos's, from each unit vector. A step gives each one's entries on and beside the diagonal."""
    before, side = np.zeros_like(now), np.zeros(len(now))
    while True:
        following = hessian.times(now)
        length = np.sqrt(_dots(following, following))
        before *= side.astype(now.dtype)[:, None]
        following -= before
        diagonal = _dots(following, now)
        following -= np.multiply(diagonal.astype(now.dtype)[:, None], now, out=before)
        side = np.sqrt(_dots(following, following))
        side[side <= 100 * np.finfo(now.dtype).eps * length] = 0  # It has found every eigenvalue there is.
        following /= np.where(side > 0, side, np.inf).astype(now.dtype)[:, None]
        before, now = now, following
        yield np.column_stack([diagonal, side])


def tridiagonal_eigenpairs(entries: Array) -> tuple[Array, Array]:
    """Of the matrix that the steps of one `recurrence` have made."""
    return np.linalg.eigh(np.diag(entries[:, 0]) + np.diag(entries[:-1, 1], -1))
