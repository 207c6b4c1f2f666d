"""The spectrum of a network's Hessian."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lossmap.account.networks import holdings, spectrum_texts
from lossmap.charts.marks import ACCENT, INK
from lossmap.charts.networks import MODEL_COLOUR, smoothed
from lossmap.landscape import Landscape
from lossmap.plots.style import dress, heading, legend


def draw_spectrum(ax: Axes, land: Landscape, names: list[str]) -> None:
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
