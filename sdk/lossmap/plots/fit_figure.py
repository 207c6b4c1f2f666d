"""The fit as a paper shows it: the data, the model in its band, the residuals and the fitted values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch

from lossmap.account.words import percent
from lossmap.charts.captions import model_line
from lossmap.charts.model_curves import ModelCurves, band_level, has_band, model_curves, spans_decades
from lossmap.charts.residuals import has_residuals, has_telling_residuals
from lossmap.charts.samples import Sample
from lossmap.plots.fit_options import FitOptions
from lossmap.plots.fit_values import draw_table, legend_lines, table_width
from lossmap.plots.fits import best_candidate, descent_stages, draw_candidates, fit_caption
from lossmap.plots.residuals import draw_residuals
from lossmap.plots.rows import group_colours
from lossmap.plots.style import ACCENT, LEGEND, MUTED, heading, legend
from lossmap_kernels.errors import InputError

_WIDTH, _HEIGHT = 6.6, 5.6


def draw_fit_figure(ax: Any, sample: Sample, options: FitOptions, new: Callable[..., Figure]) -> Any:
    """Returns the axes that were given, or else those that hold the data."""
    land, log = sample.land, _is_log(sample, options)
    _check(ax, sample, options)
    curves = model_curves(sample, log) if sample.has_curve else None
    band = _band(curves, options) if curves else None
    if ax is None:
        main, below, beside = _panels(sample, options, new)
    else:
        main, *more = np.ravel(ax)
        below, beside = more[0] if more else None, None

    if below and curves and not below.get_shared_x_axes().joined(below, main):
        below.sharex(main)

    stages = descent_stages(land) if options.descent else []
    entries = draw_candidates(main, sample, [*stages, best_candidate(land)], curves, log=log)
    if curves and band:
        entries.append(_draw_band(main, curves, band, options))
    if below:
        draw_residuals(below, main, sample, log)
        main.figure.align_ylabels([main, below])
    if options.title is None:
        heading(main, model_line(land), fit_caption(sample, best_candidate(land), log), 72 if beside else 52)
    elif options.title:
        heading(main, options.title, "", 72)

    if beside:
        draw_table(beside, land)
    if ax is not None:
        legend(below or main, entries + (legend_lines(land) if options.values else []), most=24)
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


def _is_log(sample: Sample, options: FitOptions) -> bool:
    if not sample.has_curve:
        return False
    ((name, x),) = sample.whole.inputs.items()
    if options.xscale == "log" and (x.min() < 0 or x.max() <= 0):
        raise InputError(
            f"xscale: column {name!r} goes down to {x.min():g}, so it has no log axis. Use linear."
        )
    return spans_decades(sample) if options.xscale is None else options.xscale == "log"


def _panels(
    sample: Sample, options: FitOptions, new: Callable[..., Figure]
) -> tuple[Axes, Axes | None, Axes | None]:
    """For the fit, its residuals and its values."""
    residuals = has_telling_residuals(sample) if options.residuals is None else options.residuals
    widths = [
        _WIDTH - 0.8,
        *([table_width(sample.land)] if options.values and not sample.land.network else []),
    ]
    layout = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.06)
    figure = new(figsize=(sum(widths) + 0.6 + 0.3 * len(widths), _HEIGHT), layout=layout, facecolor="white")
    heights = [3.4, 1] if residuals else [1]
    cells = figure.add_gridspec(len(heights), len(widths), width_ratios=widths, height_ratios=heights)
    main = figure.add_subplot(cells[0, 0])
    below = figure.add_subplot(cells[1, 0]) if residuals else None
    beside = figure.add_subplot(cells[:, 1]) if len(widths) > 1 else None
    figure.sca(main)  # So that pyplot's next call adds to the fit.
    return main, below, beside


def _band(curves: ModelCurves, options: FitOptions) -> Any:
    if options.band == "none" or not (options.asks_for_band or has_band(curves.sample)):
        return None
    return curves.band(options.level or band_level(curves.sample.land), options.band)


def _draw_band(ax: Axes, curves: ModelCurves, band: Any, options: FitOptions) -> Artist:
    sample, (bottom, top) = curves.sample, ax.get_ylim()
    low, high = (np.clip(end, -1e100, 1e100) for end in band)
    for colour, (_, piece) in zip(group_colours(sample, ACCENT), curves.pieces, strict=True):
        ax.fill_between(curves.x[piece], low[piece], high[piece], color=colour, alpha=0.22, lw=0, zorder=1.5)
    # Room for the band, but not for one that dwarfs the data.
    least, most = np.nanmin(low, initial=bottom), np.nanmax(high, initial=top)
    room = (top - bottom) * (0.1 if sample.is_density else 0.5)
    ax.set_ylim(max(least, bottom - room), min(most, top + room))
    label = f"{percent(options.level or band_level(sample.land))} {options.band} band"
    return Patch(color=MUTED if sample.is_grouped else ACCENT, alpha=0.22, linewidth=0, label=label)
