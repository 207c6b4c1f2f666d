"""Gauss rules of the data's own distribution: on each panel of x, a few weighted rows in place of many.

The rule (t, w) sums every polynomial of degree below 2n as the rows do. With ỹ the projection of y on those
of degree below n, Σ wᵢyᵢp(xᵢ) = Σ wₖỹₖp(tₖ) for each of them too.
"""

from math import hypot
from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.objective.certificate import polynomials
from lossmap_kernels.threads import cores, spread
from lossmap_kernels.tiles import spans_of

_CHUNK = 1 << 14
_SORTED_AT_ONCE = 1 << 18
_MOST_CUTS = 4
_WORST_CONDITION = 1e4
"""Of a panel's Gram matrix. Above it a polynomial can be large between the rows, and digits would be lost."""


class Weighted(NamedTuple):
    """Rows in one column."""

    x: Array
    y: Array
    weights: Array | None

    def of(self, chosen: Array | slice) -> "Weighted":
        return Weighted(
            self.x[chosen], self.y[chosen], None if self.weights is None else self.weights[chosen]
        )


def gauss_rows(
    rows: Weighted, edges: Array, is_smooth: Array, nodes: int, cuts: int = 0
) -> tuple[Array, float]:
    """The few rows, as lines of x, y and weight, and the weighted norm of the rounding in their y.

    Panels that are not smooth keep their rows, but for repeats. One whose rows are too few or too clumped
    for a rule is cut around them, and a polynomial on it is still one on each part.
    """
    centres = _centres(rows, edges)
    moments, panels = _moments(rows, edges, centres, nodes)
    found, conditions = _rules(moments, nodes)
    has_rule = is_smooth & (conditions < _WORST_CONDITION)
    places, targets, weights = found[:, has_rule]
    places = _placed(places, edges[:-1][has_rule, None], edges[1:][has_rule, None])
    parts = [np.array([places, targets + centres[has_rule, None], weights]).reshape(3, -1)]
    rounding = 2 * EPSILON * float(np.sqrt(conditions[has_rule] @ np.vecdot(weights * targets, targets)))
    is_left = ~has_rule & (moments[:, 0, 0] > 0)
    if is_left.any():
        left = _merged(rows.of(is_left[panels]))
        left_in = _panels_of(left.x, edges)
        has_many = np.bincount(left_in, minlength=len(is_smooth)) > 6 * nodes
        is_cut = is_smooth & has_many & (cuts < _MOST_CUTS)
        parts.append(np.array(left)[:, ~is_cut[left_in]])
        for panel in np.flatnonzero(is_cut):
            within = left.of(left_in == panel)
            closer = _edges_around(within.x)
            part, own = gauss_rows(within, closer, np.diff(closer) > 0, nodes, cuts + 1)
            parts, rounding = [*parts, part], hypot(rounding, own)
    return np.hstack(parts), rounding


def _centres(rows: Weighted, edges: Array) -> Array:
    """About each panel's mean y. Measuring from it leaves less to round."""
    x, y, _ = rows.of(slice(None, None, 1 + len(rows.x) // 509))
    panels, count = _panels_of(x, edges), len(edges) - 1
    return (np.bincount(panels, y, count) + 1e-3 * y.mean()) / (np.bincount(panels, minlength=count) + 1e-3)


def _edges_around(x: Array) -> Array:
    """Of rows in order, cut at their median and at the middle of their span, where a gap would be."""
    cuts = np.unique([len(x) // 2, np.searchsorted(x, x[0] / 2 + x[-1] / 2).clip(1, len(x) - 1)])
    return np.r_[x[0], np.column_stack([x[cuts - 1], x[cuts]]).ravel(), x[-1]]


def _placed(places: Array, low: Array, high: Array) -> Array:
    return np.clip((low / 2 + high / 2) + places * (high / 2 - low / 2), low, high)


def _panels_of(x: Array, edges: Array) -> Array:
    """A row on an edge goes to the panel of even number, so that a gap between two stays empty."""
    inner = np.where(np.arange(len(edges)) % 2, edges, np.nextafter(edges, -np.inf))[1:-1]
    kind = np.min_scalar_type(len(edges))
    if len(inner) > 64:
        return np.searchsorted(np.maximum.accumulate(inner), x).astype(kind)
    return (x > inner[:, None]).sum(axis=0, dtype=kind)  # Ten times as fast as searching among a few.


def _moments(rows: Weighted, edges: Array, centres: Array, nodes: int) -> tuple[Array, Array]:
    """For each panel the sums of w·Tⱼ, w·Tₙ·Tⱼ and w·y·Tⱼ, for j up to n. And each row's panel."""
    middles, halves = edges[:-1] / 2 + edges[1:] / 2, edges[1:] / 2 - edges[:-1] / 2
    halves[halves == 0] = 1
    spans = spans_of(0, len(rows.x), _CHUNK)
    sums, panels = np.zeros((len(spans), len(middles), 3, nodes + 1)), [np.empty(0)] * len(spans)

    def add_up(number: int) -> None:
        chunk = rows.of(spans[number])
        panels[number] = _panels_of(chunk.x, edges)
        chunk = chunk.of(np.argsort(panels[number], kind="stable"))
        counts = np.bincount(panels[number], minlength=len(middles))
        table = polynomials((chunk.x - middles.repeat(counts)) / halves.repeat(counts), nodes + 1)
        factors = np.array([table[0], table[-1], chunk.y - centres.repeat(counts)])
        if chunk.weights is not None:
            factors *= chunk.weights
        ends = counts.cumsum().tolist()
        for panel in counts.nonzero()[0].tolist():
            span = slice(ends[panel - 1] if panel else 0, ends[panel])
            np.vecdot(factors[:, None, span], table[:, span], out=sums[number, panel])

    spread(add_up, range(len(spans)), threads=min(cores(), len(spans)))
    return sums.sum(axis=0), np.concatenate(panels)


@np.errstate(all="ignore")  # Panels that are empty or too clumped give nonsense, and are not used.
def _rules(moments: Array, nodes: int) -> tuple[Array, Array]:
    """Golub and Welsch's: the nodes are the eigenvalues of multiplying by x, in an orthonormal basis."""
    totals = moments[:, :1, :1]
    plain, by_top, by_target = np.moveaxis(moments / np.where(totals > 0, totals, 1), 1, 0)
    series = np.hstack([plain, 2 * by_top[:, 1:] - plain[:, -2::-1]])
    j, k = np.arange(nodes)[:, None], np.arange(nodes + 1)
    products = (series[:, j + k] + series[:, abs(j - k)]) / 2
    times_x = (products[:, :, 1:] + products[:, :, abs(k[:-1] - 1)]) / 2
    sizes, directions = np.linalg.eigh(np.nan_to_num(products[:, :, :-1]))
    sizes = np.maximum(sizes, EPSILON)
    basis = directions / np.sqrt(sizes[:, None])
    places, turned = np.linalg.eigh(np.nan_to_num(basis.mT @ times_x @ basis))
    roots, targets = np.moveaxis(np.stack([plain, by_target], axis=1)[:, :, :-1] @ (basis @ turned), 1, 0)
    conditions = np.where(np.isfinite(moments).all(axis=(1, 2)), sizes[:, -1].clip(1) / sizes[:, 0], np.inf)
    return np.array([places, targets / roots, totals[:, 0] * roots**2]), conditions


def _merged(rows: Weighted) -> Weighted:
    """In order, with one row for each value of x. That is exact whatever the model."""
    if len(rows.x) > _SORTED_AT_ONCE:
        parts = [_merged(rows.of(span)) for span in spans_of(0, len(rows.x), _SORTED_AT_ONCE)]
        rows = Weighted(*np.hstack([np.array(part) for part in parts]))
    x, y, weights = rows.of(np.argsort(rows.x))
    weights = np.ones(len(x)) if weights is None else weights
    firsts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
    totals = np.add.reduceat(weights, firsts)
    above_first = y - y[firsts].repeat(np.diff(firsts, append=len(x)))
    return Weighted(x[firsts], y[firsts] + np.add.reduceat(weights * above_first, firsts) / totals, totals)
