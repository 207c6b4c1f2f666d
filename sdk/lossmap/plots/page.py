"""One self-contained interactive HTML file, drawn by the same modules as the explorer."""

from base64 import b64encode
from html import escape
from importlib.resources import files
from itertools import combinations
from typing import Any

import numpy as np

from lossmap.charts.captions import model_line, swept_axes, unpenalised
from lossmap.charts.content import steps_chart, surface_chart
from lossmap.charts.fit_content import Chart, fit_chart
from lossmap.charts.networks import barrier
from lossmap.charts.samples import any_sample
from lossmap.charts.views import lowest_view
from lossmap.formats import json_bytes
from lossmap.landscape import Landscape
from lossmap.plots.summary import findings_html, picture_html

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data: blob:"
)


def html_text(land: Landscape, data: Any = None) -> str:
    """A page that needs no server and no network. With data, it holds the rows that it draws."""
    data = land._data if data is None else data
    sample = any_sample(land, data)
    fit = fit_chart(sample, banded=True) if sample is not None and sample.has_curve else None
    stills = {
        "fit": sample is not None and fit is None,
        "basins": land.basins is not None and len(swept_axes(land)) > 1,
        "spectrum": bool(land.network and land.network.curvature),
        "curve": barrier(land) is not None and bool(swept_axes(land)),
    }
    images = (picture_html(land, kind, data, f"The {kind} plot") for kind in stills if stills[kind])
    pictures = "".join(f'<section class="card">{image}</section>' for image in images)
    content = {"views": _views(land), "steps": steps_chart(land), "fit": fit}
    web = files("lossmap.charts") / "web"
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
    return json_bytes(value).decode().replace("<", r"\u003c")


def _views(land: Landscape) -> list[Chart]:
    swept = swept_axes(land)
    if land.loss is None or not swept:
        return []
    groups = list(combinations(swept, min(2, len(swept))))
    most = 2000 if len(swept) == 1 else 250 if len(groups) == 1 else 120
    views = []
    for names in groups:
        for test in (False, True) if land.test_loss is not None else (False,):
            shown = _as_tested(land) if test else land
            view = lowest_view(shown, names, most, test=test)
            if np.isnan(view.cells).all():
                continue
            label = [" × ".join(names)] if len(groups) > 1 else []
            label += ["test" if test else "training"] if land.test_loss is not None else []
            axes = [{"name": name, "values": values} for name, values in zip(names, view.points, strict=True)]
            cells = {"label": ", ".join(label), "axes": axes, "scales": land.scales, "loss": view.cells}
            views.append(cells | steps_chart(shown, names) | surface_chart(view))
    return views


def _as_tested(land: Landscape) -> Landscape:
    """What was found on the training rows has no place on the test surface."""
    argmin = land.test_argmin or land.argmin
    found: dict[str, Any] = {"argmin": argmin, "optimum": None, "confidence": None, "descent": []}
    if network := land.network:
        centre, *points = (
            each.model_copy(update={"loss": each.test_loss}) for each in (network.centre, *network.points)
        )
        found["network"] = network.model_copy(update={"centre": centre, "points": points})
    return unpenalised(land).model_copy(update=found)
