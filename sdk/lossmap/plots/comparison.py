"""Several networks on one figure: their surfaces on one scale, and their largest eigenvalues."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lossmap.account.networks import directions_text, holdings, spectrum_texts
from lossmap.charts.captions import loss_name, swept_axes
from lossmap.charts.levels import height_scale
from lossmap.charts.marks import Mark
from lossmap.charts.networks import network_marks
from lossmap.charts.samples import CATEGORY_COLOURS
from lossmap.charts.variants import as_tested
from lossmap.charts.views import lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.kinds import pyplot_figure
from lossmap.plots.maps import fill_alike
from lossmap.plots.marks import draw_marks
from lossmap.plots.style import dress, heading, legend, legend_text, loss_range
from lossmap.schema.network_reply import NetworkResult
from lossmap_kernels.errors import InputError, listing

_PANEL = 5.8, 5.4


def compare(lands: Mapping[str, Landscape]) -> Any:
    """Draw networks' landscapes, given by name, on a new pyplot figure, and return its axes.

    Lines share a panel, and planes stand side by side on one colour scale. A last panel has the eigenvalues
    of those that were computed with `curvature`.
    """
    networks, names = _networks(lands), _shared_axes(lands)
    has_spectra = any(network.curvature for network in networks.values())
    count = (len(lands) if len(names) == 2 else len(names)) + has_spectra
    if not count:
        raise InputError("compare: there is nothing to draw. Compute them with a surface, or with curvature.")
    figure = pyplot_figure(figsize=(count * _PANEL[0], _PANEL[1]), layout="constrained", facecolor="white")
    panels = np.ravel(figure.subplots(1, count))
    if len(names) == 1:
        _draw_lines(panels[0], lands, names)
        heading(panels[0], "Along a line through each network", _ways(networks.values()), 48)
    elif names:
        views = [lowest_view(land, names) for land in lands.values()]
        fill_alike(list(panels[: len(views)]), views, _either(map(loss_name, lands.values())))
        for ax, view, (name, network) in zip(panels, views, networks.items(), strict=False):
            heading(ax, name, _ways([network]), 48)
            legend(ax, draw_marks(ax, network_marks(view)))
    if has_spectra:
        _draw_eigenvalues(panels[-1], networks)
    return panels


def _networks(lands: Mapping[str, Landscape]) -> dict[str, NetworkResult]:
    named = lands.items() if isinstance(lands, Mapping) else ()
    networks = {str(name): found for name, land in named if (found := getattr(land, "network", None))}
    if not networks or len(networks) < len(lands):
        raise InputError("compare: give a dict of networks' landscapes, each under the name to show.")
    return networks


def _shared_axes(lands: Mapping[str, Landscape]) -> list[str]:
    first, *others = ([] if land.loss is None else sorted(swept_axes(land)) for land in lands.values())
    if other := [names for names in others if names != first]:
        raise InputError(
            f"compare: one landscape's axes are {listing(first)}, and another's {listing(other[0])}. Compute "
            "them on the same grid."
        )
    return first


def _either(texts: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(texts))


def _ways(networks: Iterable[NetworkResult]) -> str:
    texts = (text for network in networks for text in (directions_text(network), *holdings(network)))
    return "; ".join(dict.fromkeys(texts))


def _draw_lines(ax: Axes, lands: Mapping[str, Landscape], names: list[str]) -> None:
    marks = []
    for (name, land), colour in zip(lands.items(), cycle(CATEGORY_COLOURS)):
        view = lowest_view(land, names, 2000)
        marks.append(Mark("line", view.points, view.cells, str(name), colour))
        if land.test_loss is not None:
            test = lowest_view(as_tested(land), names, 2000)
            marks.append(Mark("dashed", test.points, test.cells, f"{name}, test", colour))
    height = height_scale(np.concatenate([mark.loss for mark in marks if mark.loss is not None]))
    loss_range(ax, height)
    dress(ax, names[0], _either(map(loss_name, lands.values())))
    legend(ax, draw_marks(ax, marks, height.place))


def _draw_eigenvalues(ax: Axes, networks: Mapping[str, NetworkResult]) -> None:
    entries: list[Artist] = []
    for (name, network), colour in zip(networks.items(), cycle(CATEGORY_COLOURS)):
        if spectrum := network.curvature:
            label = legend_text(ax, f"{name}: " + "; ".join(spectrum_texts(spectrum)))
            ranks = np.arange(1, len(spectrum.eigenvalues) + 1)
            entries += ax.plot(ranks, spectrum.eigenvalues, "o-", color=colour, label=label)
    ax.axhline(0, linewidth=0)  # With zero in sight, heights compare as ratios.
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    dress(ax, "rank", "eigenvalue")
    heading(ax, "The Hessian's largest eigenvalues", "Of the training loss, at each network's weights", 48)
    legend(ax, entries)
