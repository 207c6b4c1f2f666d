"""The rows that a picture shows, and the model's predictions for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lossmap.account.words import count
from lossmap.landscape import Landscape
from lossmap.schema.network_reply import NetworkResult
from lossmap.settings import default_settings
from lossmap.tables import Selection, Table, as_table, find_column, require_column, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.symbolic.losses import LOSSES

_MOST_BARS = 500
CLASS_TARGETS = ("probability", "class")
CATEGORY_COLOURS = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2"),
    *("#edc948", "#b07aa1", "#ff9da7", "#9c755f", "#86bcf0"),
)


@dataclass(frozen=True)
class Group:
    """The rows that agree in every column which indexes a parameter or is compared with a text."""

    label: str
    colour: str
    values: dict[str, Any]
    """What those columns hold."""


@dataclass(frozen=True)
class Sample:
    land: Landscape
    inputs: dict[str, Array]
    """The columns that the model reads, but for those that make the groups."""
    observed: Array
    """The target, or the column that a density is of."""
    sigma: Array | None
    weights: Array | None
    groups: list[Group]
    """One with no label, where the model knows of none."""
    membership: Array
    """Each row's place in `groups`."""
    taken_from: "tuple[Sample, Array] | None" = None
    """Where these are only some of the rows: all of them, and which were picked."""

    @property
    def whole(self) -> "Sample":
        return self.taken_from[0] if self.taken_from else self

    @property
    def observed_name(self) -> str:
        return self.land.model.target or next(iter(self.inputs))

    @property
    def target_kind(self) -> str:
        kind = LOSSES.get(self.land.model.loss)
        return kind.target if kind else "number"

    @property
    def has_classes(self) -> bool:
        return self.target_kind in CLASS_TARGETS

    @property
    def is_density(self) -> bool:
        return self.land.model.target is None

    @property
    def is_grouped(self) -> bool:
        return bool(self.land.model.labels)

    @property
    def names_groups(self) -> bool:
        """Whether each group has a colour of its own, and so a place in the legend."""
        return self.is_grouped and len(self.groups) <= len(CATEGORY_COLOURS)

    @property
    def dimensions(self) -> int:
        """How many numbers the model reads from a row."""
        return sum(column[0].size for column in self.inputs.values())

    @property
    def has_curve(self) -> bool:
        """Whether a prediction can be drawn as a line over the one input column."""
        return self.dimensions == self.observed[0].size == 1 and self.target_kind != "class"

    @property
    def has_plane(self) -> bool:
        """Whether classes can be drawn as areas over two input columns."""
        return self.has_classes and self.dimensions == len(self.inputs) == 2 and not self.is_grouped

    @property
    def caption(self) -> str:
        rows = len(self.whole.observed)
        part = f"{len(self.observed):,} of " if self.taken_from and not self.is_density else ""
        groups = f" in {count(len(self.groups), 'group')} by {listing(self.land.model.labels)}"
        return part + count(rows, "row") + groups * self.is_grouped

    def columns(self, inputs: Mapping[str, Array], membership: Array) -> dict[str, Array]:
        """All that the model reads of some rows, given their numbers and their groups."""
        labels = {
            name: np.array([group.values[name] for group in self.groups])[membership]
            for name in self.land.model.labels
        }
        # A model that reads no column still needs to know how many rows there are.
        return {**inputs, **labels} or {self.observed_name: np.zeros(len(membership))}

    def predict(self, params: Mapping[str, float]) -> Array:
        if self.taken_from and self.land.model.family == "function":  # It may depend on the other rows.
            whole, picks = self.taken_from
            return whole.predict(params)[picks]
        return self.land.predict(self.columns(self.inputs, self.membership), params)

    def errors(self, mean: Array) -> Array | None:
        """Each row's standard deviation about a mean, where the fit tells one row's from another's."""
        optimum, weights = self.land.optimum, 1 if self.weights is None else self.weights
        scatter = optimum.statistics.scatter if optimum and optimum.statistics else None
        with np.errstate(invalid="ignore"):
            if self.sigma is not None:
                return self.sigma / np.sqrt(weights)
            if self.target_kind == "count":
                return np.sqrt(mean)
            if self.weights is not None and self.target_kind == "probability":
                return np.sqrt(mean * (1 - mean) / weights)
        return None if self.weights is None or scatter is None else scatter / np.sqrt(weights)

    @property
    def error_bars(self) -> Array | None:
        """None too where they would merge into a wash."""
        return self.errors(self.observed.ravel()) if len(self.observed) <= _MOST_BARS else None

    def only(self, picks: Array) -> "Sample":
        sigma, weights = (None if sizes is None else sizes[picks] for sizes in (self.sigma, self.weights))
        inputs = {name: values[picks] for name, values in self.inputs.items()}
        observed, membership = self.observed[picks], self.membership[picks]
        return Sample(self.land, inputs, observed, sigma, weights, self.groups, membership)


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
    return "The data is not kept with a saved landscape. Pass data." if data is None else None


def _predicts_targets(network: NetworkResult) -> bool:
    outline = network.outline
    if not (outline and outline.target and outline.output is not None) or network.batch_norm == "recomputed":
        return False
    return len(outline.output) <= 1 and (outline.loss is None or outline.output == outline.target.shape)


def any_sample(land: Landscape, data: Any) -> Sample | None:
    """For a picture that can do without the fit."""
    return None if obstacle_to_fit(land, data) else take_sample(land, data)


def take_sample(land: Landscape, data: Any, most: int = 2000) -> Sample:
    """The usable rows of `data`, or a seeded random choice of them when there are too many to see."""
    if obstacle := obstacle_to_fit(land, data):
        raise InputError(obstacle)
    whole = _all_rows(land, as_table(data, default_settings()))
    if whole.weights is not None and not whole.weights.all():
        whole = whole.only(np.flatnonzero(whole.weights))
    if not (rows := len(whole.observed)):
        raise InputError(
            f"data: every weight in column {land.model.weights!r} is zero. Give rows that count."
        )
    if rows <= most:
        return whole
    picks = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    return replace(whole.only(picks), taken_from=(whole, picks))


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


def _groups(table: Table, selection: Selection, columns: Mapping[str, str]) -> tuple[list[Group], Array]:
    """`columns` has the table's name for each of the model's."""
    firsts, membership = selection.groups(columns.values())
    categories = {name: selection.categories[column] for name, column in columns.items()}
    kinds = {name: table.column(column).kind for name, column in columns.items()}
    groups = []
    for place, row in enumerate(firsts):
        texts = {name: labels[codes[row]] for name, (labels, codes) in categories.items()}
        words = (text if kinds[name] == "text" else f"{name} = {text}" for name, text in texts.items())
        values = {name: _labelled_value(text, kinds[name]) for name, text in texts.items()}
        groups.append(Group(", ".join(words), CATEGORY_COLOURS[place % len(CATEGORY_COLOURS)], values))
    return groups, membership


def _labelled_value(label: str, kind: str) -> str | bool | float:
    return label if kind == "text" else label == "True" if kind == "boolean" else float(label)
