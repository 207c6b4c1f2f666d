"""A surface in three dimensions, with the paths on it."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LightSource
from numpy.typing import ArrayLike

from lossmap.charts.captions import kind_line, loss_name, model_line
from lossmap.charts.levels import band_position, contour_levels, height_scale, lowest_quarter
from lossmap.charts.marks import BLANK
from lossmap.charts.surface_marks import point_marks
from lossmap.charts.tracks import tracks
from lossmap.charts.views import lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.marks import draw_marks, draw_paths
from lossmap.plots.style import COLOUR_MAP, LABEL, RULE, TICKS, heading, legend, literal, span
from lossmap_kernels.arrays import Array

_AZIMUTHS = {(0, 0): -125, (1, 0): -55, (0, 1): 125, (1, 1): 55}


def draw_surface(ax: Any, land: Landscape, names: list[str]) -> None:
    view = lowest_view(land, names, 90)
    height, levels = height_scale(view.cells), contour_levels(view.cells)
    x, y = np.meshgrid(*view.places, indexing="ij")
    is_plain = not (height.log or height.is_extreme)

    def lift(loss: ArrayLike) -> Array:
        return np.clip(loss, height.low, height.high) if is_plain else height.relief(loss)

    z, relief = lift(view.cells), np.nan_to_num(height.relief(view.cells))
    colours = colormaps[COLOUR_MAP](band_position(view.cells, levels) / (len(levels) - 1))
    light = LightSource(250, 55).hillshade(relief, dx=1 / len(x), dy=1 / len(x.T))
    colours[..., :3] *= (0.8 + 0.2 * light)[..., None]
    ax.computed_zorder = False  # Paths stay visible where a ridge is in front of them.
    every_cell = {"rstride": 1, "cstride": 1}
    ax.plot_surface(x, y, z, facecolors=colours, shade=False, linewidth=0.3, rasterized=True, **every_cell)
    entries = draw_marks(ax, point_marks(view), lift) + draw_paths(ax, tracks(land), view, lift)

    for axis, label in zip((ax.xaxis, ax.yaxis, ax.zaxis), (*view.labels, loss_name(land)), strict=True):
        axis.set_label_text(literal(label, 32), **LABEL)
        axis.set_pane_color("white")
        axis.line.set_color(RULE)
        axis._axinfo["grid"]["color"] = BLANK  # 3-D axes have no public setting for it.
    for which, places, log in zip("xy", view.places, view.log, strict=True):
        span(ax, which, places, log, 6)
    span(ax, "z", lift([height.low, height.high]), False, 6)
    ax.minorticks_off()
    if not is_plain:
        ax.set_zticks([lift(loss) for loss, _ in height.ticks()], [text for _, text in height.ticks()])
    ax.tick_params(pad=1, **TICKS)
    ax.view_init(elev=32, azim=_AZIMUTHS[lowest_quarter(relief)])
    ax.set_box_aspect((4, 4, 2.7), zoom=0.94)
    heading(ax, model_line(land), kind_line(land, names))
    legend(ax, entries, drop=0.1)
