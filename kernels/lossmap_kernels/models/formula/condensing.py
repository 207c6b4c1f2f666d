"""Condensing a formula's rows, where it reads one continuous column and any others have few values.

A row's term of a likelihood is linear in y, but for a part that no parameter moves. So the Gauss rules of
`quadrature` give its sum up to a constant, as closely as polynomials in x follow it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod, sqrt
from typing import TYPE_CHECKING

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.models.formula.panels import NODES, Column, Panels, cut_panels
from lossmap_kernels.models.formula.quadrature import Weighted, gauss_rows
from lossmap_kernels.models.formula.terms import derivative_terms
from lossmap_kernels.objective import Objective, Rows
from lossmap_kernels.objective.certificate import Ellipses, Enclosure
from lossmap_kernels.objective.condensed import Condensed
from lossmap_kernels.objective.protocol import Condensation, Region
from lossmap_kernels.objective.rows import scattered
from lossmap_kernels.symbolic.anatomy import BREAKS, leaves, moves_any
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.graph import ONE, column
from lossmap_kernels.symbolic.losses import row_loss

if TYPE_CHECKING:
    from lossmap_kernels.models.formula.objective import FormulaObjective

_ELLIPSES = Ellipses([2, 4.5, 6, 8, 11, 16, 30], rectangles=3)
_SAMPLE = 1024
_BINS = 80
_MOST_STRATA = 32
"""Combinations of the few-valued columns' values. Each has rules of its own."""

_MARGIN = 1e-4
"""The share of the tolerance to aim for, which leaves room for losses far below the one that is known."""
_GRADIENT_TOLERANCE = 1e-7
"""As a share of √(loss × curvature). A fit that it misleads is higher by the square of that."""
_USUAL_ROUNDING = 6


@dataclass(frozen=True)
class _Plan(Condensation):
    panels: Panels


class Condenser:
    """What it learns of the rows serves every region, on any back end."""

    def __init__(self, objective: FormulaObjective, variable: int, samples: dict[int, Array]) -> None:
        rows, self.columns, self.variable = objective.rows, objective.columns, variable
        self.kind, self.fixed, self.model = objective.kind, objective.fixed, objective.loss.model
        self.few_valued = {k: values for k, values in samples.items() if k != variable}
        self.plain = row_loss(self.kind.name, None, self.model, column(0), ONE, ONE)
        self.weights = None if rows.weights is None else self.columns[-1]
        if rows.sigma is not None:
            by_sigma = self.columns[1 + len(rows.inputs)] ** -2.0
            self.weights = by_sigma if self.weights is None else by_sigma * self.weights
        self.total = objective.scale * (len(rows) if self.weights is None else float(self.weights.sum()))
        self.ends = {k: objective.extremes[k] for k in (0, *samples)}
        seen, sample = min(len(rows), _SAMPLE), samples[variable]
        self.column = Column(
            *self.ends[variable], sample, _distinct(len(sample), seen, len(rows)) / len(sample)
        )
        self.spread = float(self.columns[0][scattered(len(rows), _SAMPLE)].std())

    @classmethod
    def of(cls, objective: FormulaObjective) -> Condenser | None:
        read, picks = leaves([objective.loss.model], "column"), scattered(len(objective.rows), _SAMPLE)
        if objective.kind.likelihood is None or not 0 < len(read) <= _MOST_STRATA.bit_length():
            return None
        samples = {k: np.unique(objective.columns[k][picks]) for k in read}
        *others, variable = sorted(read, key=lambda k: len(samples[k]))
        has_few_strata = prod(len(samples[k]) for k in others) <= _MOST_STRATA
        return cls(objective, variable, samples) if has_few_strata else None

    @property
    def is_squared(self) -> bool:
        return self.kind.likelihood == "normal"

    @property
    def strata(self) -> int:
        return prod(map(len, self.few_valued.values()))

    @property
    def is_promising(self) -> bool:
        """A guess for estimates: no step or kink moves along x, and floats tell its values well apart."""
        low, high, sample, rows_each = self.column
        is_smooth = not moves_any(self.model, BREAKS) and max(-low, high) < 300 * (high - low)
        return is_smooth or self.strata * len(sample) * rows_each < len(self.columns[0]) / 4

    def plan(self, region: Region) -> Condensation:
        panels = cut_panels(self.column, partial(self._judge, region))
        rows, count = min(len(self.columns[0]), self.strata * panels.rows), len(panels.is_smooth)
        seconds = 6e-4 + 1e-4 * self.strata * count + len(self.columns[0]) * (5e-8 + 3e-10 * count)
        floor = self._floor(region, panels, _USUAL_ROUNDING, region.loss)
        return _Plan(
            region, rows, floor, seconds + 1e-7 * len(self.columns[0]) * (rows > NODES * 4 * count), panels
        )

    def _judge(self, region: Region, low: Array, high: Array) -> tuple[Array, Array]:
        """The bounds are the size of the value, its error, and the error of each entry of the gradient."""
        columns = {k: Enclosure(*self.ends[k]) for k in self.few_valued}
        columns[0] = Enclosure.at(np.reshape(self.ends[0], (2, 1, 1, 1)))
        columns[self.variable] = around = _ELLIPSES.around(low, high)
        parameters = [*map(Enclosure, *region.box), *map(Enclosure.at, self.fixed)]
        gradient = derivative_terms(self.plain, region.free, 1)[1:]
        found = enclose([self.model if self.is_squared else self.plain.term, *gradient], columns, parameters)

        def most(values: Array) -> Array:
            return np.broadcast_to(values, (2, *around.low.shape)).max(axis=0)

        heights = [most(each.certain_height) for each in found]
        errors = np.array([_ELLIPSES.errors(each, NODES) for each in heights])
        # A node can be no more exact than a float, which tells where x is a timestamp.
        misplaced = np.spacing(np.maximum(-low, high)) / np.maximum(high / 2 - low / 2, 1e-300)
        moved = np.array([_ELLIPSES.slopes(each) for each in heights]) * misplaced
        size = most(found[0].farthest)[0].max(axis=0)
        return (errors / self._aims(region)[:, None]).max(axis=0), np.vstack([size, errors + moved])

    def _aims(self, region: Region) -> Array:
        """The errors to allow in one row's value and gradient."""
        loss = max(abs(region.loss), 1e-6 * self.total * self.spread**2 * self.is_squared, 1e-300)
        mean, share = loss / self.total, _MARGIN * region.tolerance
        value = max(share * sqrt(mean), 4 * EPSILON * self.spread) if self.is_squared else 10 * share * mean
        gradient = 1e-2 * _GRADIENT_TOLERANCE * np.sqrt(loss * region.curvatures) / self.total
        return np.append(value, gradient + 1e-300)

    def _floor(self, region: Region, panels: Panels, rounding: float, anchor: float) -> float:
        """The least loss that is within tolerance, where the constant is found at a loss of `anchor`."""
        (size, error), tolerance = panels.bounds[:2], region.tolerance
        if not self.is_squared:
            # The real rows' error and twice that for the few, at the point and again at the anchor.
            return 2 * self.total * (3 * error + 16 * EPSILON * size) / tolerance
        # The roots of the real and the few rows' losses both lie within E of that of the polynomials.
        error += EPSILON * (4 * rounding * self.spread + max(map(abs, self.ends[0])))
        error *= sqrt(self.total)
        at_anchor = 4 * error * (sqrt(anchor) + error) + 16 * EPSILON * anchor
        return max((8 * error / tolerance) ** 2, 2 * at_anchor / tolerance)

    def _by_strata(self) -> Iterator[tuple[dict[int, Array | float], Weighted, bool]]:
        """Each one's values of the few-valued columns, its rows, and whether they may be condensed."""
        rows = Weighted(self.columns[self.variable], self.columns[0], self.weights)
        if not self.few_valued:
            yield {}, rows, True
            return
        is_left = np.ones(len(rows.x), bool)
        for values in product(*self.few_valued.values()):
            held = dict(zip(self.few_valued, values, strict=True))
            is_in = np.logical_and.reduce([self.columns[k] == value for k, value in held.items()])
            is_left &= ~is_in
            if is_in.any():
                yield held, rows.of(is_in), True
        yield {k: self.columns[k][is_left] for k in self.few_valued}, rows.of(is_left), False

    def few_rows(
        self, real: FormulaObjective, edges: Array, is_smooth: Array, nodes: int
    ) -> tuple[FormulaObjective, float]:
        """The loss over the condensed rows, and the most that `gauss_rows` says of their rounding."""
        parts, rounding, inputs = [], 1.0, len(real.rows.inputs)
        for held, rows, is_whole in self._by_strata():
            x, y, weights = rows
            if is_whole:
                with one_blas_thread():
                    (x, y, weights), own = gauss_rows(rows, edges, is_smooth, nodes)
                rounding = max(rounding, own)
            part = np.zeros((inputs + 2, len(x)))
            for k, values in {0: y, self.variable: x, **held, -1: 1 if weights is None else weights}.items():
                part[k] = values
            parts.append(part)
        targets, *columns, weights = np.hstack(parts)
        loss = row_loss(self.kind.name, None, self.model, column(0), ONE, column(1 + inputs))
        loss = replace(loss, hit=None)
        return replace(
            real, rows=Rows(tuple(columns), targets, weights), loss=loss, origins=real.origins_of_rows
        ), rounding

    def binned(self, real: FormulaObjective) -> Objective:
        """With no certificate. Bins are narrow both in their span and in their share of the rows."""
        low, high, sample, _ = self.column
        edges = np.union1d(np.linspace(low, high, _BINS + 1), sample[:: -(-len(sample) // _BINS)])
        edges = edges if low < high else np.array([low, high])
        return self.few_rows(real, edges, np.ones(len(edges) - 1, bool), 1)[0]

    def condensed(self, real: FormulaObjective, plan: Condensation) -> Objective:
        assert isinstance(plan, _Plan)
        region, panels = plan.region, plan.panels
        few, rounding = self.few_rows(real, panels.edges, panels.is_smooth, NODES)
        anchor = _lowest_point(few.on_host(), region) if self.is_squared else region.near[:, None]
        loss = float(real.by_rows().losses(anchor)[0])
        offset = loss - float(few.on_host().losses(anchor)[0])
        floor = self._floor(region, panels, rounding, loss) if np.isfinite(offset) else np.inf
        curvatures = np.full(real.moving, np.inf)
        errors = 3 * self.total * panels.bounds[2:]
        curvatures[list(region.free)] = (errors / _GRADIENT_TOLERANCE) ** 2 / max(abs(loss), floor, 1e-300)
        fields = real.rows, real.kind, real.reference, real.backend, real.scale
        return Condensed(
            *fields,
            limits=real.limits,
            real=real,
            few=few,
            offset=offset,
            box=region.box,
            floor=floor,
            curvatures=curvatures,
        )


def _distinct(found: int, seen: int, rows: int) -> float:
    """About how many distinct values the rows have, if so many were found among some of them."""
    if found < 0.6 * seen or seen == rows:
        return found * (1 + (found / seen) * (seen < rows))
    return min(rows, seen * found / (2 * (seen - found) + 1e-9) + found)


def _lowest_point(few: Objective, region: Region) -> Array:
    """The constant is as uncertain as the loss where it is found, so that should be about the least."""
    best, (low, high) = region.near[:, None], (end[:, None] for end in region.box)
    steps = (high - low) * (scattered(1 << 30, 48 * len(best)).reshape(48, -1).T / (1 << 30) - 0.5)
    for shrink in (0.3, 0.06):
        points = np.hstack([best, np.clip(best + shrink * steps, low, high)])
        best = points[:, [np.nan_to_num(few.losses(points), nan=np.inf).argmin()]]
    return best
