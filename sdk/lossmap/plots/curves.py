"""Loss as a line: along one axis, and by the steps of a descent."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lossmap.charts.captions import kind_line, loss_name, model_line
from lossmap.charts.levels import Height, curve_scale, steps_scale
from lossmap.charts.surface_marks import curve_marks, step_marks
from lossmap.charts.tracks import tracks
from lossmap.charts.variants import as_tested
from lossmap.charts.views import View, lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.marks import draw_marks, draw_paths
from lossmap.plots.style import HATCHED, STEPS, dress, heading, legend, loss_range, span


def draw_curve(ax: Axes, land: Landscape, names: list[str]) -> Height:
    views = [lowest_view(each, names, 2000) for each in (land, *[as_tested(land)] * bool(land.test_argmin))]
    entries, height = trace_curve(ax, *views), curve_scale(views)
    heading(ax, model_line(land), kind_line(land, names), 52)
    legend(ax, entries + draw_paths(ax, tracks(land), views[0], height.place))
    return height


def trace_curve(ax: Axes, view: View, *tests: View) -> list[Artist]:
    """The loss along a view's one axis, with its marks."""
    (places,), (log,), height = view.places, view.log, curve_scale([view, *tests])
    span(ax, "x", places, log)
    loss_range(ax, height)
    dress(ax, view.labels[0], loss_name(view.land))
    if (blank := np.isnan(view.cells)).any():
        ax.fill_between(places, 0, 1, blank.tolist(), transform=ax.get_xaxis_transform(), **HATCHED)
    return draw_marks(ax, curve_marks(view, *tests), height.place)


def draw_steps(ax: Axes, land: Landscape, names: list[str]) -> None:
    paths = tracks(land)
    height = steps_scale((land.optimum or land.argmin).loss, paths)
    loss_range(ax, height)
    ax.set_xlim(0, max(1, *(track.step[-1] for track in paths)))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=STEPS, integer=True))
    dress(ax, paths[0].unit, loss_name(land))
    heading(ax, model_line(land), kind_line(land))
    legend(ax, draw_marks(ax, step_marks(land, paths, height.low), height.place))
