"""A network's own marks, and its Hessian's spectrum. Each mark returns its legend entries."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lossmap.account.networks import holdings, spectrum_texts
from lossmap.charts.captions import number
from lossmap.charts.networks import (
    MODEL_COLOUR,
    MOST_NAMED,
    barrier,
    checkpoint_names,
    checkpoints,
    model_label,
    model_point,
    smoothed,
)
from lossmap.charts.views import View
from lossmap.landscape import Landscape
from lossmap.plots.marks import Lift, coordinates
from lossmap.plots.style import ACCENT, INK, MUTED, dress, halo, heading, legend, literal
from lossmap.schema.network_reply import Projection
from lossmap_kernels.arrays import Array


def _places(view: View, points: list[Projection], lift: Lift, test: bool) -> list[Array]:
    places = view.place({name: [point.params[name] for point in points] for name in view.names})
    losses = np.array([point.test_loss if test else point.loss for point in points], dtype=float)
    return coordinates(view, places, losses, lift)


def mark_network(ax: Axes, view: View, lift: Lift = None, test: bool = False) -> list[Artist]:
    """The model as a ring, which leaves a star at the same place in sight, and then the checkpoints."""
    entries: list[Artist] = []
    if model := model_point(view.land):
        ring: dict[str, Any] = {"mfc": "none", "mec": MODEL_COLOUR, "mew": 2, "path_effects": halo(3.5)}
        label = literal(model_label(model, test), 84)
        entries += ax.plot(*_places(view, [model], lift, test), "o", ms=15, zorder=5.5, label=label, **ring)
    if not (points := checkpoints(view.land)):
        return entries
    places, few = _places(view, points, lift, test), len(points) <= MOST_NAMED
    dots = ax.plot(*places, "s", ms=5.5 if few else 3.5, mfc="white", mec=INK, zorder=6, label="Checkpoints")
    if len(places) == 3 or not few:
        return [*entries, *dots]
    for point, name, x, y in zip(points, checkpoint_names(view.land, points), *places, strict=True):
        offset: dict[str, Any] = {"xytext": (9, 8), "textcoords": "offset points", "path_effects": halo(2.5)}
        ax.annotate(literal(name, 24), (x, y), color=INK, size=8.5, zorder=7, **offset).set_in_layout(False)
        loss = point.test_loss if test else point.loss
        label = literal(f"{name[:24]}, {'test ' * test}loss {number(np.nan if loss is None else loss)}")
        entries.append(Line2D([], [], ls="", marker="s", ms=5.5, mfc="white", mec=INK, label=label))
    return entries


def mark_barrier(ax: Axes, view: View, lift: Lift) -> list[Artist]:
    if (found := barrier(view.land)) is None:
        return []
    chord, *rises = (coordinates(view, view.place({"alpha": at}), loss, lift) for at, loss in found.lines())
    entries = ax.plot(*chord, ":", color=MUTED, lw=1.2, label="Chord" if rises else found.label)
    for rise in rises:
        entries += ax.plot(*rise, "-_", color="#d6249f", lw=1.6, ms=8, label=found.label)
    return [*entries]


def draw_spectrum(ax: Axes, land: Landscape) -> None:
    """The density, over the eigenvalues that were found one by one; or else just those, by rank."""
    assert land.network and land.network.curvature
    spectrum = land.network.curvature
    top, entries = spectrum.eigenvalues, list[Artist]()
    if spectrum.density is None:
        entries += ax.plot(np.arange(1, len(top) + 1), top, "o", color=ACCENT, label="Largest")
        if spectrum.lowest is not None:
            entries.append(ax.axhline(spectrum.lowest, color=MODEL_COLOUR, ls="--", lw=1.2, label="Lowest"))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        dress(ax, "rank", "eigenvalue")
    else:
        places, heights = smoothed(spectrum.density)
        floor = 0.01 / spectrum.size / (places[-1] - places[0])  # Well below the bump of a single eigenvalue.
        entries += ax.plot(places, np.maximum(heights, floor / 10), color=ACCENT, lw=1.6, label="Density")
        ax.fill_between(places, floor / 10, np.maximum(heights, floor / 10), color=ACCENT, alpha=0.15, lw=0)
        ax.set(yscale="log", ylim=(floor, 3 * heights.max()))
        lowest = [] if spectrum.lowest is None else [spectrum.lowest]
        for values, colour, label in ((list(top), INK, "Largest"), (lowest, MODEL_COLOUR, "Lowest")):
            if values:
                entries += ax.plot(values, [floor] * len(values), "^", c=colour, clip_on=False, label=label)
        dress(ax, "eigenvalue", "density")
    facts = "; ".join([*spectrum_texts(spectrum), *holdings(land.network)])
    heading(ax, f"The Hessian's spectrum, over {spectrum.size:,} weights", facts[:1].upper() + facts[1:], 78)
    legend(ax, entries)
