"""What the two certified shortcuts would come to on a box of the grid, whatever the back end."""

from __future__ import annotations

from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, or_worst
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.condensation import Condensation, Demand
from lossmap_kernels.objective.rows import scattered
from lossmap_kernels.surfaces.interpolation import ROUNDING, Span, box_of, with_nodes
from lossmap_kernels.threads import once

_PILOT_ROWS = 96
_PILOT_CELLS = np.clip(np.random.default_rng(0).uniform(-0.1, 1.1, (8, 48)), 0, 1)
_LEAST_MARGIN, _MOST_MARGIN = 4, 300
"""How far below the pilot's least a loss may be, and still be certified: as far as its most lies above."""


class Prospect:
    """Nothing is worked out until it is asked for. A *pilot* is the loss at a few cells, over a few rows.

    It says what accuracy to aim for, and how many cells will miss it. No result rests on it.
    """

    def __init__(self, objective: Objective, axes: list[Array], tolerance: float) -> None:
        self.objective, self.axes, self.tolerance = objective, axes, tolerance
        self.shape = tuple(map(len, axes))
        self._halves: dict[int, list[Prospect]] = {}

    @property
    def cells(self) -> int:
        return prod(self.shape)

    def halves(self, k: int) -> list[Prospect]:
        if k not in self._halves:
            parts = np.split(self.axes[k], [self.shape[k] // 2])
            self._halves[k] = [
                Prospect(self.objective, [*self.axes[:k], part, *self.axes[k + 1 :]], self.tolerance)
                for part in parts
            ]
        return self._halves[k]

    @once
    def _sample(self) -> Objective:
        return self.objective.over(scattered(len(self.objective.rows), _PILOT_ROWS))

    @once
    def _pilot(self) -> tuple[Array, Array]:
        """Points, and the sizes of their losses."""
        pairs = zip(self.axes, _PILOT_CELLS, strict=False)
        points = np.array([values[(shares * (len(values) - 1)).astype(int)] for values, shares in pairs])
        return points, or_worst(np.abs(self._sample.losses(points)))

    @once
    def is_finite(self) -> bool:
        return bool(self._pilot[1].max() < np.inf)

    def share_below(self, floor: float) -> float:
        return np.count_nonzero(~(self._pilot[1] >= floor)) / _PILOT_CELLS.shape[1]

    @once
    def error(self) -> float:
        """What interpolating may leave out."""
        least, most = self._pilot[1].min(), self._pilot[1].max()
        margin = min(max(most / (least + 1e-300), _LEAST_MARGIN), _MOST_MARGIN)
        return float(max(self.tolerance * least / margin, ROUNDING * most, 1e-300))

    @once
    def spans(self) -> list[Span]:
        return with_nodes(self.objective, self.objective.heights, self.axes, self.error)

    @once
    def steady_spans(self) -> list[Span]:
        return with_nodes(self.objective, self.objective.steady_heights, self.axes, self.error)

    @once
    def restless_share(self) -> float:
        return len(self._sample.parted(box_of(self.axes))[1]) / len(self._sample.rows)

    @once
    def condensation(self) -> Condensation | None:
        points, losses = self._pilot
        lowest = losses.argmin()
        return self.objective.condensation(
            Demand(box_of(self.axes), points[:, lowest], losses[lowest], self.tolerance)
        )
