"""A landscape's findings as HTML, for a notebook and for the exported page."""

from base64 import b64encode
from contextlib import suppress
from html import escape
from typing import Any

from lossmap.account.entries import account
from lossmap.account.quantities import QuantityTable, Row
from lossmap.charts.captions import kind_line, model_line
from lossmap.landscape import Landscape
from lossmap.plots.still import png_bytes
from lossmap_kernels.errors import InputError

_CELL = "text-align:left;vertical-align:top;padding:3px 16px 3px 0"
_NUMBER = "text-align:right;white-space:pre;font-family:monospace;padding:1px 0 1px 20px"
_NAME = "text-align:left;padding:1px 0;overflow-wrap:normal"


def summary_html(land: Landscape) -> str:
    """The findings beside the default picture."""
    picture = ""
    with suppress(InputError):  # With no surface, descent or data there is nothing to draw.
        picture = picture_html(land, None, None, kind_line(land))
    # The classes keep a notebook's MathJax away from dollar signs in names.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:8px 24px">'
        f'<div style="flex:0 1 640px">{picture}</div>'
        f'<div style="flex:1 1 480px"><p><b>{escape(model_line(land))}</b></p>{findings_html(land)}</div>'
        "</div>"
    )


def picture_html(land: Landscape, kind: str | None, data: Any, description: str) -> str:
    content = b64encode(png_bytes(land, kind, data)).decode()
    return f'<img alt="{escape(description)}" style="max-width:100%" src="data:image/png;base64,{content}">'


def findings_html(land: Landscape) -> str:
    rows = "".join(
        f'<tr><th style="{_CELL};white-space:nowrap">{escape(name)}</th>'
        f'<td style="{_CELL}">{_content_html(content)}</td></tr>'
        for name, content in account(land)
    )
    return f"<table>{rows}</table>"


def _content_html(content: str | QuantityTable) -> str:
    if isinstance(content, str):
        return escape(content)
    columns = len(content.header)
    rows = [
        _row_html(content.header, "th", columns),
        *(_row_html(row, "td", columns) for row in content.rows),
    ]
    return f'<div style="overflow-x:auto"><table class="quantities">{"".join(rows)}</table></div>'


def _row_html(row: Row, tag: str, columns: int) -> str:
    name, *numbers = map(escape, row)
    first = f'<{tag} style="{_NAME}" colspan="{columns - len(numbers)}">{name}</{tag}>'
    rest = "".join(f'<{tag} style="{_NUMBER}">{number}</{tag}>' for number in numbers)
    return f"<tr>{first}{rest}</tr>"
