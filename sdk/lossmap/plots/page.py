"""One self-contained interactive HTML file, drawn by the same modules as the explorer."""

from base64 import b64encode
from html import escape
from importlib.resources import files
from typing import Any

from lossmap.charts.captions import model_line
from lossmap.charts.content import board_chart
from lossmap.charts.fit_content import fit_chart
from lossmap.charts.sampling import any_sample
from lossmap.formats import json_bytes
from lossmap.landscape import Landscape
from lossmap.plots.summary import findings_html, picture_html
from lossmap_kernels.errors import require

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data: blob:"
)


def html_text(land: Landscape, data: Any = None) -> str:
    """A page that needs no server and no network. With data, it holds the rows that it draws."""
    require("An HTML page", "plotly")
    sample = any_sample(land, data)
    fit = fit_chart(sample) if sample is not None and sample.has_curve else None
    stills = {
        "fit": sample is not None and fit is None,
        "spectrum": bool(land.network and land.network.curvature),
    }
    images = (picture_html(land, kind, data, f"The {kind} plot") for kind in stills if stills[kind])
    pictures = "".join(f'<section class="card">{image}</section>' for image in images)
    content = board_chart(land) | {"fit": fit}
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
<section class="card" id="values" hidden></section>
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
