"""What the certified shortcuts ask of a formula: its bounds off the real axis, few rows, a quick accuracy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.program import program
from lossmap_kernels.models.formula.boundary import Boundary
from lossmap_kernels.models.formula.condensing import Condenser
from lossmap_kernels.models.formula.heights import FEW_ROWS, Heights
from lossmap_kernels.models.formula.origins import Origins
from lossmap_kernels.models.formula.settling import Settling
from lossmap_kernels.models.formula.steady import Sided, find_sides, sided
from lossmap_kernels.models.formula.strata import Extremes, Strata
from lossmap_kernels.objective import Bounds, Objective, Rows
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.objective.condensation import Condensation, Demand
from lossmap_kernels.objective.condensed import Condensed
from lossmap_kernels.symbolic.anatomy import BREAKS, WAVES, leaves, monotone_column, moves_any
from lossmap_kernels.symbolic.graph import ONE, Node, column, mask
from lossmap_kernels.symbolic.losses import RowLoss, row_loss, says_one
from lossmap_kernels.threads import once

MOST_COMPILED = 24
"""With more moving parameters nearly all the work is matrix products, which compiling would not speed up."""

_SKETCHED_ROWS, _LIKENED_ROWS = 800, 1500
_BISECTED_ROWS = 3000


@dataclass(eq=False, kw_only=True)
class Certified(Objective):
    """Its graph numbers the columns as `columns` lists them, and the fixed parameters after the moving."""

    loss: RowLoss
    fixed: Array
    is_direct: bool = False
    """Whether the certified shortcuts are turned off."""
    origins: Origins | None = None
    """Those of the rows that these stand for, if they do."""

    @once
    def columns(self) -> tuple[Array, ...]:
        return self.rows.columns()

    @once
    def _origins(self) -> Origins:
        return self.origins or Origins(self.loss.model, self.columns, self.moving, self.fixed)

    def only(self, score: str) -> Objective:
        if self.loss.hit is None:
            return self
        return self._accuracy if score == "accuracy" else replace(self, loss=replace(self.loss, hit=None))

    @once
    def _accuracy(self) -> Objective:
        counted = replace(self, loss=replace(self.loss, term=self.loss.scored[1], hit=None))
        if self.is_direct:
            return counted
        cut = says_one(self.loss.model)
        if len(self.rows) >= _BISECTED_ROWS and (read := monotone_column(cut)) is not None:
            return Boundary(*self.basics, says_one=cut, column=read, fixed=self.fixed)
        if self.rows.weights is None:
            return Settling(*self.basics, hits=replace(counted, scale=1), verdicts=self._verdicts)
        return counted

    def _verdicts(self, box: Bounds) -> Array:
        """As `Settling` asks."""
        return self._sides([2 * says_one(self.loss.model) - 1], box)

    def _sides(self, tests: Sequence[Node], box: Bounds) -> Array:
        return find_sides(tests, self.columns, [*map(Enclosure, *box), *map(Enclosure.at, self.fixed)])

    @property
    def is_analytic(self) -> bool:
        is_smooth = self.kind.smooth and bool(self.kind.likelihood or self.loss.is_general)
        return is_smooth and self.moving <= MOST_COMPILED and not self.is_direct

    @once
    def _extremes(self) -> Extremes:
        """Of the target, and of each column that the loss reads."""
        read = {0, *leaves([self.loss.term], "column")}
        return {k: (self.columns[k].min(), self.columns[k].max()) for k in read}

    @once
    def _heights(self) -> Heights:
        return Heights(self.loss, self.columns, self._extremes, self.kind.likelihood is not None)

    def heights(self, parameters: Sequence[Enclosure]) -> Array:
        return self._in_all_rows(self._heights, parameters)

    def _in_all_rows(self, heights: Heights, parameters: Sequence[Enclosure]) -> Array:
        return self.scale * len(self.rows) * heights([*parameters, *map(Enclosure.at, self.fixed)])

    @property
    def _sided(self) -> Sided | None:
        return sided(self.loss.term, mask(self.everything), len(self.columns))

    @property
    def has_steady_rows(self) -> bool:
        return self.moving <= MOST_COMPILED and not self.is_direct and self._sided is not None

    @once
    def _steady_heights(self) -> Heights:
        assert self._sided is not None
        extremes = self._extremes | {len(self.columns): (-1, 2 ** len(self._sided.tests))}
        loss = replace(self.loss, term=self._sided.term)
        return Heights(loss, self.columns, extremes, self.kind.likelihood is not None)

    def steady_heights(self, parameters: Sequence[Enclosure]) -> Array:
        return self._in_all_rows(self._steady_heights, parameters)

    def parted(self, box: Bounds) -> tuple[Objective, Array]:
        assert self._sided is not None
        sides = self._sides(self._sided.tests, box)
        rows = Rows((*self.columns[1:], sides), self.columns[0])
        restless = np.flatnonzero(sides < 0).astype(np.min_scalar_type(-len(sides)))
        return replace(self, rows=rows, loss=RowLoss.general(self._sided.term)), restless

    @once
    def _condenser(self) -> Condenser | None:
        if not (self.is_analytic and self.kind.likelihood and len(self.rows) > FEW_ROWS):
            return None
        strata = Strata.of(self.rows, self.columns, leaves([self.loss.model], "column"), self._extremes)
        if strata is None:
            return None
        return Condenser(strata, self._weighed_by(ONE), self.fixed, self.scale * strata.total_weight)

    def _weighed_by(self, weight: Node) -> RowLoss:
        return replace(row_loss(self.kind.name, None, self.loss.model, column(0), ONE, weight), hit=None)

    def _over_weighted(self, rows: Rows) -> Objective:
        """Rows that stand for its own, with their weight in place of any sigma and weights."""
        loss = self._weighed_by(column(1 + len(rows.inputs)))
        return replace(self, rows=rows, loss=loss, origins=self._origins)

    @property
    def operations(self) -> int:
        return len(program((self.loss.term,), (), self.everything, True).nodes)

    @property
    def is_condensable(self) -> bool:
        return self._condenser is not None and self._condenser.is_promising

    @property
    def _is_broad(self) -> bool:
        """Uncertified rows would blur a wave or a step, and a density could peak on each."""
        return self.kind.target != "none" and not moves_any(self.loss.model, (*BREAKS, *WAVES))

    def sketch(self, rows: int) -> Objective:
        """The means of narrow bins have a tenth of a sample's rows, and less noise."""
        if self._is_broad and len(self.rows) > _SKETCHED_ROWS:
            sample = self.thinned(20 * rows)
            if sample._condenser and len(sample._condenser.strata) <= 4:
                return sample._over_weighted(sample._condenser.strata.binned())
        return self.thinned(rows)

    def likeness(self, near: Array) -> Objective | None:
        condenser = self._condenser if self._is_broad else None
        if condenser is None or len(self.rows) < _LIKENED_ROWS * len(condenser.strata):
            return None
        few, anchor = self._over_weighted(condenser.strata.finely_ruled()), near[:, None]
        offset = (self.by_rows().losses(anchor) - few.by_rows().losses(anchor)).item()
        anywhere, any_curvatures = Bounds.none(self.moving), np.zeros(self.moving)
        return Condensed.of(self, few, offset=offset, box=anywhere, floor=0, curvatures=any_curvatures)

    def condensation(self, demand: Demand) -> Condensation | None:
        return self._condenser.plan(demand) if self._condenser else None

    def condensed(self, condensation: Condensation) -> Objective:
        assert self._condenser is not None
        return self._condenser.condensed(self, self._over_weighted, condensation)
