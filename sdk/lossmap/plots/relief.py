"""A surface in three dimensions, with the paths on it."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LightSource
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from lossmap.charts.captions import kind_line, loss_name, model_line, number
from lossmap.charts.levels import band_position, contour_levels, height_scale, lowest_quarter
from lossmap.charts.rulers import straighten
from lossmap.charts.tracks import tracks
from lossmap.charts.views import lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.marks import mark_best, mark_path
from lossmap.plots.networks import mark_network
from lossmap.plots.style import BLANK, COLOUR_MAP, LABEL, RULE, STEPS, TICKS, heading, legend, literal
from lossmap_kernels.arrays import Array

_AZIMUTHS = {(0, 0): -125, (1, 0): -55, (0, 1): 125, (1, 1): 55}


def draw_surface(ax: Any, land: Landscape, names: list[str]) -> None:
    """Matplotlib's 3-D axes draw no log scale, so logarithms are plotted and the ticks relabelled."""
    view = lowest_view(land, names, 90)
    height, levels = height_scale(view.cells), contour_levels(view.cells)
    x, y = np.meshgrid(*map(straighten, view.places, view.log), indexing="ij")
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
    entries = [mark_best(ax, view, lift), *(mark_path(ax, track, view, lift) for track in tracks(land))]

    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), zlim=lift([height.low, height.high]))
    signs = [np.sign(places[0]) if log else 0 for places, log in zip(view.places, view.log, strict=True)]
    labels, spatial_axes = (*view.labels, loss_name(land)), (ax.xaxis, ax.yaxis, ax.zaxis)
    for axis, label, sign in zip(spatial_axes, labels, (*signs, 0), strict=True):
        _dress(axis, label, float(sign))
    if not is_plain:
        ax.set_zticks([lift(loss) for loss, _ in height.ticks()], [text for _, text in height.ticks()])
    ax.tick_params(pad=1, **TICKS)
    ax.view_init(elev=32, azim=_AZIMUTHS[lowest_quarter(relief)])
    ax.set_box_aspect((4, 4, 2.7), zoom=0.94)
    heading(ax, model_line(land), kind_line(land, names))
    legend(ax, [*entries, *mark_network(ax, view, lift)], drop=0.1)


def _dress(axis: Any, label: str, log_sign: float) -> None:
    axis.set_label_text(literal(label, 32), **LABEL)
    axis.set_major_locator(MaxNLocator(6, steps=STEPS, integer=bool(log_sign)))
    if log_sign:
        axis.set_major_formatter(lambda t, _: number(log_sign * 10 ** (log_sign * t), 3))
    axis.set_pane_color("white")
    axis.line.set_color(RULE)
    axis._axinfo["grid"]["color"] = BLANK  # 3-D axes have no public setting for it.
