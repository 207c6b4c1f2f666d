"""One picture as bytes. Nothing here touches pyplot, so a server's threads may call it."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lossmap.landscape import Landscape
from lossmap.plots.kinds import Names, draw
from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.threads import check_cancelled, holding

DRAWING = fork_safe_lock()
"""Figures are independent, but all share one parser for the exponents on log axes."""


def png_bytes(land: Landscape, kind: str | None = None, data: Any = None, **options: Any) -> bytes:
    return still_bytes(land, kind, data, None, "png", **options)


def still_bytes(
    land: Landscape, kind: str | None, data: Any, axes: Names, form: str, /, **options: Any
) -> bytes:
    file = BytesIO()
    with holding(DRAWING):
        panels = np.ravel(draw(land, kind, None, data, axes, Figure, **options))
        check_cancelled()
        panels[0].figure.savefig(file, format=form, dpi=150)
    return file.getvalue()
