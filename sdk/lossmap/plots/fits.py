"""The data beside the model: curves over one column, a boundary between classes, or predicted by observed."""

from dataclasses import dataclass
from math import isfinite

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_hex

from lossmap.charts.captions import fit_label, number, resolved
from lossmap.charts.fit_marks import agreement_marks, axis_labels, model_marks, rows_caption
from lossmap.charts.marks import INK, Mark
from lossmap.charts.model_curves import ModelCurves, model_curves
from lossmap.charts.samples import CATEGORY_COLOURS, Sample
from lossmap.charts.tracks import tracks
from lossmap.charts.views import spread
from lossmap.landscape import Landscape
from lossmap.plots.marks import draw_marks
from lossmap.plots.rows import draw_rows
from lossmap.plots.style import COLOUR_MAP, dress, heading, legend, literal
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
    curves = model_curves(sample) if sample.has_curve else None
    entries = draw_candidates(ax, sample, candidates, curves, steady=steady)
    heading(ax, "The model over the data", fit_caption(sample, candidates[-1]), 52)
    legend(ax, entries, most=18)


def fit_caption(sample: Sample, candidate: Candidate) -> str:
    return rows_caption(sample) + ("" if sample.has_curve else f". {candidate.label}")


def draw_candidates(
    ax: Axes, sample: Sample, candidates: list[Candidate], curves: ModelCurves | None, *, steady: bool = False
) -> list[Artist]:
    """The data under the candidates. Where only one can be shown, it is the last."""
    if sample.has_classes and not (curves or sample.has_plane):
        _confusion(ax, sample, candidates[-1])
        return []
    entries = draw_rows(ax, sample)
    if sample.has_plane:
        _tint_classes(ax, sample, candidates[-1])
        return entries
    if curves is None:
        return entries + draw_marks(ax, agreement_marks(sample, candidates[-1].params))
    bottom, top = ax.get_ylim()
    # Up to the data's own height again on each side, so that a poor start still shows.
    room = (top - bottom) * (0.2 if sample.is_density else 0.7)
    reach = 0 if sample.is_density else bottom - room, top + room
    for candidate in candidates:
        values = np.clip(curves.values(candidate.params), -1e100, 1e100)
        if not steady:
            shares = [0, 100] if sample.is_density else [5, 95]
            low, high = np.clip(np.percentile(np.nan_to_num(values, nan=top), shares), *reach)
            ax.set_ylim(min(ax.get_ylim()[0], low), max(ax.get_ylim()[1], high))
        width = 1.8 if candidate is candidates[-1] else 1.3
        key = Mark("line", label=candidate.label, colour=candidate.colour, width=width)
        entries += draw_marks(ax, model_marks(curves, values, key))
    return entries


def _chances(outputs: Array) -> Array:
    """A column for each class. A lone output is the chance of the second."""
    chances = outputs.reshape(len(outputs), -1)
    return chances if chances.shape[1] > 1 else np.c_[1 - chances, chances]


def _tint_classes(ax: Axes, sample: Sample, candidate: Candidate) -> None:
    across, up = np.meshgrid(np.linspace(*ax.get_xlim(), 300), np.linspace(*ax.get_ylim(), 300))
    mesh = dict(zip(sample.inputs, (across.ravel(), up.ravel()), strict=True))
    chosen = _chances(sample.land.predict(mesh, candidate.params)).argmax(axis=1)
    palette = ListedColormap(CATEGORY_COLOURS)
    tints = palette(chosen.reshape(across.shape) % palette.N, alpha=0.16)
    ax.imshow(tints, origin="lower", extent=(*ax.get_xlim(), *ax.get_ylim()), aspect="auto")


def _confusion(ax: Axes, sample: Sample, candidate: Candidate) -> None:
    chances = _chances(sample.predict(candidate.params))
    names = [literal(str(name), 16) for name in sample.land.model.classes or range(chances.shape[1])]
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (sample.observed.round().astype(int), chances.argmax(axis=1)), 1)
    ax.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    if len(names) <= 12:
        ax.set_xticks(range(len(names)), names)
        ax.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else INK
            ax.text(column, row, f"{count:,}" if count else "", ha="center", va="center", c=colour, size=9)
    dress(ax, *reversed(axis_labels(sample)), framed=True)
