"""Loss as a line: along one axis, and by the steps of a descent."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lossmap.charts.captions import floor_label, kind_line, loss_name, model_line
from lossmap.charts.confidence import interval_opacity, intervals, intervals_labels
from lossmap.charts.levels import Height, curve_scale, steps_scale
from lossmap.charts.tracks import tracks
from lossmap.charts.variants import as_tested
from lossmap.charts.views import View, lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.marks import mark_best, mark_path
from lossmap.plots.networks import mark_barrier, mark_network
from lossmap.plots.style import ACCENT, BLANK, MUTED, dress, heading, legend, literal, loss_range, span


def draw_curve(ax: Axes, land: Landscape, name: str) -> Height:
    views = [lowest_view(each, [name], 2000) for each in (land, *[as_tested(land)] * bool(land.test_argmin))]
    entries, height = trace_curve(ax, *views), curve_scale(views)
    entries += [mark_path(ax, track, views[0], height.place) for track in tracks(land)]
    entries += mark_network(ax, views[0], height.place) + mark_barrier(ax, views[0], height.place)
    heading(ax, model_line(land), kind_line(land, [name]), 52)
    legend(ax, entries)
    return height


def trace_curve(ax: Axes, view: View, test: View | None = None) -> list[Artist]:
    """The loss along a view's one axis, with its minimum and confidence intervals."""
    (places,), (log,) = view.places, view.log
    height = curve_scale([view, test] if test else [view])
    span(ax, "x", places, log)
    loss_range(ax, height)
    dress(ax, view.labels[0], loss_name(view.land))
    lines = ax.plot(places, height.place(view.cells), color=ACCENT, linewidth=1.8, label="Training")
    entries: list[Artist] = [mark_best(ax, view, height.place)]
    if test is not None:
        lines += ax.plot(*test.places, height.place(test.cells), "--", color="#35a779", label="Test")
        entries += lines
    if (blank := np.isnan(view.cells)).any():
        band = {"transform": ax.get_xaxis_transform(), "color": BLANK, "label": "Loss not finite"}
        entries.append(ax.fill_between(places, 0, 1, where=blank, **band))  # type: ignore[arg-type]
    shade: dict[str, Any] = {"color": ACCENT, "alpha": interval_opacity(view), "linewidth": 0}
    for ends in intervals(view):
        ax.axvspan(*ends, **shade)
    return entries + [Patch(label=label, **shade) for label in intervals_labels(view)]


def draw_steps(ax: Axes, land: Landscape) -> None:
    paths, best = tracks(land), (land.optimum or land.argmin).loss
    height = steps_scale(best, paths)
    loss_range(ax, height)
    entries: list[Artist] = []
    for track in paths:
        label = literal(track.label)
        entries += ax.plot(track.step, height.place(track.loss), color=track.colour, label=label)
        if track.test_loss is not None:
            tested, label = height.place(track.test_loss), literal(f"{track.name}, test loss")
            entries += ax.plot(track.step, tested, "--", color=track.colour, label=label)
    is_drawn = best >= height.low
    look: dict[str, Any] = {"color": MUTED, "linewidth": 1, "linestyle": ":" if is_drawn else ""}
    entries.append(ax.axhline(float(height.place(best)), label=floor_label(land, is_drawn), **look))
    ax.set_xlim(0, max(1, *(track.step[-1] for track in paths)))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    dress(ax, paths[0].unit, loss_name(land))
    heading(ax, model_line(land), kind_line(land))
    legend(ax, entries)
