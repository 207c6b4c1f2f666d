"""The lines along which a surface crosses some levels just above its minima. All is in shares of the axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from contourpy import contour_generator

from lossmap.charts.valleys import valley_mesh
from lossmap_kernels.arrays import Array

Lines = list[Array]
"""Each has a row for each point."""

_TRUST = 0.1
"""The share of a level by which the loss between cells may be in doubt."""
_THIN = 4
"""In cells across."""
_BEAD = 6
"""In cells."""
_MOST_VALLEYS = 8
_LEAST_CELLS = 4
"""Along each axis, to check a parabola."""


@dataclass(frozen=True)
class Terrain:
    x: Array
    y: Array
    rise: Array
    """Above the optimum, at each x and y."""
    minima: Array
    """A row of x, y and the rise for each."""

    def below(self, level: float) -> "Terrain":
        return replace(self, minima=self.minima[self.minima[:, 2] < level])

    def transposed(self) -> "Terrain":
        return Terrain(self.y, self.x, self.rise.T, self.minima[:, [1, 0, 2]])

    def valleys(self) -> Iterator["Terrain"]:
        """Blocks of one minimum each, cut where those are furthest apart."""
        if len(self.minima) <= 1:
            yield self
        elif np.ptp(self.minima[:, 1]) > np.ptp(self.minima[:, 0]):
            yield from (block.transposed() for block in self.transposed().valleys())
        else:
            minima = self.minima[self.minima[:, 0].argsort()]
            gap = int(np.diff(minima[:, 0]).argmax()) + 1
            cut = int(np.searchsorted(self.x, minima[gap - 1 : gap + 1, 0].mean()))
            for cells, own in ((slice(cut + 1), minima[:gap]), (slice(cut, None), minima[gap:])):
                yield from Terrain(self.x[cells], self.y, self.rise[cells], own).valleys()


def edges(terrain: Terrain, levels: Sequence[float]) -> list[Lines | None]:
    """For ascending levels. None where the cells would break a region into beads, and nothing does better."""
    tracer = _tracer(terrain.x, terrain.y, terrain.rise.T)
    found = {level: _through_cells(terrain.below(level), tracer, level) for level in levels}
    if thin := [level for level in levels if found[level] is None or _is_thin(terrain.rise < level)]:
        found |= _between_cells(terrain.below(thin[-1]), thin)
    return [found[level] for level in levels]


def _through_cells(terrain: Terrain, tracer: Any, level: float) -> Lines | None:
    """A few beads at the tips are left out."""

    def cells(ring: Array) -> float:
        x, y = ring.T
        return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 * terrain.rise.size)

    lines: Lines = tracer.lines(np.sqrt(level))
    pieces = np.array([cells(piece) for piece in tracer.filled(-1, np.sqrt(level))[0]])
    if len(pieces) <= max(1, len(terrain.minima)):
        return lines
    if pieces[pieces < _BEAD].sum() > 0.1 * pieces.sum():
        return None
    return [line for line in lines if (line[0] != line[-1]).any() or cells(line) >= _BEAD]


def _is_thin(inside: Array) -> bool:
    length = max(int(inside.any(axis=k).sum()) for k in (0, 1))
    return bool(np.count_nonzero(inside) <= _THIN * max(length, 3 * _THIN))


def _between_cells(terrain: Terrain, levels: list[float]) -> dict[float, Lines]:
    """Those levels that can be trusted in every valley."""
    if len(terrain.minima) > _MOST_VALLEYS:
        return {}
    found: dict[float, Lines] = {level: [] for level in levels}
    for block in terrain.valleys():
        if min(block.rise.shape) < _LEAST_CELLS:
            return {}
        own = _along_floor(block, levels)
        if len(own) < len(levels):
            across = _along_floor(block.transposed(), levels)
            own = {level: [line[:, ::-1] for line in lines] for level, lines in across.items()} | own
        found = {level: found[level] + own[level] for level in found if level in own}
    return found


def _along_floor(block: Terrain, levels: list[float]) -> dict[float, Lines]:
    x, y, rise, doubt = valley_mesh(block.x, block.y, block.rise, levels[-1])
    tracer, found = _tracer(x, y, rise), {}
    for level in levels:
        inside, slack = rise < level, _TRUST * level
        is_sure = (doubt[inside] < slack).all() and (rise[inside] > -slack).all()
        lines = tracer.lines(np.sqrt(level))
        if is_sure and len(lines) >= len(block.below(level).minima) and all(map(_is_whole, lines)):
            found[level] = lines
    return found


def _is_whole(line: Array) -> bool:
    """Whether it closes, or else ends at the frame, and not where a block or a mesh does."""
    ends = line[[0, -1]]
    return bool((ends[0] == ends[1]).all() or (np.abs(ends - 0.5).max(axis=1) > 0.5 - 1e-9).all())


def _tracer(x: Array, y: Array, rise: Array) -> Any:
    """Of the root of the rise, which is straight on the side of a bowl."""
    roots = np.sqrt(np.nan_to_num(rise, nan=1e300).clip(0, 1e300))
    return contour_generator(x, y, roots, line_type="Separate", fill_type="OuterOffset")
