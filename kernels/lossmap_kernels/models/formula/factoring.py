"""The triangle R of some expressions over the rows, at many points at once.

Raw sums of products square the condition number: with timestamps as x they leave no right digit. R is
found here as accurately as Householder's QR would find it.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node, parameter
from lossmap_kernels.threads import check_cancelled
from lossmap_kernels.tiles import spans_of
from lossmap_kernels.triangles import upper_factor

_BLOCK = 1 << 17


def blocks(rows: int, points: int, columns: int) -> tuple[list[slice], list[slice]]:
    """Spans of rows and of points, such that all the columns over one of each fit in the cache."""
    down = min(rows, max(4096, 4 * columns, _BLOCK // 4 // columns))
    across = max(1, _BLOCK // (down * columns))
    return spans_of(0, rows, down), spans_of(0, points, across)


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
    triangles, todo = np.full((points.shape[1], size, size), np.nan), np.arange(points.shape[1])
    mixing = _orthogonalise(sample, points, np.broadcast_to(np.eye(size), triangles.shape)).mixing
    for _ in range(2):
        found = _orthogonalise(whole, points[:, todo], mixing)
        factors = np.sqrt(found.pivots).T[:, :, None] * found.mixing
        settled = _is_accurate(factors, found)
        triangles[todo[settled]] = factors[settled]
        left = ~settled & ~np.isnan(found.squares[0])  # A NaN in the first column is the model's own.
        todo, mixing = todo[left], found.mixing[left]
        if not len(todo):
            break
    return triangles, todo


class _Pass(NamedTuple):
    mixing: Array
    """The unit triangles that make the columns from orthogonal ones."""
    pivots: Array
    """The squared lengths of those."""
    squares: Array
    """The squared lengths of the columns as they were summed, and of the terms taken out of them."""
    subtracted: Array
    spent: Array
    """The columns that repeat earlier ones. Only rounding is left of them, which counts as nothing."""


def _orthogonalise(sums: Callable[[Array], Array], points: Array, mixing: Array) -> _Pass:
    size = mixing.shape[1]
    gram = np.zeros((size, size, len(mixing)))
    upper = np.tri(size, dtype=bool).T
    gram[upper] = sums(np.concatenate([points, mixing[:, ~upper.T].T]))
    squares = gram[range(size), range(size)]
    subtracted = np.einsum("mjk,jm->km", mixing * mixing, squares)
    spent = (squares < (4 * EPSILON) ** 2 * subtracted) & (subtracted > 1e-240)
    spent &= np.count_nonzero(mixing, axis=2).T == 1
    pivots, unit = _ldl(gram * ~(spent[:, None] | spent[None]))
    return _Pass(unit @ mixing, pivots, squares, subtracted, spent)


def _is_accurate(factors: Array, found: _Pass) -> Array:
    orthogonal = np.prod(np.where(found.spent, 1, found.pivots / found.squares), axis=0) > 1e-3
    in_range = ((found.spent | (found.pivots > 1e-280)) & (found.squares < 1e300)).all(axis=0)
    # The terms subtracted from a column must not dwarf it, or their rounding would.
    undwarfed = (30 * (factors * factors).sum(axis=1) > found.subtracted.T).all(axis=1)
    return orthogonal & in_range & undwarfed


def _ldl(gram: Array) -> tuple[Array, Array]:
    """Pivots D and unit triangles U with UᵀDU = gram, whose upper triangle is used up."""
    size = len(gram)
    unit, least = np.zeros(gram.shape), 1e-14 * gram[range(size), range(size)]
    for k in range(size):
        ratios = gram[k, k + 1 :] / gram[k, k]
        unit[k, k], unit[k, k + 1 :] = 1, np.where(np.isfinite(ratios) & (gram[k, k] > least[k]), ratios, 0)
        gram[k + 1 :, k + 1 :] -= unit[k, k + 1 :, None] * gram[k, None, k + 1 :]
    return gram[range(size), range(size)], unit.transpose(2, 0, 1)
