"""A model's predictions for some rows."""

from collections.abc import Mapping
from typing import Any

from lossmap.engine.bands import band
from lossmap.engine.kinds import find_kind
from lossmap.engine.model import Sources
from lossmap.engine.network.prediction import add_graph as add_graph
from lossmap.landscape import Landscape
from lossmap.schema.request import PredictionRequest, kind_of
from lossmap.settings import default_settings
from lossmap.tables import Table, as_table
from lossmap.tables.batches import is_array, read_any
from lossmap.tables.sources import with_reading
from lossmap_kernels.arrays import Array


def predict(request: PredictionRequest, sources: Sources) -> Array:
    return find_kind(kind_of(request.model)).predict(request.model, request.params, sources)


def predict_from(land: Landscape, data: Any, params: Mapping[str, float], read: Any = None) -> Array:
    settings, summary = default_settings(), land.model
    kind = find_kind(summary.family or ("formula" if summary.formula else "network"))
    model, checkpoints = kind.restore(land, params)
    params = {name: value for name, value in params.items() if name not in summary.loss_parameters}
    request = PredictionRequest.parse({"model": model, "params": params})
    table = _rows_to_predict(land, with_reading(data, read))
    return predict(request, Sources(table, settings, checkpoints.__getitem__, land._function))


def _rows_to_predict(land: Landscape, data: Any) -> Table:
    """A network's may be batches, with or without their targets, or its one input alone."""
    settings, columns = default_settings(), land.model.columns
    if land.network is None:
        return as_table(data, settings)
    if len(columns) == 1 and is_array(data):
        data = {columns[0]: data}
    has_target = not (isinstance(data, tuple) and len(data) == len(columns) > 1)
    return read_any(data, settings, has_target).table


def band_from(land: Landscape, data: Any, level: float, kind: str, read: Any = None) -> tuple[Array, Array]:
    table = as_table(with_reading(data, read), default_settings())
    return band(land, table, lambda params: predict_from(land, table, land.best_params | params), level, kind)
