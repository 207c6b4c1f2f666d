"""Structure in residuals, taken in the order of some column: whether there is any, and where."""

from collections.abc import Iterator

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective.protocol import Objective
from lossmap_kernels.objective.rows import Rows

PLAIN_STRUCTURE = 3
"""A `misfit` above this sends a search on."""


def precisions(rows: Rows) -> Array:
    """Each row's weight, with its sigma where there is one."""
    weights = np.ones(len(rows)) if rows.weights is None else rows.take(rows.weights)
    return weights if rows.sigma is None else weights / rows.take(rows.sigma) ** 2


def _block_sums(residuals: Array) -> Iterator[Array]:
    """The residuals, then their sums over ever longer runs."""
    sums = np.nan_to_num(residuals / np.abs(residuals).max())
    while len(sums) >= 8:
        yield sums
        sums = np.add.reduceat(sums, np.arange(0, len(sums), 4))


def attention(residuals: Array) -> Array:
    """Chances for the rows, which are high where a run of them lies to one side."""
    scores = np.full(len(residuals), 1e-100)
    for level, sums in enumerate(_block_sums(residuals)):
        length = 4**level
        scores = np.maximum(scores, np.repeat(sums * sums / length, length)[: len(scores)])
    return scores**2 / np.sum(scores**2)


def _structure(residuals: Array, surely: bool = False) -> float:
    """By how many standard deviations neighbours agree more than noise would have them.

    `surely` allows for noise that varies along the rows, at the price of missing a single bump.
    """
    most = 0.0
    for sums in _block_sums(residuals):
        products = sums[1:] * sums[:-1]
        spread = np.linalg.norm(products) if surely else sums @ sums / np.sqrt(len(sums))
        most = max(most, float(products.sum() / (spread or np.inf)))
    return most


def misfit(objective: Objective, point: Array, surely: bool = False) -> float:
    """The `_structure` of the residuals along the model's first columns."""
    residuals, rows = objective.residuals(point), objective.rows
    if objective.kind.smooth:
        is_exact = objective.scale * (residuals @ residuals) <= 1e14 * objective.rounding
    else:  # Its residuals are only signs.
        is_exact = (objective.unpenalised or objective).losses(point[:, None])[0] <= 1e7 * objective.rounding
    if is_exact and objective.kind.target == "number":
        return 0
    orders = map(rows.order, range(1, 1 + len(rows.inputs[:3])))
    return max((_structure(residuals[order], surely) for order in orders), default=0)
