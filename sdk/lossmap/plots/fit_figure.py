"""The fit as a paper shows it: the data, the model in its band, the residuals and the fitted values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from lossmap.charts.captions import model_line
from lossmap.charts.fit_marks import axis_labels, band_marks
from lossmap.charts.marks import INK, Mark
from lossmap.charts.model_curves import has_band, model_curves
from lossmap.charts.residuals import has_residuals, has_telling_residuals, residuals
from lossmap.charts.samples import Sample
from lossmap.plots.fit_options import FitOptions
from lossmap.plots.fit_values import draw_table, legend_lines, table_width
from lossmap.plots.fits import best_candidate, descent_stages, draw_candidates, fit_caption
from lossmap.plots.marks import draw_marks
from lossmap.plots.style import LEGEND, STEPS, dress, heading, legend
from lossmap_kernels.errors import InputError

_WIDTH, _HEIGHT = 6.6, 5.6


def draw_fit_figure(ax: Any, sample: Sample, options: FitOptions, new: Callable[..., Figure]) -> Any:
    """Returns the axes that were given, or else those that hold the data."""
    _check(ax, sample, options)
    if options.xscale:
        sample = replace(sample, log=options.xscale == "log")
    land, best = sample.land, best_candidate(sample.land)
    curves = model_curves(sample) if sample.has_curve else None
    band = []
    if curves and options.band != "none" and (options.asks_for_band or has_band(sample)):
        band = band_marks(curves, options.band, options.level)
    if ax is None:
        main, below, beside = _panels(sample, options, new)
    else:
        main, *more = np.ravel(ax)
        below, beside = more[0] if more else None, None

    if below and curves and not below.get_shared_x_axes().joined(below, main):
        below.sharex(main)

    stages = descent_stages(land) if options.descent else []
    entries = draw_candidates(main, sample, [*stages, best], curves)
    if band:
        entries += _draw_band(main, sample, band)
    if below:
        _draw_residuals(below, main, sample)
    if options.title is None:
        heading(main, model_line(land), fit_caption(sample, best), 72 if beside else 52)
    elif options.title:
        heading(main, options.title, "", 72)

    if beside:
        draw_table(beside, land)
    if ax is not None:
        values = draw_marks(main, legend_lines(land)) if options.values else []
        legend(below or main, entries + values, most=24)
    elif entries:
        framed = {"frameon": True, "framealpha": 0.85, "edgecolor": "none", "borderpad": 0.4}
        labels = [str(entry.get_label()) for entry in entries]
        main.legend(entries, labels, loc="best", **LEGEND | framed | {"borderaxespad": 0.5})
    return main if ax is None else ax


def _check(ax: Any, sample: Sample, options: FitOptions) -> None:
    given = None if ax is None else np.size(ax)
    if given not in (None, 1, 2):
        raise InputError("ax: a fit plot takes one axes, or two for its residuals too. Pass those, or none.")
    if given and options.residuals is not None and given != 1 + options.residuals:
        raise InputError("ax: the residuals take the second of two axes. Pass two with them, one without.")
    if (options.residuals or given == 2) and not has_residuals(sample):
        raise InputError("residuals: a classifier of several columns has none to draw. Leave them out.")
    if options.descent and not sample.land.descent:
        raise InputError("descent: this landscape has none. Compute one with descent.")
    needs_curve = {"band": options.asks_for_band, "xscale": options.xscale, "descent": options.descent}
    for name, is_asked in needs_curve.items():
        if is_asked and not sample.has_curve:
            raise InputError(f"{name}: it needs a curve, and so a model of one numeric column. Leave it out.")
    if options.xscale == "log" and ((x := sample.whole.x).min() < 0 or x.max() <= 0):
        (name,) = sample.inputs
        raise InputError(
            f"xscale: column {name!r} goes down to {x.min():g}, so it has no log axis. Use linear."
        )


def _panels(
    sample: Sample, options: FitOptions, new: Callable[..., Figure]
) -> tuple[Axes, Axes | None, Axes | None]:
    """For the fit, its residuals and its values."""
    has_lower = has_telling_residuals(sample) if options.residuals is None else options.residuals
    has_table = options.values and not sample.land.network
    widths = [_WIDTH - 0.8, table_width(sample.land)] if has_table else [_WIDTH - 0.8]
    layout = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.06)
    figure = new(figsize=(sum(widths) + 0.6 + 0.3 * len(widths), _HEIGHT), layout=layout, facecolor="white")
    heights = [3.4, 1] if has_lower else [1]
    cells = figure.add_gridspec(len(heights), len(widths), width_ratios=widths, height_ratios=heights)
    main = figure.add_subplot(cells[0, 0])
    below = figure.add_subplot(cells[1, 0]) if has_lower else None
    beside = figure.add_subplot(cells[:, 1]) if has_table else None
    figure.sca(main)  # So that pyplot's next call adds to the fit.
    return main, below, beside


def _draw_band(ax: Axes, sample: Sample, band: list[Mark]) -> list[Artist]:
    """With room for it, but not for one that dwarfs the data."""
    (bottom, top), ends = ax.get_ylim(), np.concatenate([end for mark in band for end in mark.places[1:]])
    room = (top - bottom) * (0.1 if sample.is_density else 0.5)
    least, most = np.nanmin(ends, initial=bottom), np.nanmax(ends, initial=top)
    ax.set_ylim(max(least, bottom - room), min(most, top + room))
    return draw_marks(ax, band)


def _draw_residuals(ax: Axes, above: Axes, sample: Sample) -> None:
    dots, label, reach = residuals(sample)
    ax.axhline(0, color=INK, linewidth=0.8, zorder=1.9)
    draw_marks(ax, [dots])
    ax.set_ylim(-reach, reach)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=STEPS, symmetric=True))
    dress(ax, axis_labels(sample)[0 if sample.has_curve else 1], label)
    ax.figure.align_ylabels([above, ax])
    if sample.has_curve:
        above.set_xlabel("")
        above.tick_params(which="both", labelbottom=False)
        above.xaxis.offsetText.set_visible(False)
