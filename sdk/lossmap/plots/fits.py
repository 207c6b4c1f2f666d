"""The data beside the model: curves over one column, a boundary between classes, or predicted by observed."""

from dataclasses import dataclass
from math import isfinite

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_hex

from lossmap.charts.captions import agreement_labels, fit_label, number, resolved
from lossmap.charts.histograms import histogram
from lossmap.charts.model_curves import ModelCurves, model_curves, spans_decades
from lossmap.charts.samples import CATEGORY_COLOURS, Sample
from lossmap.charts.tracks import tracks
from lossmap.charts.views import spread
from lossmap.landscape import Landscape
from lossmap.plots.rows import dots, draw_histogram, draw_points, group_colours, group_keys, hold_limits
from lossmap.plots.style import ACCENT, COLOUR_MAP, INK, dress, heading, legend, literal
from lossmap_kernels.arrays import Array


@dataclass(frozen=True)
class Candidate:
    """One setting of the parameters, to draw over the data."""

    label: str
    colour: str
    params: dict[str, float]


def best_candidate(land: Landscape) -> Candidate:
    return Candidate(fit_label(land), INK, (land.optimum or land.argmin).params)


def descent_stages(land: Landscape) -> list[Candidate]:
    """The first path at a few of its steps."""
    stages = []
    for track in tracks(land)[:1]:
        points = track.stages(5)
        for k, shade in zip(points, np.linspace(0.85, 0.25, len(points)), strict=True):
            label = f"{track.name} {track.unit} {track.step[k]:,}, loss {number(track.loss[k])}"
            stages.append(Candidate(label, to_hex(colormaps[COLOUR_MAP](shade)), track.at(k)))
    return _finite(stages)


def sweep_candidates(land: Landscape, name: str) -> list[Candidate]:
    """A few cells along one axis, and then the best fit."""
    order, place = np.argsort(land.axes[name]), list(land.axes).index(name)
    count = next((gaps + 1 for gaps in (6, 5, 4) if (len(order) - 1) % gaps == 0), 7)  # For round values.
    picks, candidates = order[spread(len(order), count)], []
    for k, shade in zip(picks, np.linspace(0.1, 0.85, len(picks)), strict=True):
        index = (*land.argmin.index[:place], k, *land.argmin.index[place + 1 :])
        params = land.argmin.params | {name: float(land.axes[name][k])}
        params |= {other: float(values[index]) for other, values in (land.profiled or {}).items()}
        colour = to_hex(colormaps["plasma"](shade))
        label = f"{name} = {resolved(params[name], float(np.ptp(land.axes[name])))}"
        candidates.append(Candidate(label, colour, params))
    return [*_finite(candidates), best_candidate(land)]


def _finite(candidates: list[Candidate]) -> list[Candidate]:
    return [each for each in candidates if all(map(isfinite, each.params.values()))]


def draw_beside(ax: Axes, sample: Sample, candidates: list[Candidate], *, steady: bool = False) -> None:
    """The fit that stands beside a landscape. `steady` limits suit an animation."""
    log = sample.has_curve and spans_decades(sample)
    curves = model_curves(sample, log) if sample.has_curve else None
    entries = draw_candidates(ax, sample, candidates, curves, log=log, steady=steady)
    heading(ax, "The model over the data", fit_caption(sample, candidates[-1], log), 52)
    legend(ax, entries, most=18)


def fit_caption(sample: Sample, candidate: Candidate, log: bool) -> str:
    if sample.is_density:
        return histogram(sample, log).caption
    return sample.caption if sample.has_curve else f"{sample.caption}. {candidate.label}"


def draw_candidates(
    ax: Axes,
    sample: Sample,
    candidates: list[Candidate],
    curves: ModelCurves | None,
    *,
    log: bool,
    steady: bool = False,
) -> list[Artist]:
    """The data under the candidates. Where only one can be shown, it is the last."""
    if curves is None:
        draw = _regions if sample.has_plane else _confusion if sample.has_classes else _agreement
        return draw(ax, sample, candidates[-1])
    if sample.is_density:
        draw_histogram(ax, histogram(sample, log), log)
    else:
        draw_points(ax, sample, log)
    bottom, top = ax.get_ylim()
    # Up to the data's own height again on each side, so that a poor start still shows.
    room = (top - bottom) * (0.2 if sample.is_density else 0.7)
    reach = 0 if sample.is_density else bottom - room, top + room
    entries: list[Artist] = []
    for candidate in candidates:
        values = np.clip(curves.values(candidate.params), -1e100, 1e100)
        if not steady:
            shares = [0, 100] if sample.is_density else [5, 95]
            low, high = np.clip(np.percentile(np.nan_to_num(values, nan=top), shares), *reach)
            ax.set_ylim(min(ax.get_ylim()[0], low), max(ax.get_ylim()[1], high))
        entries += _trace(ax, curves, values, candidate, is_last=candidate is candidates[-1])
    return entries


def _trace(ax: Axes, curves: ModelCurves, values: Array, candidate: Candidate, is_last: bool) -> list[Artist]:
    """The best fit of grouped rows takes their colours. Any other candidate keeps its own."""
    sample = curves.sample
    by_group = sample.is_grouped and candidate.colour == INK
    width = 0.8 if sample.is_grouped and not sample.names_groups else 1.8 if is_last else 1.3
    for group, piece in curves.pieces:
        colour = group.colour if by_group else candidate.colour
        (line,) = ax.plot(curves.x[piece], values[piece], c=colour, lw=width, label=literal(candidate.label))
    return [*group_keys(sample, "-")] if by_group else [line]


def _agreement(ax: Axes, sample: Sample, candidate: Candidate) -> list[Artist]:
    observed = sample.observed.ravel()
    ends = [observed.min(), observed.max()]
    line = ax.plot(ends, ends, color=INK, linewidth=1, linestyle=":", label="A perfect fit")
    hold_limits(ax)
    colours = group_colours(sample, ACCENT)[sample.membership].repeat(sample.observed[0].size)
    dots(ax, observed, sample.predict(candidate.params).ravel(), colours)
    dress(ax, *agreement_labels(sample.land))
    return [*line, *group_keys(sample)]


def _classes(sample: Sample, outputs: Array) -> tuple[Array, list[str]]:
    """The class that each output stands for, and the classes' names."""
    several = outputs.ndim == 2 and outputs.shape[1] > 1
    names = sample.land.model.classes or [str(k) for k in range(outputs.shape[1] if several else 2)]
    chosen = outputs.argmax(axis=1) if several else (outputs.ravel() > 0.5).astype(int)
    return chosen, [literal(name, 16) for name in names]


def _regions(ax: Axes, sample: Sample, candidate: Candidate) -> list[Artist]:
    (first, x), (second, y) = sample.inputs.items()
    ax.update_datalim(np.column_stack([x, y]))
    ax.autoscale_view()
    hold_limits(ax)
    across, up = np.meshgrid(np.linspace(*ax.get_xlim(), 300), np.linspace(*ax.get_ylim(), 300))
    mesh = {first: across.ravel(), second: up.ravel()}
    chosen, names = _classes(sample, sample.land.predict(mesh, candidate.params))
    palette = ListedColormap(CATEGORY_COLOURS)
    tints = palette(chosen.reshape(across.shape) % palette.N, alpha=0.16)
    ax.imshow(tints, origin="lower", extent=(*ax.get_xlim(), *ax.get_ylim()), aspect="auto")
    dress(ax, first, second, framed=True)
    target, observed = literal(sample.observed_name, 16), sample.observed.round()
    return [
        dots(ax, x[observed == k], y[observed == k], CATEGORY_COLOURS[k % palette.N], f"{target} = {name}")
        for k, name in enumerate(names)
    ]


def _confusion(ax: Axes, sample: Sample, candidate: Candidate) -> list[Artist]:
    chosen, names = _classes(sample, sample.predict(candidate.params))
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (sample.observed.round().astype(int), chosen), 1)
    ax.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    if len(names) <= 12:
        ax.set_xticks(range(len(names)), names)
        ax.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else INK
            ax.text(column, row, f"{count:,}" if count else "", ha="center", va="center", c=colour, size=9)
    dress(ax, *reversed(agreement_labels(sample.land)), framed=True)
    return []
