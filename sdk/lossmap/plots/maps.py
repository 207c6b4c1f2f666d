"""A surface from above: filled contours, train beside test, accuracy, the basin map and the corner plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from lossmap.charts.basins import TITLE, basin_picture
from lossmap.charts.captions import kind_line, loss_name, model_line, sheet_headings
from lossmap.charts.levels import contour_levels, level_ticks
from lossmap.charts.surface_marks import map_marks, point_marks, tested_marks
from lossmap.charts.tracks import tracks
from lossmap.charts.variants import as_tested
from lossmap.charts.views import View, lowest_view, sampled_view
from lossmap.landscape import Landscape
from lossmap.plots.curves import trace_curve
from lossmap.plots.marks import draw_marks, draw_paths
from lossmap.plots.style import COLOUR_MAP, HATCHED, LEGEND, colour_bar, dress, heading, legend, span

_RINGS: dict[str, Any] = {"colors": "black", "alpha": 0.18, "linewidths": 0.5}


def draw_contour(ax: Axes, land: Landscape, names: list[str]) -> None:
    view = lowest_view(land, names)
    fill_alike([ax], [view], loss_name(land))
    heading(ax, model_line(land), kind_line(land, names))
    legend(ax, _mark_all(ax, view))


def draw_train_test(train_ax: Axes, test_ax: Axes, land: Landscape, names: list[str]) -> None:
    train, test = lowest_view(land, names), lowest_view(as_tested(land), names)
    fill_alike([train_ax, test_ax], [train, test], loss_name(test.land))
    legend(train_ax, _mark_all(train_ax, train))
    legend(test_ax, draw_marks(test_ax, tested_marks(test, land)))
    training, testing = sheet_headings(land)
    heading(train_ax, training, model_line(land), 48)
    heading(test_ax, testing, kind_line(test.land, names), 48)


def draw_accuracy(ax: Axes, land: Landscape, names: list[str]) -> None:
    tested = land.test_accuracy is not None
    shares = land.test_accuracy if tested else land.accuracy
    assert shares is not None
    view = sampled_view(land, shares, names)
    _frame(ax, view)
    # Reversed, so that dark is good here as it is for the loss.
    mesh = ax.pcolormesh(*view.places, 100 * view.cells.T, cmap=f"{COLOUR_MAP}_r", rasterized=True)
    colour_bar(ax, mesh, f"{'test ' if tested else ''}accuracy (%)")
    heading(ax, model_line(land), kind_line(land, names, "At the argmin of"))
    legend(ax, draw_marks(ax, point_marks(view)) + draw_paths(ax, tracks(land), view))


def draw_basins(ax: Axes, land: Landscape, names: list[str]) -> None:
    picture = basin_picture(land, names)
    view = picture.view
    _frame(ax, view)
    ax.pcolormesh(*view.places, picture.palette[picture.colours.T], rasterized=True)
    heading(ax, TITLE, picture.caption)
    legend(ax, draw_marks(ax, picture.marks))
    for point in ax.lines:  # A descent may end outside the grid.
        point.set_clip_on(True)


def draw_corner(*flat: Axes, land: Landscape, names: list[str]) -> None:
    """Three or more axes: the lowest loss for each pair of them, and for each alone on the diagonal."""
    count = len(names)
    panels = np.array(flat).reshape(count, count)
    views = {(i, j): lowest_view(land, (names[j], names[i]), 200) for i in range(count) for j in range(i)}
    fill_alike([panels[place] for place in views], list(views.values()), loss_name(land), panels[0, -1])
    for (i, j), ax in np.ndenumerate(panels):
        if j > i:
            ax.set_axis_off()
            continue
        if j == i:
            trace_curve(ax, lowest_view(land, [names[i]], 1000))
            ax.set_ylabel("lowest loss" if i == 0 else "")
        else:
            entries = _mark_all(ax, views[i, j], tagged=False)
            if j > 0:
                ax.set_ylabel("")
                ax.tick_params(which="both", labelleft=False)
        if i < count - 1:
            ax.set_xlabel("")
            ax.tick_params(which="both", labelbottom=False)
    panels[0, 1].legend(handles=entries, loc="upper left", **LEGEND).set_in_layout(False)
    subtitle = "Each panel: the lowest loss over the other axes"
    heading(panels[0, 0], model_line(land), f"{kind_line(land)}. {subtitle}", 90)


def fill_alike(panels: Sequence[Axes], views: Sequence[View], label: str, spare: Axes | None = None) -> None:
    """Filled contours on one scale, so that colours compare. The bar is in a spare panel, or by the last.

    The hatched ground shows through where the loss is not finite.
    """
    levels = contour_levels(np.concatenate([view.cells.ravel() for view in views]))
    # The root of the excess loss is straight on the side of a bowl, so contours are smooth on a coarse grid.
    edges, ticks = np.sqrt(levels - levels[0]), level_ticks(levels)
    colours = colormaps[COLOUR_MAP](np.linspace(0, 1, len(levels) - 1))
    for ax, view in zip(panels, views, strict=True):
        _frame(ax, view)
        roots = np.sqrt(view.cells.clip(levels[0], levels[-1]) - levels[0]).clip(1e-9 * edges[1]).T
        filled = ax.contourf(*view.places, roots, edges, colors=colours, corner_mask=False)
        if len(inner := edges[(edges > np.nanmin(roots)) & (edges < np.nanmax(roots))]):
            ax.contour(*view.places, roots, inner, corner_mask=False, **_RINGS)
    bar = colour_bar(spare or panels[-1], filled, label, inside=spare is not None)
    bar.set_ticks(edges[list(ticks)].tolist(), labels=list(ticks.values()))


def _mark_all(ax: Axes, view: View, tagged: bool = True) -> list[Artist]:
    marks = [mark for mark in map_marks(view) if tagged or mark.shape != "tag"]
    return draw_marks(ax, marks) + draw_paths(ax, tracks(view.land), view)


def _frame(ax: Axes, view: View) -> None:
    for which, points, log in zip("xy", view.places, view.log, strict=True):
        span(ax, which, points, log)
    dress(ax, *view.labels, framed=True)
    if np.isnan(view.cells).any():
        ax.patch.set(**HATCHED)
