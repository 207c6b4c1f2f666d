"""One self-contained interactive HTML file, drawn by the same modules as the explorer."""

from base64 import b64encode
from html import escape
from importlib.resources import files
from itertools import combinations
from typing import Any

import numpy as np
import orjson

from lossmap.landscape import Landscape
from lossmap.plots.captions import kind_line, model_line, swept_axes
from lossmap.plots.fits import descent_stages
from lossmap.plots.samples import Sample, take_sample
from lossmap.plots.summary import findings_html, picture_html
from lossmap.plots.tracks import tracks
from lossmap.plots.views import lowest_view

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data: blob:"
)


def html_text(land: Landscape, data: Any = None) -> str:
    """A page that needs no server and no network. With data, it holds the rows that it draws."""
    data = land._data if data is None else data
    sample = None if data is None else take_sample(land, data)
    fit = _fit(sample) if sample is not None and sample.has_curve else None
    stills = {
        "fit": sample is not None and fit is None,
        "basins": land.basins is not None and len(swept_axes(land)) > 1,
    }
    pictures = "".join(
        f'<section class="card">{picture_html(land, kind, data, f"The {kind} plot")}</section>'
        for kind, wanted in stills.items()
        if wanted
    )
    content = {"views": _views(land), "whole": _reply(land, list(land.axes)), "fit": fit}
    web = files("lossmap.plots") / "web"
    # A module in a data: URL has no folder to be relative to, so its imports go through the import map.
    modules = {
        f"charts/{file.name}": "data:text/javascript;charset=utf-8;base64,"
        + b64encode(file.read_bytes().replace(b'from "./', b'from "charts/')).decode()
        for file in web.iterdir()
        if file.name.endswith(".js")
    }
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(model_line(land))} · lossmap</title>
<style>{(web / "charts.css").read_text("utf-8")}</style>
</head>
<body class="report">
<main class="board">
<section class="card lead" id="landscape" hidden></section>
<section class="card" id="fit" hidden></section>
<section class="card" id="steps" hidden></section>
{pictures}
<section class="card findings"><h2>Findings</h2>{findings_html(land)}</section>
</main>
<script type="application/json" id="content">{_embedded(content)}</script>
<script>{(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")}</script>
<script type="importmap">{_embedded({"imports": modules})}</script>
<script type="module">import "charts/report.js";</script>
</body>
</html>
"""


def _embedded(value: Any) -> str:
    """JSON in which no name can close the script element around it."""
    return orjson.dumps(value, default=lambda array: array.tolist()).decode().replace("<", r"\u003c")


def _views(land: Landscape) -> list[dict[str, Any]]:
    swept = swept_axes(land)
    if land.loss is None or not swept:
        return []
    groups = list(combinations(swept, min(2, len(swept))))
    most = 2000 if len(swept) == 1 else 250 if len(groups) == 1 else 120
    views = []
    for names in groups:
        for test in (False, True) if land.test_loss is not None else (False,):
            view = lowest_view(land, names, most, test=test)
            if np.isnan(view.cells).all():
                continue
            reply = _reply(land, list(names)) | {"loss": view.cells}
            reply["axes"] = [{"name": n, "values": v} for n, v in zip(names, view.points, strict=True)]
            if test and land.test_argmin is not None:
                reply |= {
                    "argmin": land.test_argmin.model_dump(),
                    "optimum": None,
                    "confidence": None,
                    "descent": [],
                }
            label = [" × ".join(names)] if len(groups) > 1 else []
            label += ["test" if test else "training"] if land.test_loss is not None else []
            thinned = ". Thinned: each cell is the lowest of its block" if view.thinned else ""
            caption = kind_line(land, names) + thinned
            views.append(
                {"label": ", ".join(label), "caption": caption, "labels": view.labels, "land": reply}
            )
    return views


def _reply(land: Landscape, names: list[str]) -> dict[str, Any]:
    """What the charts read of a JSON reply, as if the grid had only these axes."""
    reply = land.model_dump(include={"scales", "model", "argmin", "optimum", "confidence"})
    reply["descent"] = [
        {
            "optimizer": track.name,
            "status": track.status,
            "path": np.column_stack([track.params[name] for name in names]),
            "step": track.step,
            "loss": track.loss,
            "test_loss": track.test_loss,
        }
        for track in tracks(land, 2000)
    ]
    if land.network is not None:
        points = [point.model_dump() for point in land.network.points]
        reply["network"] = {"points": points, "training": land.network.training is not None}
    return reply


def _fit(sample: Sample) -> dict[str, Any]:
    ((name, x),), dense = sample.inputs.items(), sample.curve_inputs()
    frame = {
        "mode": "curve",
        "labels": [name, sample.land.model.target],
        "classes": sample.land.model.classes,
        "rows": sample.rows,
        "x": x.ravel(),
        "y": sample.target,
        "across": dense[name],
    }
    series = [
        {"label": c.label, "colour": c.colour, "values": sample.predict(c.params, dense).ravel()}
        for c in descent_stages(sample.land)
    ]
    return {"frame": frame, "series": series}
