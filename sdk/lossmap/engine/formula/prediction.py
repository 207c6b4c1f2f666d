"""A formula's predictions for some rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmap.engine.formula.groups import values_by_row
from lossmap.engine.formula.names import Reading, parse_among, read_formula, read_linear
from lossmap.engine.model import Sources
from lossmap.engine.roles import check_names
from lossmap.landscape import Landscape
from lossmap.schema.request import LinearModel
from lossmap.settings import default_settings
from lossmap.tables import select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import column, parameter


def predict(model: str | LinearModel, params: Mapping[str, float], sources: Sources) -> Array:
    reading = _read(model, params, sources)
    _check_params(reading, params)
    selection = select(sources.table, reading.columns, categorical=reading.categorical)
    selection.require_flat()
    columns = selection.columns | reading.test_values(selection)
    by_row = {each.name: values_by_row(each, selection, params) for each in reading.grouped}
    given = [by_row[name] if name in by_row else np.float64(params[name]) for name in reading.parameters]
    graph = reading.graph(
        {name: parameter(k) for k, name in enumerate(reading.parameters)},
        {name: column(k) for k, name in enumerate(columns)},
    )
    values = evaluate([graph], list(columns.values()), given)[0]
    return np.broadcast_to(np.where(np.isfinite(values), values, np.nan), sources.table.rows).copy()


def _read(model: str | LinearModel, params: Mapping[str, float], sources: Sources) -> Reading:
    if isinstance(model, str):
        remedy = " Add it to the data if it is a column, or to params if it is a parameter."
        return read_formula(model, sources.table, params, sources.settings, leftovers=None, remedy=remedy)
    weighted = [name.removeprefix("w_") for name in params if name.startswith("w_")]
    features = weighted if model.features is None else model.features
    return read_linear(LinearModel(kind=model.kind, features=features), sources.table, {}, sources.settings)


def _check_params(reading: Reading, params: Mapping[str, float]) -> None:
    """The shared ones. Those of groups that these rows lack do no harm."""
    stems, own = tuple(f"{each.stem}[" for each in reading.grouped), {each.name for each in reading.grouped}
    shared = [name for name in reading.parameters if name not in own]
    given = [name for name in params if not name.startswith(stems)]
    check_names("params", given, shared, "a parameter of the model")
    if absent := [name for name in shared if name not in params]:
        raise InputError(f"params: these parameters have no value: {listing(absent)}. Give each one.")


def restore(land: Landscape, params: Mapping[str, float]) -> tuple[Any, Mapping[str, Any]]:
    summary = land.model
    if summary.family:
        return {"kind": summary.family, "features": summary.columns}, {}
    # Read as it was fitted, whatever other columns the new data has. A lone name may be that of a kind.
    known = [*summary.columns, *land.best_params]
    formula = parse_among(summary.formula or "", known, default_settings())
    is_lone_word = formula.graph.op == "parameter" and not (formula.indexed or formula.tests)
    return f"`{formula.names[0]}`" if is_lone_word else formula.explicit, {}
