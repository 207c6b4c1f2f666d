"""A surface in three dimensions, with the paths on it."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LightSource
from matplotlib.ticker import MaxNLocator

from lossmap.charts.captions import best_label, kind_line, loss_name, model_line, number
from lossmap.charts.levels import band_position, contour_levels, height_scale, lowest_quarter
from lossmap.charts.tracks import tracks
from lossmap.charts.views import lowest_view, straighten
from lossmap.landscape import Landscape
from lossmap.plots.marks import mark_path, mark_point
from lossmap.plots.networks import mark_network
from lossmap.plots.style import BLANK, COLOUR_MAP, LABEL, RULE, STEPS, TICKS, heading, legend, literal

_AZIMUTHS = {(0, 0): -125, (1, 0): -55, (0, 1): 125, (1, 1): 55}


def draw_surface(ax: Any, land: Landscape, names: list[str]) -> None:
    """Matplotlib's 3-D axes draw no log scale, so logarithms are plotted and the ticks relabelled."""
    view = lowest_view(land, names, 90)
    height, levels = height_scale(view.cells), contour_levels(view.cells)
    lift, relief = height.lift, height.relief(view.cells)

    x, y = np.meshgrid(*map(straighten, view.points, view.log), indexing="ij")
    z = lift(view.cells)
    colours = colormaps[COLOUR_MAP](band_position(view.cells, levels) / (len(levels) - 1))
    light = LightSource(250, 55).hillshade(relief, dx=1 / len(x), dy=1 / len(x.T))
    colours[..., :3] *= (0.8 + 0.2 * light)[..., None]
    ax.computed_zorder = False  # Paths stay visible where a ridge is in front of them.
    every_cell = {"rstride": 1, "cstride": 1}
    ax.plot_surface(x, y, z, facecolors=colours, shade=False, linewidth=0.3, rasterized=True, **every_cell)

    best = land.optimum or land.argmin
    place = [straighten(np.array(best.params[name]), log) for name, log in zip(names, view.log, strict=True)]
    label = best_label(land, best, names)
    entries: list[Any] = [mark_point(ax, [*map(float, place), float(lift(best.loss))], label)]
    for track in tracks(land):
        flat = track.coordinates(view)
        inside = np.all([(c >= p[0]) & (c <= p[-1]) for c, p in zip(flat, view.points, strict=True)], axis=0)
        spatial = [*map(straighten, flat, view.log), lift(track.loss)]
        entries.append(mark_path(ax, track, [np.where(inside, c, np.nan) for c in spatial]))
    entries += mark_network(ax, view, height)

    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), zlim=lift([height.low, height.high]))
    signs = [np.sign(points[0]) if log else 0 for points, log in zip(view.points, view.log, strict=True)]
    labels, spatial_axes = (*view.labels, loss_name(land)), (ax.xaxis, ax.yaxis, ax.zaxis)
    for axis, label, sign in zip(spatial_axes, labels, (*signs, height.log), strict=True):
        _dress(axis, label, float(sign))
    if height.base:
        ax.set_zticks(lift(height.ticks()), [number(tick, 15) for tick in height.ticks()])
    ax.tick_params(pad=1, **TICKS)
    ax.view_init(elev=32, azim=_AZIMUTHS[lowest_quarter(relief)])
    ax.set_box_aspect((4, 4, 2.7), zoom=0.94)
    heading(ax, model_line(land), kind_line(land, names))
    legend(ax, entries, drop=0.1)


def _dress(axis: Any, label: str, log_sign: float) -> None:
    axis.set_label_text(literal(label, 32), **LABEL)
    axis.set_major_locator(MaxNLocator(6, steps=STEPS, integer=bool(log_sign)))
    if log_sign:
        axis.set_major_formatter(lambda t, _: number(log_sign * 10 ** (log_sign * t), 3))
    axis.set_pane_color("white")
    axis.line.set_color(RULE)
    axis._axinfo["grid"]["color"] = BLANK  # 3-D axes have no public setting for it.
