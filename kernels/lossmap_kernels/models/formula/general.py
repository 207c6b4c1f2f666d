"""A formula's loss that has no known shape: a likelihood, a loss of the user's own, or one with no data."""

from dataclasses import dataclass, replace

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array
from lossmap_kernels.models.formula.curve import Curve
from lossmap_kernels.models.formula.objective import MAX_FUSED, FormulaObjective
from lossmap_kernels.models.formula.prior import FormulaPrior
from lossmap_kernels.objective import Bounds, Free, Objective, Rows
from lossmap_kernels.objective.densities import Support
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.systems import upward
from lossmap_kernels.symbolic.anatomy import has_bare_kink, leaves
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import ONE, Node, column
from lossmap_kernels.symbolic.losses import LOSSES, OBJECTIVE, RowLoss, row_loss
from lossmap_kernels.threads import once


@dataclass(eq=False, kw_only=True)
class GeneralObjective(FormulaObjective):
    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        if exact or len(free) > MAX_FUSED:
            loss, gradient, hessians = super().normal(points, free, exact=True)
        else:
            loss, gradient, hessians = self._fused_normal(points, free, 4)
        return loss, gradient, hessians if exact else upward(hessians, gradient, points[list(free)])

    def workplace(self, free: Free, wants_matrices: bool = False) -> str:
        """Turning a Hessian upwards takes LAPACK."""
        return Objective.workplace(self, free) if wants_matrices else super().workplace(free)

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        return Objective.triangles(self, points, free)

    def is_convex(self, free: Free) -> bool:
        return not free

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        if self.kind.target != "none":
            return super().prior(free, bounds, guess)
        if not self.rows.inputs:
            return Prior(self.rows, free, bounds, guess)
        # In place of a target stands the height of a density as wide as the rows.
        inputs = self.columns[1 : 1 + len(self.rows.inputs)]
        heights = np.full(len(self.rows), 0.4 / np.prod([values.std() or 1 for values in inputs]))
        curve = Curve(self.loss.model, (heights, *self.columns[1:]), self.fixed, self.rows.order)
        is_density = self.kind.likelihood and leaves([self.loss.model], "column") == [1]
        return (DensityPrior if is_density else FormulaPrior)(self.rows, free, bounds, guess, curve)

    def residuals(self, point: Array) -> Array:
        squares = self.as_squares()
        return np.zeros(len(self.rows)) if squares is self else squares.residuals(point)

    def as_squares(self) -> Objective:
        if self.kind.target == "none":
            return self
        squares = row_loss("mse", None, self.loss.model, column(0), ONE, ONE)
        return FormulaObjective(
            self.rows, LOSSES["mse"], self.reference, self.backend, loss=squares, fixed=self.fixed
        )

    @once
    def rounding(self) -> float:
        if self.kind.likelihood:
            return 1e-13
        if (squares := self.as_squares()) is not self:
            return squares.rounding
        sizes = np.abs(self.losses(self.reference[:, None] + np.array([0.37, -0.83, 1.91])))
        return float(EPSILON**2 * min(sizes[np.isfinite(sizes)], default=0))

    def normal_seconds(self, free: Free, points: int) -> float:
        return 2 * super().normal_seconds(free, points) + 3e-7 * points * len(free) ** 2

    def factor_seconds(self, free: Free, points: int) -> float:
        return 2e-4 + self.normal_seconds(free, points)


class DensityPrior(FormulaPrior):
    """A formula is a density only for some parameters. Elsewhere its area inflates the likelihood."""

    @once
    def _span(self) -> Support:
        return Support(self.curve.columns[1], 64)

    def handicap(self, points: Array, losses: Array) -> Array:
        heights = evaluate([self.model], {1: self._span.places}, [*points[:, :, None], *self.curve.fixed])[0]
        area = np.nan_to_num(self._span.area(heights), nan=1, posinf=1e300)
        return 3 * self.rows.total_weight() * np.log(np.maximum(area / 1.05, 1))


def without_data(graph: Node, reference: Array, fixed: Array) -> GeneralObjective:
    """A formula in parameters alone, as the term of a single row."""
    kind = replace(OBJECTIVE, smooth=not has_bare_kink(graph))
    return GeneralObjective(Rows((), np.zeros(1)), kind, reference, loss=RowLoss.general(graph), fixed=fixed)
