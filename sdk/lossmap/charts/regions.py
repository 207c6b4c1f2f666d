"""The edges of the confidence regions on a map, and where they are labelled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossmap.account.words import percent
from lossmap.charts.confidence import MOST_NAMED
from lossmap.charts.edges import Terrain, edges
from lossmap.charts.marks import Mark
from lossmap.charts.views import View
from lossmap_kernels.arrays import Array

_MOST_CELLS = 2000**2
"""A larger surface is traced as it was thinned."""
_LABEL = np.array([0.13, 0.05])
"""The room that one takes, in shares of the picture."""


def region_marks(view: View) -> list[Mark]:
    """The edge of each, where NaN parts one line from the next, and a tag on it if there is room."""
    land, highest = view.land, np.fmax.reduce(view.cells, axis=None)
    # A region that holds every cell has no edge here.
    levels = sorted((at for at in land.confidence or () if at.loss < highest), key=lambda at: at.loss)
    if not (levels and land.optimum):
        return []
    floor, taken = land.optimum.loss, [_shares(view, land.optimum.params)]
    traced = edges(_terrain(view, floor), [level.loss - floor for level in levels])
    marks, drawn, too_thin = [], [], 0
    for level, lines in zip(levels, traced, strict=True):
        if lines:
            shares = np.concatenate([part for line in lines for part in (line, [[np.nan] * 2])])[:-1]
            drawn.append(percent(level.probability))
            marks.append(Mark("region", _places(view, shares), colour="white", width=1))
            if (spot := _free_spot(shares, taken)) is not None:
                taken.append(shares[spot])
                marks.append(Mark("tag", _places(view, shares[[spot]]), text=drawn[-1]))
        elif lines is None or view.holds_optimum:
            too_thin += 1
    return [*marks, _key(drawn, too_thin)] if drawn or too_thin else []


def _key(drawn: list[str], too_thin: int) -> Mark:
    if not drawn:
        return Mark("none", label="Confidence regions too thin for these cells")
    words = f"{', '.join(drawn)} joint confidence"
    if len(drawn) > MOST_NAMED:
        words = f"Joint confidence at {len(drawn)} levels, {drawn[0]} to {drawn[-1]}"
    words += f" ({too_thin} more too thin for these cells)" * bool(too_thin)
    return Mark("region", label=words, colour="white", width=1)


def _terrain(view: View, floor: float) -> Terrain:
    points, cells = view.points, view.cells
    if view.unthinned and view.unthinned[1].size <= _MOST_CELLS:
        points, cells = view.unthinned
    x, y = _shares(view, dict(zip(view.names, points, strict=True)))
    minima = (view.land.minima or []) if view.holds_optimum else []
    known = np.array([(*_shares(view, each.params), each.loss - floor) for each in minima]).reshape(-1, 3)
    is_inside = np.all(np.abs(known[:, :2] - 0.5) <= 0.5, axis=1)
    return Terrain(x, y, np.where(np.isfinite(cells), cells.astype(float) - floor, np.nan), known[is_inside])


def _shares(view: View, params: Mapping[str, ArrayLike]) -> list[Array]:
    """From 0 to 1 along each axis."""
    sides = zip(view.place(params), view.places, view.log, strict=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return [
            np.log(at / ends[0]) / np.log(ends[-1] / ends[0])
            if log
            else (at - ends[0]) / (ends[-1] - ends[0])
            for at, ends, log in sides
        ]


def _places(view: View, shares: Array) -> list[Array]:
    sides = zip(shares.T, view.places, view.log, strict=True)
    return [at[0] * (at[-1] / at[0]) ** s if log else at[0] + (at[-1] - at[0]) * s for s, at, log in sides]


def _free_spot(shares: Array, taken: list[Any]) -> int | None:
    """The point of an edge furthest from the optimum and from other labels, and clear of the frame."""
    gaps = np.abs((shares[:, None] - np.array(taken)) / _LABEL).max(axis=2).min(axis=1)
    is_framed = np.all(np.abs(shares - 0.5) < 0.5 - _LABEL / 2, axis=1)
    gaps = np.where(is_framed, gaps, 0)
    return int(gaps.argmax()) if gaps.max() > 0.8 else None
