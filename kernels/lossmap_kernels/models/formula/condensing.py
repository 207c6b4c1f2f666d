"""The certificate of a formula's condensed rows: which panels it needs, and how low a loss it vouches for.

A row's term of a likelihood is linear in y, but for a part that no parameter moves. So the Gauss rules of
`quadrature` give its sum up to a constant, as closely as polynomials in x follow it. For squares it is the
model that they must follow: the roots of the real and the few rows' losses then lie within E of that of the
polynomials, where E is the model's error, and so the losses lie within 4E√L of each other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import sqrt

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array, or_worst
from lossmap_kernels.models.formula.panels import NODES, Panels, cut_panels
from lossmap_kernels.models.formula.strata import Strata
from lossmap_kernels.models.formula.terms import derivative_terms
from lossmap_kernels.objective import Objective, Rows
from lossmap_kernels.objective.certificate import Ellipses, Enclosure
from lossmap_kernels.objective.condensation import Condensation, Demand
from lossmap_kernels.objective.condensed import Condensed
from lossmap_kernels.solvers.refit import refit
from lossmap_kernels.symbolic.anatomy import BREAKS, moves_any
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.losses import RowLoss

_ELLIPSES = Ellipses([2, 4.5, 6, 8, 11, 16, 30], rectangles=3)
_STEPS = np.random.default_rng(0).uniform(-0.5, 0.5, (8, 48))

_MARGIN = 1e-4
"""The share of the tolerance to aim for, which leaves room for losses far below the one that is known."""
_GRADIENT_TOLERANCE = 1e-7
"""As a share of √(loss × curvature). A fit that it misleads is higher by the square of that."""
_FORCED = 20 * EPSILON
"""An error of the model, as a share of the target, that the accuracy rule leaves to any method's rounding."""


@dataclass(frozen=True)
class _Plan(Condensation):
    panels: Panels
    """Its bounds are the size of the value, its error, and the error of each entry of the gradient."""


@dataclass(frozen=True)
class Condenser:
    strata: Strata
    loss: RowLoss
    """Without sigma and weights."""
    fixed: Array
    total: float
    """Of the weights, times the loss's scale."""

    @property
    def is_squared(self) -> bool:
        return self.loss.residual is not None

    @property
    def is_promising(self) -> bool:
        """A guess for estimates: no step or kink moves along x, and floats tell its values well apart."""
        low, high, sample, rows_each = self.strata.column
        is_smooth = not moves_any(self.loss.model, BREAKS) and max(-low, high) < 300 * (high - low)
        return is_smooth or len(self.strata) * len(sample) * rows_each < len(self.strata.rows.x) / 4

    def plan(self, demand: Demand) -> Condensation:
        panels, real = cut_panels(self.strata.column, partial(self._judge, demand)), len(self.strata.rows.x)
        rows, count = min(real, len(self.strata) * panels.rows), len(panels.is_smooth)
        needs_sorting = panels.rows > 4 * NODES * count or self.strata.column.rows_each < 3 < real / 4096
        by_row = 7e-8 + 3e-10 * count + 1e-7 * needs_sorting
        seconds = 2e-3 + 2e-4 * len(self.strata) * count + real * by_row
        floor = self._floor(demand, panels, 10 * EPSILON * self.strata.spread, demand.loss)
        return _Plan(demand, rows, floor, seconds, panels)

    def _judge(self, demand: Demand, low: Array, high: Array) -> tuple[Array, Array]:
        strata, around = self.strata, _ELLIPSES.around(low, high)
        columns = {k: Enclosure(*strata.extremes[k]) for k in strata.few_valued}
        columns |= {0: Enclosure.at(np.reshape(strata.extremes[0], (2, 1, 1, 1))), strata.variable: around}
        parameters = [*map(Enclosure, *demand.box), *map(Enclosure.at, self.fixed)]
        value = self.loss.model if self.is_squared else self.loss.term
        found = enclose([value, *derivative_terms(self.loss, demand.free, 1)[1:]], columns, parameters)

        def at_either_target(values: Array) -> Array:
            return np.broadcast_to(values, (2, *around.low.shape)).max(axis=0)

        heights = [at_either_target(each.certain_height) for each in found]
        errors = np.array([_ELLIPSES.errors(each, NODES) for each in heights])
        shares = (errors / self._aims(demand)[:, None]).max(axis=0)
        # A node is no more exact than a float, which tells where x is a timestamp. No cut helps with that.
        misplaced = np.spacing(np.maximum(-low, high)) / np.maximum(high - low, 1e-300)
        errors[0] += misplaced * _ELLIPSES.slopes(heights[0])
        return shares, np.vstack([at_either_target(found[0].farthest)[0].max(axis=0), errors])

    def _typical(self, loss: float) -> float:
        """A loss to measure errors by, even where the fit is exact."""
        return max(abs(loss), 1e-10 * self.total * self.strata.spread**2 * self.is_squared, 1e-300)

    def _aims(self, demand: Demand) -> Array:
        """The errors to allow in one row's value and gradient."""
        loss, share = self._typical(demand.loss), _MARGIN * demand.tolerance
        value = 10 * share * loss / self.total
        if self.is_squared:
            value = max(share * sqrt(loss / self.total), 2 * EPSILON * self.strata.spread)
        gradient = 1e-2 * _GRADIENT_TOLERANCE * np.sqrt(loss * demand.curvatures) / self.total
        return np.append(value, gradient + 1e-300)

    def _floor(self, demand: Demand, panels: Panels, rounding: float, anchor: float) -> float:
        """The least loss that is within tolerance, where the constant is found at a loss of `anchor`."""
        size, error = panels.bounds[:2]
        if not self.is_squared:
            # The real rows' error and twice that for the few, at the point and again at the anchor.
            return float(2 * self.total * (3 * error + 16 * EPSILON * size) / demand.tolerance)
        error = sqrt(self.total) * (error + rounding + EPSILON * max(map(abs, self.strata.extremes[0])))
        floor = _squares_floor(error, anchor, demand.tolerance)
        if demand.free and error <= _FORCED * sqrt(self.total) * self.strata.size:
            # A fit's anchor is its optimum. It also needs Δχ² to be right, which is the loss over the rows.
            floor = min(floor, max(anchor / 2, _squares_floor(error, anchor, 0.03 / len(self.strata.rows.x))))
        return floor

    def condensed(self, real: Objective, over: Callable[[Rows], Objective], plan: Condensation) -> Objective:
        """`over` gives the same model's loss over weighted rows."""
        assert isinstance(plan, _Plan)
        demand, panels = plan.demand, plan.panels
        rows, rounding = self.strata.condensed(panels.edges, panels.is_smooth, NODES)
        few, anchor = over(rows), demand.near[:, None]
        if self.is_squared:
            anchor = _lowest_point(few.by_rows(), demand)
        loss = float(real.by_rows().losses(anchor)[0])
        offset = loss - float(few.by_rows().losses(anchor)[0])
        floor = self._floor(demand, panels, rounding, loss) if np.isfinite(offset) else np.inf
        curvatures, errors = np.full(real.moving, np.inf), 3 * self.total * panels.bounds[2:]
        curvatures[list(demand.free)] = (errors / _GRADIENT_TOLERANCE) ** 2 / self._typical(loss)
        return Condensed.of(real, few, offset=offset, box=demand.box, floor=floor, curvatures=curvatures)


def _squares_floor(error: float, anchor: float, tolerance: float) -> float:
    at_anchor = 4 * error * (np.sqrt(anchor) + error) + 16 * EPSILON * anchor
    return float(max(np.square(8 * error / tolerance), 2 * at_anchor / tolerance))


def _lowest_point(few: Objective, demand: Demand) -> Array:
    """The constant is as uncertain as the loss where it is found, so that should be about the least."""
    best, (low, high) = demand.near[:, None], (end[:, None] for end in demand.box)
    if demand.free:
        fitted = refit(few, best, demand.free, iterations=15, tolerance=1e-3, is_warm=True).points
        return fitted if demand.box.hold(fitted)[0] else best
    for shrink in (0.3, 0.06):
        points = np.hstack([best, np.clip(best + shrink * (high - low) * _STEPS[: len(best)], low, high)])
        best = points[:, [or_worst(few.losses(points)).argmin()]]
    return best
