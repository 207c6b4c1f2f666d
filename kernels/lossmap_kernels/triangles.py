"""Triangular factors: for K expressions as the columns A of the data, the R with RᵀR = AᵀA.

Raw sums of products square the condition number: with timestamps as x they leave no right digit. R is
found here as accurately as Householder's QR would find it, at many parameter points at once.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node, parameter
from lossmap_kernels.threads import check_cancelled

RANK_TOLERANCE = 2e-14
"""A column that comes this close to the span of those before it, relative to its length, lies in it."""

_BLOCK = 1 << 17


def blocks(rows: int, points: int, columns: int) -> tuple[list[slice], list[slice]]:
    """Spans of rows and of points, such that all the columns over one of each fit in the cache."""
    down = min(rows, max(4096, 4 * columns))
    across = max(1, _BLOCK // (down * columns))
    return (
        [slice(row, min(row + down, rows)) for row in range(0, rows, down)],
        [slice(point, point + across) for point in range(0, points, across)],
    )


def tabulate(
    nodes: Sequence[Node], columns: Sequence[Array], parameters: Sequence[Array], rows: slice
) -> Array:
    """The nodes' values as (points, nodes, rows), where each parameter is a scalar or a column vector."""
    check_cancelled()
    values = evaluate(nodes, [column[rows] for column in columns], parameters)
    table = np.empty((len(parameters[0]), len(nodes), rows.stop - rows.start))
    for place, value in enumerate(values):
        table[:, place] = value
    return table


def upper_factor(matrices: Array) -> Array:
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def householder(nodes: Sequence[Node], columns: Sequence[Array], values: Array, points: Array) -> Array:
    """R at each point by LAPACK, a block of rows at a time. `values` has the fixed parameters."""
    size = len(nodes)
    triangles = np.zeros((points.shape[1], size, size))
    row_spans, point_spans = blocks(len(columns[0]), len(triangles), size)
    for span in point_spans:
        parameters = [*points[:, span, None], *values[len(points) :]]
        for rows in row_spans:
            table = tabulate(nodes, columns, parameters, rows)
            if rows.start:
                table = np.concatenate([triangles[span].mT, table], axis=2)
            factor = upper_factor(table.mT)
            triangles[span, : factor.shape[1]] = factor
    return triangles


@lru_cache(maxsize=256)
def gram_sums(nodes: tuple[Node, ...], first: int) -> tuple[Node, ...]:
    """The products qⱼqₖ, j ≤ k, where qₖ = aₖ − Σ uⱼₖqⱼ and the u are parameters numbered from `first`."""
    place = {pair: first + n for n, pair in enumerate(combinations(range(len(nodes)), 2))}
    qs: list[Node] = []
    for k, q in enumerate(nodes):
        for j, earlier in enumerate(qs):
            q -= parameter(place[j, k]) * earlier
        qs.append(q)
    return tuple(qs[j] * qs[k] for j, k in zip(*np.triu_indices(len(qs)), strict=True))


def by_gram(
    size: int, points: Array, sample: Callable[[Array], Array], whole: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """R at each point from the row-sum primitive, and which points it could not settle.

    `sample` and `whole` give the `gram_sums` over some and over all the rows. Products lose nothing
    once their columns are nearly orthogonal, so each pass orthogonalises the columns for the next
    (as in CholeskyQR2), and the first pass needs only the sample.
    """
    count, diagonal = points.shape[1], np.arange(size)
    triangles, todo = np.full((count, size, size), np.nan), np.arange(count)
    mixing = np.broadcast_to(np.eye(size), triangles.shape)
    above, upper = np.triu_indices(size, 1), np.triu_indices(size)
    for sums in (sample, whole, whole):
        gram = np.zeros((size, size, len(todo)))
        gram[upper] = sums(np.concatenate([points[:, todo], mixing[:, *above].T]))
        squares, before = gram[diagonal, diagonal], mixing
        subtracted = np.einsum("mjk,jm->km", before * before, squares)
        # Of a column that repeats earlier ones only rounding is left, which counts as nothing.
        spent = (squares < (4 * EPSILON) ** 2 * subtracted) & (subtracted > 1e-240)
        spent &= np.count_nonzero(before, axis=2).T == 1
        pivots, unit = _ldl(gram * ~(spent[:, None] | spent[None]))
        mixing = unit @ before
        if sums is whole:
            found = np.sqrt(pivots).T[:, :, None] * mixing
            orthogonal = np.prod(np.where(spent, 1, pivots / squares), axis=0) > 1e-3
            in_range = ((spent | (pivots > 1e-280)) & (squares < 1e300)).all(axis=0)
            # The terms subtracted from a column must not dwarf it, or their rounding would.
            settled = orthogonal & in_range & (30 * (found * found).sum(axis=1) > subtracted.T).all(axis=1)
            triangles[todo[settled]] = found[settled]
            left = ~settled & ~np.isnan(squares[0])  # A NaN in the first column is the model's own.
            todo, mixing = todo[left], mixing[left]
            if not len(todo):
                break
    return triangles, todo


def _ldl(gram: Array) -> tuple[Array, Array]:
    """Pivots D and unit triangles U with UᵀDU = gram, whose upper triangle is used up."""
    size = len(gram)
    unit, least = np.zeros(gram.shape), 1e-14 * gram[range(size), range(size)]
    for k in range(size):
        ratios = gram[k, k + 1 :] / gram[k, k]
        unit[k, k], unit[k, k + 1 :] = 1, np.where(np.isfinite(ratios) & (gram[k, k] > least[k]), ratios, 0)
        gram[k + 1 :, k + 1 :] -= unit[k, k + 1 :, None] * gram[k, None, k + 1 :]
    return gram[range(size), range(size)], unit.transpose(2, 0, 1)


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
