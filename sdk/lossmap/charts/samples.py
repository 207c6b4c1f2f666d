"""The rows that a picture shows, and the model's predictions for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lossmap.landscape import Landscape
from lossmap_kernels.arrays import Array
from lossmap_kernels.symbolic.losses import LOSSES

_MOST_BARS = 500
CLASS_TARGETS = ("probability", "class")
CATEGORY_COLOURS = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2"),
    *("#edc948", "#b07aa1", "#ff9da7", "#9c755f", "#86bcf0"),
)


@dataclass(frozen=True)
class RowGroup:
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
    groups: list[RowGroup]
    """One with no label, where the model knows of none."""
    membership: Array
    """Each row's place in `groups`."""
    taken_from: "tuple[Sample, Array] | None" = None
    """Where these are only some of the rows: all of them, and which were picked."""
    period: float | None = None
    origin: float = 0
    """With a period, the one input is folded: it is the distance from here, within that period."""
    means_of: "Sample | None" = None
    """Where each of these is the mean of a bin: the rows themselves."""
    log: bool = False
    """Whether the one input is drawn on a log axis."""

    @property
    def whole(self) -> "Sample":
        return replace(self.taken_from[0], log=self.log) if self.taken_from else self

    @property
    def x(self) -> Array:
        """The one input, where there is a curve."""
        (column,) = self.inputs.values()
        return column.ravel()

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

    def colours(self, membership: Array, alone: str) -> Array | str:
        """Of some rows: their groups', or one for all where there are no groups."""
        return np.array([group.colour for group in self.groups])[membership] if self.is_grouped else alone

    def columns(self, inputs: Mapping[str, Array], membership: Array) -> dict[str, Array]:
        """All that the model reads of some rows, given their numbers and their groups."""
        labels = {
            name: np.array([group.values[name] for group in self.groups])[membership]
            for name in self.land.model.labels
        }
        if self.period:
            inputs = {name: self.origin + values for name, values in inputs.items()}
        # A model that reads no column still needs to know how many rows there are.
        return {**inputs, **labels} or {self.observed_name: np.zeros(len(membership))}

    def predict(self, params: Mapping[str, float]) -> Array:
        if self.taken_from and self.land.model.family == "function":  # It may depend on the other rows.
            whole, picks = self.taken_from
            return whole.predict(params)[picks]
        return self.land.predict(self.columns(self.inputs, self.membership), params)

    def errors(self, mean: Array) -> Array | None:
        """Each row's standard deviation about a mean, where the fit tells one row's from another's."""
        if self.observed[0].size > 1:
            return None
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
        return replace(
            self, inputs=inputs, observed=observed, sigma=sigma, weights=weights, membership=membership
        )
