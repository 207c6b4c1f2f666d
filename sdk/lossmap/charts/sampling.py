"""Taking the rows of a picture from the data, where the model can be drawn over them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lossmap.charts.folding import binned, folded, hides_its_wave
from lossmap.charts.samples import CATEGORY_COLOURS, RowGroup, Sample
from lossmap.landscape import Landscape
from lossmap.schema.network_reply import NetworkResult
from lossmap.settings import default_settings
from lossmap.tables import Selection, Table, as_table, find_column, require_column, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing


def obstacle_to_fit(land: Landscape, data: Any) -> str | None:
    """Why the model cannot be drawn over the data, if it cannot."""
    model = land.model
    numeric = [name for name in model.columns if name not in model.labels]
    if model.loss == "objective":
        return "An objective has no data."
    if model.family == "function" and land._function is None:
        return f"The model was the Python function {model.formula}, which a saved landscape does not hold."
    if model.target is None and model.loss != "nll":
        return "The loss reads no target to set the model against."
    if land.network and land.network.outline and not _predicts_targets(land.network):
        return "The module's outputs cannot be set against its targets."
    if model.target is None and len(numeric) != 1:
        return f"A histogram shows a density of one column, and this one reads {listing(numeric)}."
    lacks_data = data is None and land._data is None
    return "The data is not kept with a saved landscape. Pass data." if lacks_data else None


def _predicts_targets(network: NetworkResult) -> bool:
    outline = network.outline
    if not (outline and outline.target and outline.output is not None) or network.batch_norm == "recomputed":
        return False
    return len(outline.output) <= 1 and (outline.loss is None or outline.output == outline.target.shape)


def any_sample(land: Landscape, data: Any) -> Sample | None:
    """For a picture that can do without the fit."""
    return None if obstacle_to_fit(land, data) else take_sample(land, data)


def take_sample(land: Landscape, data: Any, most: int = 2000, fold: bool = True) -> Sample:
    """At most `most` of the usable rows of `data`, or else of what the landscape was computed from."""
    if obstacle := obstacle_to_fit(land, data):
        raise InputError(obstacle)
    whole = _all_rows(land, as_table(land._data if data is None else data, default_settings()))
    if whole.weights is not None and not whole.weights.all():
        whole = whole.only(np.flatnonzero(whole.weights))
    if not len(whole.observed):
        raise InputError(
            f"data: every weight in column {land.model.weights!r} is zero. Give rows that count."
        )
    whole = folded(whole) if fold else whole
    sample = _fewer(whole, most) if len(whole.observed) > most else whole
    return replace(sample, log=_spans_decades(sample))


def _fewer(whole: Sample, most: int) -> Sample:
    """For rows that are too many to see: their means, or else a seeded random choice of them."""
    if hides_its_wave(whole):
        return binned(whole)
    picks = np.sort(np.random.default_rng(0).choice(len(whole.observed), most, replace=False))
    return replace(whole.only(picks), taken_from=(whole, picks))


def _spans_decades(sample: Sample) -> bool:
    """Whether the input's values are spread more evenly on a log axis. A zero among them is a blank dose."""
    if not sample.has_curve or sample.is_density:
        return False
    values = np.unique(sample.x[sample.x > 0])
    if sample.x.min() < 0 or len(values) < 3 or values[-1] / 99 < values[0]:
        return False
    middles = [(np.median(each) - each[0]) / np.ptp(each) for each in (np.log(values), values)]
    return bool(abs(middles[0] - 0.5) < abs(middles[1] - 0.5) and middles[1] < 0.25)


def _all_rows(land: Landscape, table: Table) -> Sample:
    model = land.model
    numeric = [name for name in model.columns if name not in model.labels]
    observed = model.target or numeric[0]
    found = {name: require_column(table, name, "data") for name in [*model.columns, observed]}
    sizes = {
        field: column
        for field, name in (("sigma", model.sigma), ("weights", model.weights))
        if name and (column := find_column(table, name, "data"))
    }
    labelled = {name: found[name] for name in model.labels}
    selection = select(
        table,
        [*(found[name] for name in numeric), found[observed], *sizes.values()],
        missing="drop",
        label=found[observed] if model.classes else None,
        categorical=list(labelled.values()),
    )
    inputs = {name: selection.columns[found[name]] for name in numeric}
    sigma, weights = (
        selection.sizes(field, sizes[field]) if field in sizes else None for field in ("sigma", "weights")
    )
    groups, membership = _groups(table, selection, labelled)
    return Sample(land, inputs, selection.columns[found[observed]], sigma, weights, groups, membership)


def _groups(table: Table, selection: Selection, columns: Mapping[str, str]) -> tuple[list[RowGroup], Array]:
    """`columns` has the table's name for each of the model's."""
    firsts, membership = selection.groups(columns.values())
    categories = {name: selection.categories[column] for name, column in columns.items()}
    kinds = {name: table.column(column).kind for name, column in columns.items()}
    groups = []
    for place, row in enumerate(firsts):
        texts = {name: labels[codes[row]] for name, (labels, codes) in categories.items()}
        words = (text if kinds[name] == "text" else f"{name} = {text}" for name, text in texts.items())
        values = {name: _labelled_value(text, kinds[name]) for name, text in texts.items()}
        groups.append(RowGroup(", ".join(words), CATEGORY_COLOURS[place % len(CATEGORY_COLOURS)], values))
    return groups, membership


def _labelled_value(label: str, kind: str) -> str | bool | float:
    return label if kind == "text" else label == "True" if kind == "boolean" else float(label)
