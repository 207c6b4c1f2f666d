"""What the modules in `web/` draw, as plain data. The explorer and the exported page both get it here."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lossmap.charts import captions
from lossmap.charts.confidence import interval_opacity, intervals, intervals_labels, regions, regions_label
from lossmap.charts.fit_content import Chart, fit_chart
from lossmap.charts.levels import band_position, contour_levels, height_scale, level_ticks, lowest_quarter
from lossmap.charts.networks import (
    MODEL_COLOUR,
    MOST_NAMED,
    checkpoint_names,
    checkpoints,
    model_label,
    model_point,
)
from lossmap.charts.samples import take_sample
from lossmap.charts.tracks import tracks
from lossmap.charts.views import View
from lossmap.formats import json_bytes
from lossmap.landscape import Landscape
from lossmap_kernels.errors import InputError

_MOST_CELLS = 1001**2
_MOST_ROWS = 1000
_MOST_INPUTS = 1000


def explorer_json(land: Landscape, data: Any) -> bytes:
    """Everything that the explorer draws, beside the JSON reply."""
    chart = steps_chart(land, list(land.axes)) | {"fit": _any_fit(land, data)}
    if land.loss is not None:
        drawable = len(land.axes) <= 2 and captions.swept_axes(land) == list(land.axes)
        if not drawable or land.loss.size > _MOST_CELLS:
            raise InputError(
                f"format: a chart has one or two axes with several values each, and at most {_MOST_CELLS:,} "
                "cells. Change the grid, or ask for html."
            )
        chart |= surface_chart(View(land, list(land.axes), list(land.axes.values()), land.loss))
    return json_bytes(chart)


def _any_fit(land: Landscape, data: Any) -> Chart:
    """The landscape stands even if its fit cannot be drawn. That has only a caption, which says why."""
    try:
        if data is None and land.model.loss != "objective":
            raise InputError("Its data is no longer stored.")
        if land.network and not land.network.layers:
            raise InputError("The model is a PyTorch module.")
        sample = take_sample(land, data, _MOST_ROWS)
        if sample.dimensions > _MOST_INPUTS or (land.network and land.network.layers[-1].units > 1):
            raise InputError(f"The model has several outputs, or over {_MOST_INPUTS:,} inputs.")
        return fit_chart(sample)
    except InputError as error:
        return {"caption": f"The fit cannot be drawn. {error}"}


def steps_chart(land: Landscape, names: Sequence[str] = ()) -> Chart:
    """The best point and the paths, which are drawn by step and over a surface with these axes."""
    best = land.optimum or land.argmin
    return {
        "loss_name": captions.loss_name(land),
        "best": {"params": best.params, "loss": best.loss, "polished": best is land.optimum},
        "tracks": [
            vars(track) | {"label": track.label, "params": [track.params[name] for name in names]}
            for track in tracks(land, 2000)
        ],
    }


def surface_chart(view: View) -> Chart:
    """All but the axes' values and the cells, which a JSON reply has too."""
    land = view.land
    thinned = ". Thinned: each cell is the lowest of its block" if view.thinned else ""
    height, points, model = height_scale(view.cells), checkpoints(land), model_point(land)
    names = checkpoint_names(land, points) if len(points) <= MOST_NAMED else [""] * len(points)
    chart: Chart = {
        "title": captions.model_line(land),
        "caption": captions.kind_line(land, view.names) + thinned,
        "labels": view.labels,
        "height": height,
        "checkpoints": [
            {"params": point.params, "loss": point.loss, "label": name}
            for point, name in zip(points, names, strict=True)
        ],
        "own": model and {"params": model.params, "loss": model.loss, "colour": MODEL_COLOUR},
        "legend": [{"shape": shape, "label": label} for shape, label in _legend(view)],
    }
    if len(view.names) == 1:
        return chart | {"intervals": intervals(view), "interval_opacity": interval_opacity(view)}
    levels = contour_levels(view.cells)
    return chart | {
        "bands": len(levels) - 1,
        "positions": band_position(view.cells, levels).round(3),
        "ticks": list(level_ticks(levels).items()),
        "regions": regions(view),
        "lowest_quarter": lowest_quarter(height.relief(view.cells)),
    }


def _legend(view: View) -> list[tuple[str, str]]:
    """Each entry's shape, a class in `web/charts.css`, and its label."""
    land = view.land
    best = land.optimum or land.argmin
    label = captions.best_label(land, best, list(best.params), most=6, errors=getattr(best, "stderr", None))
    entries = [("star", re.sub(" ([=±]) ", "\xa0\\1\xa0", label))]  # No line break inside an assignment.
    if len(view.names) == 1:
        entries += [("band", label) for label in intervals_labels(view)]
    elif shown := regions(view):
        entries.append(("region", regions_label(shown)))
    if np.isnan(view.cells).any():
        entries.append(("blank", "Loss not finite"))
    if model := model_point(land):
        entries.append(("ring", model_label(model)))
    if checkpoints(land):
        entries.append(("square", "Checkpoints"))
    return entries
