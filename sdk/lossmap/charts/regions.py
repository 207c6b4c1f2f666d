"""The edges of the confidence regions on a map, and where they are labelled."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from contourpy import contour_generator

from lossmap.account.words import percent
from lossmap.charts.confidence import MOST_NAMED
from lossmap.charts.rulers import straighten
from lossmap.charts.valleys import valley_mesh
from lossmap.charts.views import View
from lossmap_kernels.arrays import Array

_TRUST = 0.1
"""The share of a level's rise by which the loss between cells may be in doubt."""
_THIN = 4
"""In cells across."""
_BEAD = 6
"""In cells."""
_MOST_FOLLOWED = 2000**2
_LABEL = np.array([0.13, 0.05])
"""The room that one takes, in shares of the picture."""


@dataclass(frozen=True)
class Region:
    label: str
    edge: list[Array]
    """Its places along each axis. NaN parts one line from the next."""
    label_at: tuple[float, float] | None
    """A point of the edge. None where there is no room."""


@dataclass(frozen=True)
class Regions:
    drawn: list[Region]
    too_thin: list[str]
    """The labels of those that the cells are too coarse to trace."""

    @property
    def label(self) -> str:
        """For the legend."""
        drawn = [region.label for region in self.drawn]
        if not drawn:
            return "Confidence regions too thin for these cells"
        words = f"{', '.join(drawn)} joint confidence"
        if len(drawn) > MOST_NAMED:
            words = f"Joint confidence at {len(drawn)} levels, {drawn[0]} to {drawn[-1]}"
        return words + f" ({len(self.too_thin)} more too thin for these cells)" * bool(self.too_thin)

    def __bool__(self) -> bool:
        return bool(self.drawn or self.too_thin)


def regions(view: View) -> Regions:
    land = view.land
    # A region that holds every cell has no edge here.
    levels = sorted(land.confidence or (), key=lambda level: level.loss)
    levels = [level for level in levels if level.loss < np.nanmax(view.cells)]
    if not (levels and land.optimum):
        return Regions([], [])
    taken = [_shares(view, view.place(land.optimum.params))]
    drawn, too_thin = [], []
    for level, lines in zip(levels, _edges(view, [level.loss for level in levels]), strict=True):
        if lines is None:
            too_thin.append(percent(level.probability))
        elif lines:
            shares = np.concatenate([row for line in lines for row in (line, [[np.nan] * 2])])[:-1]
            spot = _free_spot(shares, taken)
            taken += [] if spot is None else [shares[spot]]
            x, y = edge = _places(view, shares)
            drawn.append(
                Region(percent(level.probability), edge, None if spot is None else (x[spot], y[spot]))
            )
    return Regions(drawn, too_thin)


def _edges(view: View, levels: list[float]) -> Iterator[list[Array] | None]:
    """Each level's lines, in shares of the picture. None if they cannot be traced."""
    assert view.land.optimum is not None
    floor = view.land.optimum.loss
    valleys = [max(1, sum(each.loss < level for each in view.land.minima or ())) for level in levels]
    axes = _axes(view, view.points)
    tracer = _tracer(axes[0], axes[1], view.cells.T, floor)
    pieces = [tracer.filled(-1, np.sqrt(level - floor))[0] for level in levels]
    areas = [np.array([_area(piece) for piece in own]) * view.cells.size for own in pieces]
    is_thin = [
        count == 1 and (len(own) != 1 or _is_thin(view.cells < level))
        for level, count, own in zip(levels, valleys, pieces, strict=True)
    ]
    followed = _followed(view, np.compress(is_thin, levels).tolist(), floor)
    for level, count, area in zip(levels, valleys, areas, strict=True):
        if level in followed:
            yield followed[level]
        elif not len(area):
            yield None if view.holds_optimum else []
        elif len(area) <= count:
            yield tracer.lines(np.sqrt(level - floor))
        elif area[area < _BEAD].sum() < 0.1 * area.sum():
            lines = tracer.lines(np.sqrt(level - floor))
            yield [
                line
                for line in lines
                if (line[0] != line[-1]).any() or _area(line) * view.cells.size >= _BEAD
            ]
        else:
            yield None


def _followed(view: View, levels: list[float], floor: float) -> dict[float, list[Array]]:
    """The lines of those levels that can be trusted between the cells, along one axis or else the other."""
    found: dict[float, list[Array]] = {}
    points, cells = view.unthinned or (view.points, view.cells)
    if not levels or cells.size > _MOST_FOLLOWED:
        return found
    axes, cells = _axes(view, points), np.where(np.isfinite(cells), cells, np.nan).astype(float) - floor
    for order in _directions(view):
        if not (wanted := [level for level in levels if level not in found]):
            break
        x, y = axes[::order]
        mesh = valley_mesh(x, y, cells.T if order < 0 else cells, wanted[-1] - floor)
        tracer = _tracer(mesh.x, mesh.y, mesh.loss, 0)
        for level in wanted:
            rise = level - floor
            inside, slack = mesh.loss < rise, _TRUST * rise
            if inside.any() and (mesh.doubt[inside] < slack).all() and mesh.loss[inside].min() > -slack:
                found[level] = [line[:, ::order] for line in tracer.lines(np.sqrt(rise))]
    return found


def _directions(view: View) -> tuple[int, int]:
    """1 follows the valley along the first axis, and −1 along the second. The longer way comes first."""
    errors = (view.land.optimum and view.land.optimum.stderr) or {}
    wide, tall = (errors.get(name, 0) / np.ptp(at) for name, at in zip(view.names, view.points, strict=True))
    return (1, -1) if wide >= tall else (-1, 1)


def _tracer(x: Array, y: Array, loss: Array, floor: float) -> Any:
    """Of the root of the excess loss, which is straight on the side of a bowl."""
    roots = np.sqrt(np.clip(np.nan_to_num(loss, nan=np.inf), floor, floor + 1e300) - floor)
    return contour_generator(x, y, roots, line_type="Separate", fill_type="OuterOffset")


def _is_thin(inside: Array) -> bool:
    length = max(np.count_nonzero(inside.any(axis=k)) for k in (0, 1))
    return bool(np.count_nonzero(inside) <= _THIN * max(length, 3 * _THIN))


def _area(ring: Array) -> float:
    x, y = ring.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def _ends(view: View) -> list[Array]:
    return [straighten(places[[0, -1]], log) for places, log in zip(view.places, view.log, strict=True)]


def _shares(view: View, places: Any) -> Any:
    """From 0 to 1 along each axis."""
    sides = zip(places, view.log, _ends(view), strict=True)
    return [(straighten(at, log) - start) / (stop - start) for at, log, (start, stop) in sides]


def _axes(view: View, points: list[Array]) -> list[Array]:
    return _shares(view, view.place(dict(zip(view.names, points, strict=True))))


def _places(view: View, shares: Array) -> list[Array]:
    sides = zip(shares.T, view.places, view.log, strict=True)
    return [
        at[0] * (at[-1] / at[0]) ** share if log else at[0] + (at[-1] - at[0]) * share
        for share, at, log in sides
    ]


def _free_spot(shares: Array, taken: list[Array]) -> int | None:
    """The point of an edge furthest from the optimum and from other labels, and clear of the frame."""
    gaps = np.abs((shares[:, None] - np.array(taken)) / _LABEL).max(axis=2).min(axis=1)
    is_framed = np.all(np.abs(shares - 0.5) < 0.5 - _LABEL / 2, axis=1)
    gaps = np.where(is_framed, gaps, 0)
    return int(gaps.argmax()) if gaps.max() > 0.8 else None
