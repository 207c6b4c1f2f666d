"""The surfaces as the plain data that `Viewer` draws.

A *surface* is a pair of the grid's axes, or its only one. It has a *frame* of the lowest loss over the
others, and maybe a slider of frames along a third axis. A frame has a *sheet* of cells for the training rows,
and one for any test rows, each with its marks.
"""

from collections.abc import Sequence
from itertools import combinations
from math import isqrt

import numpy as np

from lossmap.charts import basins, captions
from lossmap.charts.fit_content import Chart
from lossmap.charts.levels import (
    Height,
    band_position,
    contour_levels,
    curve_scale,
    height_scale,
    level_ticks,
    lowest_quarter,
)
from lossmap.charts.strokes import stroke
from lossmap.charts.surface_marks import curve_marks, map_marks, tested_marks
from lossmap.charts.tracks import Track
from lossmap.charts.variants import as_tested, held_at
from lossmap.charts.views import View, cell_params, lowest_view, spread
from lossmap.landscape import Landscape

_MOST_ALONG_A_CURVE, _MOST_ALONG_A_MAP, _MOST_AMONG_MAPS = 2001, 251, 121
_MOST_SLICES, _MOST_SLICED_CELLS = 41, 300_000


def loss_axis(height: Height, *, spatial: bool = False) -> Chart:
    """One with `ticks` is drawn from 0 to 1, since Plotly's own axis could not hold or label it."""
    return vars(height) | {"ticks": height.ticks() if spatial or height.base or height.is_extreme else None}


def _scale(views: Sequence[View]) -> Chart:
    """The heights, and on a map the colours, that some sheets share."""
    if len(views[0].names) == 1:
        return {"height": loss_axis(curve_scale(views))}
    cells = np.stack([view.cells for view in views])
    levels, height = contour_levels(cells), height_scale(cells)
    colours = {"levels": levels, "bands": len(levels) - 1, "ticks": list(level_ticks(levels).items())}
    corner = lowest_quarter(height.relief(np.fmin.reduce(cells)))
    return colours | {"height": loss_axis(height, spatial=True), "lowest_quarter": corner}


def surfaces(land: Landscape, paths: Sequence[Track]) -> list[Chart]:
    swept = captions.swept_axes(land)
    if land.loss is None or not swept:
        return []
    most = {1: _MOST_ALONG_A_CURVE, 2: _MOST_ALONG_A_MAP}.get(len(swept), _MOST_AMONG_MAPS)
    found = [_surface(land, names, most, paths) for names in combinations(swept, min(2, len(swept)))]
    if len(swept) > 2:
        found[0]["slider"] = _slider(land, swept[:2], swept[2])
    return found


def _surface(land: Landscape, names: Sequence[str], most: int, paths: Sequence[Track]) -> Chart:
    views = _views(land, names, most)
    return {
        "label": " × ".join(names),
        "frame": _frame(views, _scale(views)),
        "strokes": [stroke(track, views[0]) for track in paths],
        "basins": _basins(land, names, most) if land.basins and len(names) == 2 else None,
    }


def _slider(land: Landscape, names: Sequence[str], third: str) -> Chart:
    """Slices on one scale of colours. That of the best cell is among them."""
    values, order = np.unique(land.axes[third], return_index=True)
    best = np.searchsorted(values, land.argmin.params[third])
    picks = np.union1d(spread(len(values), _MOST_SLICES), [best])
    most = isqrt(_MOST_SLICED_CELLS // (len(picks) * (2 if land.test_argmin else 1)))
    slices = [_views(held_at(land, third, order[k]), names, min(most, _MOST_AMONG_MAPS)) for k in picks]
    scale = _scale([view for views in slices for view in views])
    return {
        "name": third,
        "values": values[picks],
        "start": int(np.searchsorted(picks, best)),
        "frames": [_frame(views, scale) for views in slices],
    }


def _views(land: Landscape, names: Sequence[str], most: int) -> list[View]:
    """The test's cells stand at the training's points."""
    training = lowest_view(land, names, most)
    if land.test_argmin is None:
        return [training]
    return [training, lowest_view(as_tested(land), names, most, around=land.argmin)]


def _frame(views: Sequence[View], scale: Chart) -> Chart:
    (view, *tests), land, levels = views, views[0].land, scale.get("levels")
    if levels is None:  # One chart has both curves.
        marks = [curve_marks(*views), []]
    else:
        marks = [map_marks(view), *(tested_marks(test, land) for test in tests)]
    sheets = [
        {
            "heading": heading if tests else "",
            "loss": each.cells,
            "positions": None if levels is None else band_position(each.cells, levels).round(3),
            "params": cell_params(each),
            "marks": own,
        }
        for each, heading, own in zip(views, captions.sheet_headings(land), marks, strict=False)
    ]
    thinned = ". Thinned: each cell is the lowest of its block" if view.unthinned else ""
    return scale | {
        "caption": captions.kind_line(land, view.names) + thinned,
        "axes": _axes(view),
        "held": captions.held_axes(land),
        "sheets": sheets,
    }


def _axes(view: View) -> list[Chart]:
    parts = zip(view.names, view.labels, view.points, view.places, view.rulers, strict=True)
    return [
        vars(ruler) | {"name": name, "label": label, "values": values, "places": places}
        for name, label, values, places, ruler in parts
    ]


def _basins(land: Landscape, names: Sequence[str], most: int) -> Chart:
    picture = basins.basin_picture(land, names, most)
    return {
        "caption": f"{basins.TITLE}. {picture.caption}",
        "axes": _axes(picture.view),
        "held": {name: land.argmin.params[name] for name in land.axes if name not in names},
        "index": picture.view.cells,
        "steps": picture.steps,
        "colours": picture.colours,
        "palette": picture.palette,
        "minima": [each.loss for each in land.minima or ()],
        "sheets": [{"marks": picture.marks}],
    }
