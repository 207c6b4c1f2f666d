"""Pictures of a landscape: matplotlib figures, an animation and an interactive page."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lossmap_kernels.errors import require

require("Plotting", "matplotlib", "plotly")

if TYPE_CHECKING:
    from lossmap.plots.files import SUFFIXES, save_plot
    from lossmap.plots.kinds import KINDS, plot
    from lossmap.plots.page import html_text
    from lossmap.plots.still import png_bytes
    from lossmap.plots.summary import summary_html

__all__ = ["KINDS", "SUFFIXES", "html_text", "plot", "png_bytes", "save_plot", "summary_html"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the explorer's charts cost no matplotlib."""
    if name not in __all__:
        raise AttributeError(f"module 'lossmap.plots' has no attribute {name!r}")
    homes = (
        import_module(f"lossmap.plots.{home}") for home in ("kinds", "still", "summary", "page", "files")
    )
    return next(getattr(home, name) for home in homes if hasattr(home, name))
