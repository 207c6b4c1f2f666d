"""Three or more axes: the lowest loss for each pair of them, and for each alone on the diagonal."""

from typing import Any

import numpy as np

from lossmap.charts.captions import best_label, kind_line, loss_name, model_line
from lossmap.charts.levels import contour_levels
from lossmap.charts.tracks import tracks
from lossmap.charts.views import lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.curves import trace_curve
from lossmap.plots.maps import fill, loss_bar, mark_all
from lossmap.plots.style import LEGEND, heading, literal


def draw_corner(panels: Any, land: Landscape, names: list[str]) -> None:
    count = len(names)
    views = {(i, j): lowest_view(land, (names[j], names[i]), 200) for i in range(count) for j in range(i)}
    levels = contour_levels(np.concatenate([view.cells.ravel() for view in views.values()]))
    paths = tracks(land)
    for (i, j), ax in np.ndenumerate(panels):
        if j > i:
            ax.set_axis_off()
            continue
        if j == i:
            trace_curve(ax, land, lowest_view(land, [names[i]], 1000))
            ax.set_ylabel("lowest loss" if i == 0 else "")
        else:
            colours = fill(ax, views[i, j], levels)
            entries = mark_all(ax, land, views[i, j], paths, labelled=False)
            if j > 0:
                ax.set_ylabel("")
                ax.tick_params(which="both", labelleft=False)
        if i < count - 1:
            ax.set_xlabel("")
            ax.tick_params(which="both", labelbottom=False)
    loss_bar(panels[0, -1], colours, levels, loss_name(land), inside=True)
    entries[0].set_label(
        literal(best_label(land, land.optimum or land.argmin, names), 84)
        .replace(": ", ":\n", 1)
        .replace(", loss", "\nloss")
    )
    panels[0, 1].legend(handles=entries, loc="upper left", **LEGEND).set_in_layout(False)
    subtitle = "Each panel: the lowest loss over the other axes"
    heading(panels[0, 0], model_line(land), f"{kind_line(land)}. {subtitle}", 90)
