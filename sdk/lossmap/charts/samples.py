"""The rows that a picture shows, and the model's predictions for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmap.charts.captions import count
from lossmap.landscape import Landscape
from lossmap.settings import default_settings
from lossmap.tables import as_table, require_column, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.symbolic.losses import LOSSES

CLASS_TARGETS = ("probability", "class")


@dataclass(frozen=True)
class Sample:
    land: Landscape
    inputs: dict[str, Array]
    target: Array
    sigma: Array | None
    rows: int
    """In the data, of which the sample may be a part."""

    @property
    def _target_kind(self) -> str:
        kind = LOSSES.get(self.land.model.loss)
        return kind.target if kind else "number"

    @property
    def has_classes(self) -> bool:
        return self._target_kind in CLASS_TARGETS

    @property
    def dimensions(self) -> int:
        """How many numbers the model reads from a row."""
        return sum(column[0].size for column in self.inputs.values())

    @property
    def has_curve(self) -> bool:
        """Whether a prediction can be drawn as a line over the one input column."""
        return self.dimensions == 1 and self._target_kind != "class"

    @property
    def has_plane(self) -> bool:
        """Whether classes can be drawn as areas over two input columns."""
        return self.has_classes and self.dimensions == len(self.inputs) == 2

    @property
    def caption(self) -> str:
        part = f"{len(self.target):,} of " if len(self.target) < self.rows else ""
        return part + count(self.rows, "row")

    def curve_inputs(self) -> dict[str, Array]:
        return {name: np.linspace(x.min(), x.max(), 300) for name, x in self.inputs.items()}

    def predict(self, params: Mapping[str, float], inputs: Mapping[str, Array] | None = None) -> Array:
        # A model that reads no column still needs to know how many rows there are.
        columns = inputs or self.inputs or {self.land.model.target: self.target}
        return self.land.predict(dict(columns), params)


def take_sample(land: Landscape, data: Any, most: int = 2000) -> Sample:
    """The usable rows of `data`, or a seeded random choice of them when there are too many to see."""
    model, table = land.model, as_table(data, default_settings())
    wanted = [*model.columns, model.target, *([model.sigma] if model.sigma else [])]
    found = {name: require_column(table, name, "data") for name in wanted}
    label = found[model.target] if model.classes else None
    columns = select(table, list(found.values()), missing="drop", label=label).columns
    rows = len(columns[found[model.target]])
    picks = np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))
    picked = {name: columns[column][picks] for name, column in found.items()}
    inputs = {name: picked[name] for name in model.columns}
    return Sample(land, inputs, picked[model.target], picked.get(model.sigma or ""), rows)
