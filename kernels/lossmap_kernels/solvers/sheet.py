"""Starting a cell's refit from its neighbours: the solutions on a coarse lattice, interpolated."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.objective import Bounds, Objective

_LINES = (29, 13, 6, 4)
"""Along each axis, by their number."""
_STENCILS = (6, 6, 4, 2)
_NEAR = 0.1
"""How far from its start a refit may end, as a share of how much the solutions around it differ."""


def lattice_of(axes: list[Array], lines: int) -> list[Array]:
    """At most so many values of each axis, evenly chosen and ascending."""
    return [np.unique(np.quantile(values, np.linspace(0, 1, lines), method="nearest")) for values in axes]


def sheet_repays(shape: tuple[int, ...]) -> bool:
    """Whether its lattice has far fewer cells than the grid."""
    return len(shape) <= len(_LINES) and prod(min(1, _LINES[len(shape) - 1] / size) for size in shape) < 0.3


def sheet_lattice(axes: list[Array]) -> list[Array]:
    return lattice_of(axes, _LINES[len(axes) - 1])


@dataclass(frozen=True)
class Sheet:
    lattice: list[Array]
    solutions: Array
    """The points at its cells, which make the last dimensions, in the objective's recentred coordinates."""
    inward: Callable[[Array], Array]
    outward: Callable[[Array], Array]

    @classmethod
    def through(cls, objective: Objective, lattice: list[Array], points: Array) -> "Sheet":
        _, inward, outward = objective.recentred(objective.everything[len(lattice) :])
        return cls(lattice, inward(points).reshape(-1, *map(len, lattice)), inward, outward)

    def holds(self, cells: Array) -> bool:
        return bool(Bounds.none(len(cells)).within(self.lattice).hold(cells).all())

    def _lines(self, cells: Array, size: int) -> list[Array]:
        """For each axis, the numbers of the lines that lie around each cell."""
        lines = []
        for values, at in zip(self.lattice, cells, strict=True):
            count = min(size, len(values))
            first = np.clip(np.searchsorted(values, at) - count // 2, 0, len(values) - count)
            lines.append(first + np.arange(count)[:, None])
        return lines

    def starts(self, cells: Array) -> Array:
        lines = self._lines(cells, _STENCILS[len(cells) - 1])
        places = [values[numbers] for values, numbers in zip(self.lattice, lines, strict=True)]
        starts = np.zeros((len(self.solutions), cells.shape[1]))
        for corner, weights in zip(product(*lines), product(*map(_lagrange, places, cells)), strict=True):
            starts += prod(weights) * self.solutions[:, *corner]
        starts[: len(cells)] = cells
        return self.outward(starts)

    def neighbours(self, cells: Array) -> list[Array]:
        """The solutions after and before each cell."""
        pairs = zip(self.lattice, cells, strict=True)
        lines = [(np.searchsorted(values, at) - [[0], [1]]).clip(0, len(values) - 1) for values, at in pairs]
        return [self.outward(self.solutions[:, *corner]) for corner in zip(*lines, strict=True)]

    def bears_out(self, starts: Array, ends: Array) -> Array:
        """Whether each refit ended about where it began, as it does not where two basins meet."""
        starts, ends = self.inward(starts), self.inward(ends)
        lines = self._lines(starts[: len(self.lattice)], 2)
        spread = np.ptp([self.solutions[:, *corner] for corner in product(*lines)], axis=0)
        return (np.abs(ends - starts) <= _NEAR * spread + 1e-6 * np.abs(starts)).all(axis=0)


def _lagrange(known: Array, at: Array) -> Array:
    """The weight of each known place in the polynomial through them all."""
    ratios = (at - known[None]) / (known[:, None] - known[None])
    return np.where(np.eye(len(known), dtype=bool)[:, :, None], 1, ratios).prod(axis=1)
