"""The kinds `formula`, `linear` and `logistic`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmap.engine.formula.intent import read_for_fitting
from lossmap.engine.formula.names import parse_among, read_formula, read_linear, weight
from lossmap.engine.model import Model, Sources
from lossmap.engine.roles import assign_roles, check_names
from lossmap.landscape import Landscape
from lossmap.schema.request import LinearModel, Loss, Request
from lossmap.settings import default_settings
from lossmap.tables import Selection, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.formula.objective import FormulaObjective
from lossmap_kernels.models.formula.rescaling import absorbs
from lossmap_kernels.objective import Objective, Rows
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.formula import spell
from lossmap_kernels.symbolic.graph import ONE, column, parameter
from lossmap_kernels.symbolic.losses import LOSSES, LossKind, row_loss

_FEW_FEATURES = 3


class FormulaModel(Model):
    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        super().__init__(request, sources, taken)
        given: Any = request.model
        if isinstance(given, str):
            reading = read_for_fitting(given, request, sources, taken)
        else:
            reading = read_linear(given, sources.table, taken, sources.settings)
        self.formula, self.family, self.columns = reading.text, reading.family, reading.columns
        self.roles = roles = assign_roles(request, reading.parameters)

        # A linear model's many fixed terms are summed once, into one more column.
        held = [name for name in self.columns if self.family and weight(name) in roles.fixed]
        self._folded = dict.fromkeys(held if len(held) > _FEW_FEATURES else ())
        self._fixed = [name for name in reading.parameters if name in roles.fixed]
        unfolded = [name for name in self.columns if name not in self._folded]
        self._leaves = {name: column(k) for k, name in enumerate(unfolded, start=1)}
        parameters = {name: parameter(k) for k, name in enumerate([*roles.moving, *self._fixed])}
        offset = column(len(unfolded) + 1) if self._folded else None
        self._graph = reading.graph(parameters, self._leaves, offset)

    def arrays(self, selection: Selection, kind: LossKind) -> tuple[tuple[Array, ...], Array]:
        _, targets = super().arrays(selection, kind)
        inputs = [selection.columns[name] for name in self._leaves]
        if self._folded:
            with np.errstate(all="ignore"):
                terms = (self.roles.fixed[weight(name)] * selection.columns[name] for name in self._folded)
                inputs.append(np.asarray(sum(terms)))
        return tuple(inputs), targets

    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        sigma = ONE if rows.sigma is None else column(1 + len(rows.inputs))
        weights = ONE if rows.weights is None else column(1 + len(rows.inputs) + (sigma is not ONE))
        row = row_loss(loss.name, loss.option, self._graph, column(0), sigma, weights)
        fixed = np.array([self.roles.fixed[name] for name in self._fixed])
        return FormulaObjective(rows, LOSSES[loss.name], reference, loss=row, fixed=fixed)

    def rescalings(self, grid: Grid, point: Array) -> list[str]:
        sample, cures = grid.objective.over(slice(None, None, 1 + len(grid.objective.rows) // 20_000)), []
        assert isinstance(sample, FormulaObjective)
        for name, leaf in list(self._leaves.items())[:8]:
            values, text = sample.columns[leaf.value], spell(name)
            mean, deviation = float(values.mean()), float(values.std())
            if 0 < deviation < np.inf and (abs(mean) > 2 * deviation or not 0.1 < deviation < 10):
                shifts, scales = absorbs(sample, self._graph, leaf, point, grid.free)
                if shifts:
                    digits = 3 + int(np.log10(1 + abs(mean) / deviation))
                    text = f"({text} {'-' if mean > 0 else '+'} {float(f'{abs(mean):.{digits}g}'):.15g})"
                if scales:
                    text += f"/{deviation if shifts else np.hypot(mean, deviation):.3g}"
                cures += [f"{text} for {spell(name)}"] * (shifts or scales)
        return cures

    @classmethod
    def predict(cls, model: str | LinearModel, params: Mapping[str, float], sources: Sources) -> Array:
        table, settings = sources.table, sources.settings
        if isinstance(model, str):
            remedy = " Add it to the data if it is a column, or to params if it is a parameter."
            reading = read_formula(model, table, params, settings, leftovers=None, remedy=remedy)
        else:
            weighted = [name.removeprefix("w_") for name in params if name.startswith("w_")]
            features = weighted if model.features is None else model.features
            reading = read_linear(LinearModel(kind=model.kind, features=features), table, {}, settings)
        check_names("params", params, reading.parameters, "a parameter of the model")
        if absent := [name for name in reading.parameters if name not in params]:
            raise InputError(f"params: these parameters have no value: {listing(absent)}. Give each one.")
        selection = select(table, reading.columns)
        selection.require_flat()
        graph = reading.graph(
            {name: parameter(k) for k, name in enumerate(params)},
            {name: column(k) for k, name in enumerate(selection.columns)},
        )
        values = evaluate([graph], list(selection.columns.values()), np.array(list(params.values())))[0]
        return np.broadcast_to(np.where(np.isfinite(values), values, np.nan), table.rows).copy()

    @classmethod
    def restore(cls, land: Landscape, params: Mapping[str, float]) -> tuple[Any, Mapping[str, Any]]:
        summary = land.model
        if summary.family:
            return {"kind": summary.family, "features": summary.columns}, {}
        # Read as it was fitted, whatever other columns the new data has. A lone name may be that of a kind.
        known = [*summary.columns, *land.best_params]
        formula = parse_among(summary.formula or "", known, default_settings())
        return f"`{formula.names[0]}`" if formula.graph.op == "parameter" else formula.explicit, {}
