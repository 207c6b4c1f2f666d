"""A classifier's accuracy, with the rows whose class is the same throughout a box of points counted once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.models.formula.direct import Direct
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.threads import once
from lossmap_kernels.tiles import Method

_LEAST_WORK = 3e6
_LEAST_POINTS = 24
"""Fewer rows times points, or fewer points, are counted in the time that settling takes."""
_LIKELY_SHARE = 0.5
"""Of the rows, that stay in doubt."""

Verdicts = Callable[[Bounds], Array]
"""For each row, 1 or 0 where every point of a box gives it that class, and otherwise −1."""


@dataclass(eq=False, kw_only=True)
class Settling(Objective):
    """Its loss is the share of the rows that are classed rightly. They have no weights, so it is exact."""

    hits: Objective
    """The number of them."""
    verdicts: Verdicts

    @once
    def _classes(self) -> Array:
        return (self.rows.take(self.rows.targets) > 0.5).view(np.int8)

    def narrowed(self, values: Sequence[Array], points: int) -> tuple[Objective, int]:
        """For points within each parameter's values: the hits of the rows in doubt, and of all the others."""
        if points < _LEAST_POINTS or points * len(self.rows) < _LEAST_WORK:
            return self.hits, 0
        with np.errstate(all="ignore"):
            low, high = np.array([(each.min(), each.max()) for each in values]).T
            rounding = 1e-12 * np.maximum(-low, high)  # It must not settle a row that ties at a corner.
            verdicts = self.verdicts(Bounds(low - rounding, high + rounding))
        verdicts[0] = -1  # An objective needs a row.
        doubtful = self.rows.subset(np.flatnonzero(verdicts < 0))
        return replace(self.hits, rows=doubtful), int(np.count_nonzero(verdicts == self._classes))

    def losses(self, points: Array) -> Array:
        doubtful, settled = self.narrowed(list(points), points.shape[1])
        return self.scale * (doubtful.losses(points) + settled)

    def grid_method(self, shape: tuple[int, ...], dtype: str) -> Method:
        direct = self.hits.grid_method(shape, dtype)
        assert isinstance(direct, Direct)
        return _Settled(shape, _LIKELY_SHARE * direct.seconds, self, direct)

    def step_seconds(self, free: Free, points: int) -> float:
        return _LIKELY_SHARE * self.hits.step_seconds(free, points)


@dataclass(eq=False)
class _Settled(Method):
    objective: Settling
    direct: Direct

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        doubtful, settled = self.objective.narrowed(axes, prod(map(len, axes)))
        hits = replace(self.direct, objective=doubtful).evaluate(axes)["loss"]  # type: ignore[arg-type]
        return {"loss": self.objective.scale * (hits + settled)}
