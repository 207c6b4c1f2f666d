"""A classifier's accuracy, with the rows whose class is the same throughout a box of points counted once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.models.formula.direct import Direct
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.certificate import Enclosure
from lossmap_kernels.objective.rows import scattered
from lossmap_kernels.symbolic.anatomy import leaves
from lossmap_kernels.symbolic.evaluation import enclose
from lossmap_kernels.symbolic.graph import Node
from lossmap_kernels.threads import Once, once
from lossmap_kernels.tiles import Method

BINS = {1: 128, 2: 32, 3: 10}
"""Along each column that the classifier reads, by their number."""

_LEAST_WORK = 3e6
_LEAST_POINTS = 24
"""Fewer rows times points, or fewer points, are counted in the time that settling takes."""
_LIKELY_SHARE = 0.5
"""Of the rows, that stay in doubt."""

Verdicts = Callable[[Bounds], Array]
"""For each row, 1 or 0 where every point of a box gives it that class, and otherwise −1."""


@dataclass
class Binned(Once):
    """Gives verdicts by enclosing the classifier on a lattice of bins that hold the rows."""

    says_one: Node
    columns: Sequence[Array]
    fixed: Array

    @once
    def _bins(self) -> tuple[dict[int, Enclosure], Array]:
        """The bins along each column, in a dimension of its own, and the number of each row's."""
        read = leaves([self.says_one], "column")
        count, boxes, numbers = BINS[len(read)], {}, np.zeros(len(self.columns[0]), np.intp)
        for place, k in enumerate(read):
            lows, highs, own = _bins_along(self.columns[k], count)
            shape = (-1, *[1] * (len(read) - place - 1))
            boxes[k] = Enclosure(lows.reshape(shape), highs.reshape(shape))
            numbers = numbers * count + own
        return boxes, numbers

    def __call__(self, box: Bounds) -> Array:
        boxes, numbers = self._bins
        says = enclose([self.says_one], boxes, [*map(Enclosure, *box), *map(Enclosure.at, self.fixed)])[0]
        verdicts = np.where(says.low == says.high, says.low, -1).astype(np.int8)
        return np.broadcast_to(verdicts, [BINS[len(boxes)]] * len(boxes)).ravel().take(numbers)


def _bins_along(values: Array, count: int) -> tuple[Array, Array, Array]:
    """The least and the most that each holds, and each value's. The outer two take any outliers."""
    sample = np.sort(values[scattered(len(values), 256)])
    first, last = sample[[2, -3]]
    places = np.nan_to_num((values - first) * (count / (last - first)), copy=False)
    numbers = places.clip(0, count - 1).astype(np.intp)
    lows, highs = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(lows, numbers, values)
    np.maximum.at(highs, numbers, values)
    return lows, highs, numbers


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
            verdicts = self.verdicts(Bounds(*np.array([(each.min(), each.max()) for each in values]).T))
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
