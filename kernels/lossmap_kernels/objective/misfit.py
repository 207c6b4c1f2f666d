"""Structure in residuals that are in the order of some column: whether there is any, and where."""

from collections.abc import Iterator

import numpy as np

from lossmap_kernels.arrays import Array


def _block_sums(residuals: Array, fewest: int) -> Iterator[Array]:
    """The residuals, then their sums over ever longer runs."""
    sums = np.nan_to_num(residuals / np.abs(residuals).max())
    while len(sums) >= fewest:
        yield sums
        sums = np.add.reduceat(sums, np.arange(0, len(sums), 4))


def attention(residuals: Array) -> Array:
    """Chances for the rows, which are high where a run of them lies to one side."""
    scores = np.full(len(residuals), 1e-100)
    for level, sums in enumerate(_block_sums(residuals, 8)):
        length = 4**level
        scores = np.maximum(scores, np.repeat(sums * sums / length, length)[: len(scores)])
    return scores**2 / np.sum(scores**2)


def structure(residuals: Array, surely: bool = False) -> float:
    """By how many standard deviations neighbours agree more than noise would have them.

    `surely` allows for noise that varies along the rows, at the price of missing a single bump.
    """
    most = 0.0
    for sums in _block_sums(residuals, 8):
        products = sums[1:] * sums[:-1]
        spread = np.linalg.norm(products) if surely else sums @ sums / np.sqrt(len(sums))
        most = max(most, float(products.sum() / (spread or np.inf)))
    return most
