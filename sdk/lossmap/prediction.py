"""A model's predictions for some rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmap.computation import Checkpoints
from lossmap.fitting.formulas import formula_model, linear_model
from lossmap.fitting.problem import numbers
from lossmap.fitting.roles import check_names
from lossmap.landscape import Landscape
from lossmap.schema.network import Network
from lossmap.schema.request import LinearModel, PredictionRequest
from lossmap.settings import Settings, default_settings
from lossmap.tables import Table, as_table
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.graph import column, parameter


def predict(request: PredictionRequest, table: Table, settings: Settings, checkpoints: Checkpoints) -> Array:
    if isinstance(request.model, Network):
        from lossmap import networks

        return networks.predict(request.model, table, request.params, checkpoints)
    return _evaluate(request.model, request.params, table, settings)


def predict_from(land: Landscape, data: Any, params: Mapping[str, float]) -> Array:
    settings, summary = default_settings(), land.model
    table = as_table(data, settings)
    params = PredictionRequest.parse({"params": params}).params
    if summary.formula is None:
        from lossmap import networks

        return networks.predict_from(land, table, params)
    model = LinearModel(kind=summary.family, features=summary.columns) if summary.family else summary.formula
    return _evaluate(model, params, table, settings)


def _evaluate(
    given: str | LinearModel, params: Mapping[str, float], table: Table, settings: Settings
) -> Array:
    if isinstance(given, str):
        remedy = " Add it to the data if it is a column, or to params if it is a parameter."
        model = formula_model(given, table, params, settings, leftovers=None, remedy=remedy)
    else:
        weighted = [name.removeprefix("w_") for name in params if name.startswith("w_")]
        given = given if given.features is not None else LinearModel(kind=given.kind, features=weighted)
        model = linear_model(given, table, (), settings)
    check_names("params", params, model.parameters, "a parameter of the model")
    if absent := [name for name in model.parameters if name not in params]:
        raise InputError(f"params: these parameters have no value: {listing(absent)}. Give each one.")
    columns = numbers(table, model.columns).columns
    graph = model.graph(
        {name: parameter(k) for k, name in enumerate(params)},
        {name: column(k) for k, name in enumerate(columns)},
    )
    values = evaluate([graph], list(columns.values()), np.array(list(params.values())))[0]
    return np.broadcast_to(np.where(np.isfinite(values), values, np.nan), table.rows).copy()
