"""A landscape's findings as HTML, for a notebook and for the exported page."""

from base64 import b64encode
from contextlib import suppress
from html import escape
from typing import Any

from lossmap.charts.captions import assignments, kind_line, loss_name, model_line, number
from lossmap.charts.tracks import tracks
from lossmap.landscape import Landscape
from lossmap.plots.still import png_bytes
from lossmap_kernels.errors import InputError, listing

_CELL = "text-align:left;vertical-align:top;padding:3px 16px 3px 0"


def summary_html(land: Landscape) -> str:
    """The findings beside the default picture."""
    picture = ""
    with suppress(InputError):  # With no surface, descent or data there is nothing to draw.
        picture = picture_html(land, None, None, kind_line(land))
    # The classes keep a notebook's MathJax away from dollar signs in names.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:8px 24px">'
        f'<div style="flex:0 1 640px">{picture}</div>'
        f'<div style="flex:1 1 300px"><p><b>{escape(model_line(land))}</b></p>{findings_html(land)}</div>'
        "</div>"
    )


def picture_html(land: Landscape, kind: str | None, data: Any, description: str) -> str:
    content = b64encode(png_bytes(land, kind, data)).decode()
    return f'<img alt="{escape(description)}" style="max-width:100%" src="data:image/png;base64,{content}">'


def findings_html(land: Landscape) -> str:
    rows = "".join(
        f'<tr><th style="{_CELL};white-space:nowrap">{escape(name)}</th>'
        f'<td style="{_CELL}">{escape(text)}</td></tr>'
        for name, text in _findings(land)
    )
    return f"<table>{rows}</table>"


def _findings(land: Landscape) -> list[tuple[str, str]]:
    ranges = (f"{name} from {number(v[0])} to {number(v[-1])} ({len(v):,})" for name, v in land.axes.items())
    found = [("Grid", listing(ranges)), ("Kind", kind_line(land)), ("Loss", loss_name(land))]
    found.append(("Lowest cell", f"{number(land.argmin.loss, 6)} at {assignments(land.argmin.params, 12)}"))
    if best := land.optimum:
        params = assignments(best.params, most=12, digits=6, errors=best.stderr)
        found.append(("Optimum", f"{number(best.loss, 6)} at {params}"))
    if land.argmin.test_loss is not None:
        found.append(("Test loss", f"{number(land.argmin.test_loss, 6)} at the lowest cell"))
    for name, share in (("Accuracy", land.argmin.accuracy), ("Test accuracy", land.argmin.test_accuracy)):
        if share is not None:
            found.append((name, f"{share:.1%} at the lowest cell"))
    if land.minima and len(land.minima) > 1:
        found.append(("Minima", f"{len(land.minima)} distinct"))
    found += [("Descent", f"{track.label}, loss {number(track.loss[-1])}") for track in tracks(land)[:8]]
    found += [("Note", note.message) for note in land.notes]
    run = land.run
    work = f"{run.cells:,} cells × {run.rows:,} rows in {number(run.seconds, 2)} s"
    return [*found, ("Run", f"{work} ({run.method}, {run.backend}, {run.dtype})")]
