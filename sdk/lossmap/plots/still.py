"""One picture as bytes. Nothing here touches pyplot, so a server's threads may call it."""

from io import BytesIO
from threading import Lock
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lossmap.landscape import Landscape
from lossmap.plots.kinds import Names, draw

DRAWING = Lock()
"""Figures are independent, but all share one parser for the exponents on log axes."""


def png_bytes(land: Landscape, kind: str | None = None, data: Any = None) -> bytes:
    return still_bytes(land, kind, data, None, "png")


def still_bytes(land: Landscape, kind: str | None, data: Any, axes: Names, form: str) -> bytes:
    file = BytesIO()
    with DRAWING:
        np.ravel(draw(land, kind, None, data, axes, Figure))[0].figure.savefig(file, format=form, dpi=150)
    return file.getvalue()
