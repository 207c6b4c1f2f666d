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
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import Node, column, parameter

_BLOCK_ROWS = 1 << 13


def predict(model: str | LinearModel, params: Mapping[str, float], sources: Sources) -> Array:
    reading, rows = _read(model, params, sources), sources.table.rows
    _check_params(reading, params)
    claim_memory(
        8 * rows * (1 + len(reading.tests) + len(reading.grouped)), "data", "Predict fewer rows at a time"
    )
    selection = select(sources.table, reading.columns, categorical=reading.categorical)
    selection.require_flat()
    columns = selection.columns | reading.test_values(selection)
    by_row = {name: values_by_row(each, selection, params) for name, each in reading.grouped.items()}
    given = [by_row[name] if name in by_row else np.float64(params[name]) for name in reading.parameters]
    graph = reading.graph(
        {name: parameter(k) for k, name in enumerate(reading.parameters)},
        {name: column(k) for k, name in enumerate(columns)},
    )
    return _in_blocks(graph, list(columns.values()), given, rows)


def _in_blocks(graph: Node, columns: list[Array], parameters: list[Any], rows: int) -> Array:
    """So that intermediate values take little memory. A parameter may have a value for each row."""
    predictions = np.empty(rows)
    for start in range(0, rows, _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        given = [value[block] if value.ndim else value for value in parameters]
        values = evaluate([graph], [values[block] for values in columns], given)[0]
        predictions[block] = np.where(np.isfinite(values), values, np.nan)
    return predictions


def _read(model: str | LinearModel, params: Mapping[str, float], sources: Sources) -> Reading:
    if isinstance(model, str):
        remedy = " Add it to the data if it is a column, or to params if it is a parameter."
        return read_formula(model, sources.table, params, sources.settings, leftovers=None, remedy=remedy)
    weighted = [name.removeprefix("w_") for name in params if name.startswith("w_")]
    features = weighted if model.features is None else model.features
    return read_linear(LinearModel(kind=model.kind, features=features), sources.table, {}, sources.settings)


def _check_params(reading: Reading, params: Mapping[str, float]) -> None:
    """The shared ones. Those of groups that these rows lack do no harm."""
    stems = tuple(f"{each.stem}[" for each in reading.grouped.values())
    shared = [name for name in reading.parameters if name not in reading.grouped]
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
