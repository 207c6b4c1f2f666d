"""A picture as a file, in the format that its name asks for."""

from os import PathLike
from pathlib import Path
from typing import Any

from lossmap.landscape import Landscape
from lossmap.plots.animation import gif_bytes
from lossmap.plots.kinds import Names
from lossmap.plots.page import html_text
from lossmap.plots.still import DRAWING, still_bytes
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.threads import holding

SUFFIXES = (".png", ".pdf", ".svg", ".html", ".gif")


def save_plot(
    land: Landscape,
    path: str | PathLike[str],
    kind: str | None = None,
    data: Any = None,
    *,
    axes: Names = None,
    **options: Any,
) -> None:
    """Write a picture in the format of the path's suffix: one of `SUFFIXES`. `options` are for `fit`."""
    file = Path(path)
    suffix = file.suffix.lower()
    if suffix not in SUFFIXES:
        remedy = f"End it with one of {listing(SUFFIXES)}."
        raise InputError(f"plot: cannot tell the format of {file.name!r}. {remedy}")
    if suffix in (".html", ".gif") and (kind is not None or options):
        field = "kind" if kind is not None else next(iter(options))
        remedy = f"Leave {field} out, or save a png, pdf or svg."
        raise InputError(f"{field}: a {suffix} file has its own layout. {remedy}")
    if suffix == ".html":
        if axes is not None:
            raise InputError("axes: an .html file offers every pair of axes. Leave axes out.")
        file.write_bytes(html_text(land, data).encode())
    elif suffix == ".gif":
        with holding(DRAWING):
            file.write_bytes(gif_bytes(land, data, axes))
    else:
        file.write_bytes(still_bytes(land, kind, data, axes, suffix[1:], **options))
