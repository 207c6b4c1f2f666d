"""Pictures of a landscape: matplotlib figures, an animation and an interactive page."""

from importlib.util import find_spec

from lossmap_kernels.errors import NotInstalledError

if find_spec("matplotlib") is None:
    raise NotInstalledError("Plotting needs matplotlib. Run `pip install matplotlib`.")

from lossmap.plots.comparison import compare
from lossmap.plots.files import SUFFIXES, save_plot
from lossmap.plots.fit_options import FitOptions
from lossmap.plots.kinds import KINDS, plot
from lossmap.plots.page import html_text
from lossmap.plots.still import png_bytes
from lossmap.plots.summary import summary_html

__all__ = [
    "KINDS",
    "SUFFIXES",
    "FitOptions",
    "compare",
    "html_text",
    "plot",
    "png_bytes",
    "save_plot",
    "summary_html",
]
