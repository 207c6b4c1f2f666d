"""Loss as a line: along one axis, and by the steps of a descent."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lossmap.charts.captions import kind_line, loss_name, model_line, number
from lossmap.charts.confidence import interval_opacity, intervals, intervals_labels
from lossmap.charts.levels import Height, height_scale, steps_scale
from lossmap.charts.tracks import tracks
from lossmap.charts.views import View, lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.marks import mark_best, mark_path
from lossmap.plots.networks import mark_barrier, mark_network
from lossmap.plots.style import ACCENT, BLANK, MUTED, dress, heading, legend, literal, loss_range, span
from lossmap_kernels.arrays import Array


def draw_curve(ax: Axes, land: Landscape, name: str) -> None:
    view = lowest_view(land, [name], 2000)
    test = None if land.test_loss is None else lowest_view(land, [name], 2000, test=True)
    entries = trace_curve(ax, view, test)
    for track in tracks(land):
        # Only dots: lines between a descent's steps would be chords across the curve.
        entries.append(mark_path(ax, track, [*track.coordinates(view), track.loss], joined=False))
    entries += mark_network(ax, view) + mark_barrier(ax, land)
    heading(ax, model_line(land), kind_line(land, [name]), 52)
    legend(ax, entries)


def trace_curve(ax: Axes, view: View, test: View | None = None) -> list[Artist]:
    """The loss along a view's one axis, with its minimum and confidence intervals."""
    (points,), (log,) = view.points, view.log
    height = height_scale(view.cells if test is None else np.concatenate([view.cells, test.cells]))
    span(ax, "x", points, log)
    loss_range(ax, height)
    dress(ax, view.labels[0], loss_name(view.land))
    lines = ax.plot(points, _drawable(view.cells, height), color=ACCENT, linewidth=1.8, label="Training")
    entries: list[Artist] = [mark_best(ax, view, height.low)]
    if test is not None:
        lines += ax.plot(*test.points, _drawable(test.cells, height), "--", color="#35a779", label="Test")
        entries += lines
    if (blank := np.isnan(view.cells)).any():
        band = {"transform": ax.get_xaxis_transform(), "color": BLANK, "label": "Loss not finite"}
        entries.append(ax.fill_between(points, 0, 1, where=blank, **band))  # type: ignore[arg-type]
    shade: dict[str, Any] = {"color": ACCENT, "alpha": interval_opacity(view), "linewidth": 0}
    for ends in intervals(view):
        ax.axvspan(*ends, **shade)
    return entries + [Patch(label=label, **shade) for label in intervals_labels(view)]


def draw_steps(ax: Axes, land: Landscape) -> None:
    paths = tracks(land)
    best = (land.optimum or land.argmin).loss
    series = [t.loss if t.test_loss is None else np.append(t.loss, t.test_loss) for t in paths]
    sound = [own[:1] if t.status == "diverged" else own for t, own in zip(paths, series, strict=True)]
    all_diverged = all(track.status == "diverged" for track in paths)
    height = steps_scale(np.concatenate([[best], *series]), np.concatenate([[best], *sound]), all_diverged)
    loss_range(ax, height)
    entries: list[Artist] = []
    for track in paths:
        label = literal(track.label)
        entries += ax.plot(track.step, _drawable(track.loss, height), color=track.colour, label=label)
        if track.test_loss is not None:
            tested, label = _drawable(track.test_loss, height), literal(f"{track.name}, test loss")
            entries += ax.plot(track.step, tested, "--", color=track.colour, label=label)
    label = f"{'Optimum' if land.optimum else 'Lowest cell'}: {number(best)}"
    entries.append(ax.axhline(max(best, height.low), color=MUTED, linewidth=1, linestyle=":", label=label))
    ax.set_xlim(0, max(1, *(track.step[-1] for track in paths)))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    dress(ax, paths[0].unit, loss_name(land))
    heading(ax, model_line(land), kind_line(land))
    legend(ax, entries)


def _drawable(losses: Array, height: Height) -> Array:
    """Zero sits on the floor of a log axis, and a blow-up is just past the top or the bottom."""
    far = (1e6 if height.log else 1e3) * (height.high - height.low)
    return np.clip(losses, height.low if height.log else height.low - far, height.high + far)
