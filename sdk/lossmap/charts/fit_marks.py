"""The marks of a fit: the rows, the model and its band."""

from collections.abc import Mapping

import numpy as np

from lossmap.account.words import count, percent
from lossmap.charts.captions import number
from lossmap.charts.histograms import Histogram, histogram_edges, is_counted
from lossmap.charts.marks import ACCENT, INK, MUTED, Mark
from lossmap.charts.model_curves import BandKind, ModelCurves
from lossmap.charts.samples import CATEGORY_COLOURS, Sample
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import listing


def rows_caption(sample: Sample) -> str:
    every, shown = (sample.means_of or sample.whole).observed, len(sample.observed)
    rows = count(len(every), "row")
    if sample.is_grouped:
        rows += f" in {count(len(sample.groups), 'group')} by {listing(sample.land.model.labels)}"
    if sample.is_density:
        edges = histogram_edges(sample.whole)
        outside = np.count_nonzero((every < edges[0]) | (every > edges[-1]))
        return f"{rows}, {outside:,} of them beyond the picture" if outside else rows
    if sample.means_of:
        return f"{shown:,} means of {rows}"
    return f"{shown:,} of {rows}" if sample.taken_from else rows


def axis_labels(sample: Sample) -> list[str]:
    if sample.is_density:
        return [sample.observed_name, "probability" if is_counted(sample.whole) else "density"]
    if sample.has_curve:
        (name,) = sample.inputs
        return [f"{name} modulo {number(sample.period, 7)}" if sample.period else name, sample.observed_name]
    if sample.has_plane:
        return list(sample.inputs)
    return [f"observed {sample.observed_name}", f"predicted {sample.observed_name}"]


def row_marks(sample: Sample) -> list[Mark]:
    """What the model is set against."""
    inputs, observed = [each.ravel() for each in sample.inputs.values()], sample.observed.ravel()
    if sample.is_density:
        bins = Histogram(sample)
        return [
            Mark("bars", [bins.edges, heights], colour=group.colour if sample.is_grouped else MUTED)
            for heights, group in zip(bins.densities, sample.groups, strict=True)
        ]
    if sample.has_curve:
        colours = sample.colours(sample.membership, MUTED)
        return [Mark("dots", [*inputs, observed], colour=colours, errors=sample.error_bars)]
    if sample.has_plane:
        classes, marks = observed.round(), []
        for k, name in enumerate(sample.land.model.classes or range(max(2, int(classes.max()) + 1))):
            label, colour = f"{sample.observed_name} = {name}", CATEGORY_COLOURS[k % len(CATEGORY_COLOURS)]
            marks.append(Mark("dots", [x[classes == k] for x in inputs], label=label, colour=colour))
        return marks
    return [Mark("dotted", [np.array([observed.min(), observed.max()])] * 2, label="A perfect fit", width=1)]


def model_marks(curves: ModelCurves, values: Array, key: Mark) -> list[Mark]:
    """In the look of their key. The best fit, which is in ink, takes the colours of any groups instead."""
    sample = curves.sample
    by_group = sample.is_grouped and key.colour == INK
    width = 0.8 if sample.is_grouped and not sample.names_groups else key.width
    lines = []
    for group, piece in curves.pieces:
        colour = group.colour if by_group else key.colour
        lines.append(Mark("line", [curves.x[piece], values[piece]], colour=colour, width=width))
    return lines + (_group_keys(sample) if by_group else [key])


def agreement_marks(sample: Sample, params: Mapping[str, float]) -> list[Mark]:
    colours = sample.colours(sample.membership.repeat(sample.observed[0].size), ACCENT)
    dots = Mark("dots", [sample.observed.ravel(), sample.predict(params).ravel()], colour=colours)
    return [dots, *_group_keys(sample)]


def band_marks(curves: ModelCurves, kind: BandKind = "confidence", level: float | None = None) -> list[Mark]:
    sample, optimum = curves.sample, curves.sample.land.optimum
    level = level or (optimum.interval_level if optimum else None) or 0.95
    ends = np.clip(curves.band(level, kind), -1e100, 1e100)
    areas = [
        Mark("area", [curves.x[piece], *ends[:, piece]], colour=_tint(sample, group.colour))
        for group, piece in curves.pieces
    ]
    return [*areas, Mark("band", label=f"{percent(level)} {kind} band", colour=_tint(sample, MUTED))]


def _tint(sample: Sample, among_groups: str) -> str:
    return f"{among_groups if sample.is_grouped else ACCENT}38"


def _group_keys(sample: Sample) -> list[Mark]:
    named = sample.groups if sample.names_groups else []
    return [Mark("dots", label=group.label, colour=group.colour) for group in named]
