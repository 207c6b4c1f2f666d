"""The data beside the model: curves over one column, a boundary between classes, or predicted by observed."""

from dataclasses import dataclass
from math import isfinite

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_hex

from lossmap.charts.captions import agreement_labels, assignments, fit_label, model_line, number
from lossmap.charts.samples import Sample
from lossmap.charts.tracks import tracks
from lossmap.charts.views import spread
from lossmap.landscape import Landscape
from lossmap.plots.maps import BASIN_COLOURS
from lossmap.plots.style import ACCENT, COLOUR_MAP, INK, MUTED, dress, heading, legend, literal
from lossmap_kernels.arrays import Array

BESIDE = "The model over the data"
"""The title of a fit that stands beside its landscape."""


@dataclass(frozen=True)
class Candidate:
    """One setting of the parameters, to draw over the data."""

    label: str
    colour: str
    params: dict[str, float]


def descent_stages(land: Landscape) -> list[Candidate]:
    """The first path at a few of its steps, and then the best fit."""
    stages = []
    for track in tracks(land)[:1]:
        points = track.stages(5)
        for k, shade in zip(points, np.linspace(0.85, 0.25, len(points)), strict=True):
            label = f"{track.name} {track.unit} {track.step[k]:,}, loss {number(track.loss[k])}"
            stages.append(Candidate(label, to_hex(colormaps[COLOUR_MAP](shade)), track.at(k)))
    return _and_the_best(land, stages)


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
        candidates.append(Candidate(assignments({name: params[name]}), colour, params))
    return _and_the_best(land, candidates)


def _and_the_best(land: Landscape, candidates: list[Candidate]) -> list[Candidate]:
    finite = [each for each in candidates if all(map(isfinite, each.params.values()))]
    return [*finite, Candidate(fit_label(land), INK, (land.optimum or land.argmin).params)]


def draw_fit(
    ax: Axes, sample: Sample, candidates: list[Candidate], title: str = "", *, steady: bool = False
) -> None:
    """Where only one candidate can be shown, it is the last. `steady` limits suit an animation."""
    subtitle = sample.caption
    if sample.has_curve:
        entries = _curves(ax, sample, candidates, roomy=not steady)
    else:
        draw = _regions if sample.has_plane else _confusion if sample.has_classes else _agreement
        entries = draw(ax, sample, candidates[-1])
        subtitle += f". {candidates[-1].label}"
    heading(ax, title or model_line(sample.land), subtitle, 52)
    legend(ax, entries)


def _dots(ax: Axes, x: Array, y: Array, colour: str = MUTED, label: str = "") -> Artist:
    size, alpha = (22, 0.9) if len(x) <= 200 else (7, 0.45)
    return ax.scatter(x, y, size, colour, alpha=alpha, linewidths=0, label=label, zorder=2)


def _hold_limits(ax: Axes) -> None:
    """The data sets the limits. A poor candidate leaves the picture."""
    ax.margins(0.04, 0.12)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())


def _curves(ax: Axes, sample: Sample, candidates: list[Candidate], roomy: bool) -> list[Artist]:
    ((name, x),), dense = sample.inputs.items(), sample.curve_inputs()
    _dots(ax, x.ravel(), sample.target)
    if sample.sigma is not None and len(x) <= 200:
        ax.errorbar(x.ravel(), sample.target, sample.sigma, fmt="none", ecolor=MUTED, elinewidth=0.8)
    _hold_limits(ax)
    dress(ax, name, sample.land.model.target)
    if classes := sample.land.model.classes:
        ax.set_yticks(range(len(classes)), [literal(label, 16) for label in classes])
    entries: list[Artist] = []
    reach = sample.target.min() - np.ptp(sample.target), sample.target.max() + np.ptp(sample.target)
    for candidate in candidates:
        curve = np.clip(sample.predict(candidate.params, dense).ravel(), -1e100, 1e100)
        if roomy:  # Up to the data's own height again on each side, so that a poor start still shows.
            bottom, top = ax.get_ylim()
            low, high = np.clip(np.percentile(np.nan_to_num(curve, nan=top), [5, 95]), *reach)
            ax.set_ylim(min(bottom, low), max(top, high))
        width = 2 if candidate is candidates[-1] else 1.3
        entries += ax.plot(dense[name], curve, c=candidate.colour, lw=width, label=literal(candidate.label))
    return entries


def _agreement(ax: Axes, sample: Sample, candidate: Candidate) -> list[Artist]:
    ends = [sample.target.min(), sample.target.max()]
    line = ax.plot(ends, ends, color=INK, linewidth=1, linestyle=":", label="A perfect fit")
    _hold_limits(ax)
    _dots(ax, sample.target.ravel(), sample.predict(candidate.params).ravel(), ACCENT)
    dress(ax, *agreement_labels(sample.land))
    return [*line]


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
    _hold_limits(ax)
    across, up = np.meshgrid(np.linspace(*ax.get_xlim(), 300), np.linspace(*ax.get_ylim(), 300))
    mesh = {first: across.ravel(), second: up.ravel()}
    chosen, names = _classes(sample, sample.predict(candidate.params, mesh))
    palette = ListedColormap(BASIN_COLOURS)
    tints = palette(chosen.reshape(across.shape) % palette.N, alpha=0.16)
    ax.imshow(tints, origin="lower", extent=(*ax.get_xlim(), *ax.get_ylim()), aspect="auto")
    dress(ax, first, second, framed=True)
    target, observed = literal(sample.land.model.target, 16), sample.target.round()
    return [
        _dots(ax, x[observed == k], y[observed == k], BASIN_COLOURS[k % palette.N], f"{target} = {name}")
        for k, name in enumerate(names)
    ]


def _confusion(ax: Axes, sample: Sample, candidate: Candidate) -> list[Artist]:
    chosen, names = _classes(sample, sample.predict(candidate.params))
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (sample.target.round().astype(int), chosen), 1)
    ax.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    if len(names) <= 12:
        ax.set_xticks(range(len(names)), names)
        ax.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else INK
            ax.text(column, row, f"{count:,}" if count else "", ha="center", va="center", c=colour, size=9)
    dress(ax, *reversed(agreement_labels(sample.land)), framed=True)
    return []
