"""The kinds `formula`, `linear` and `logistic`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmap.engine.formula.groups import Groups, check_texts, values_by_row
from lossmap.engine.formula.intent import read_for_fitting
from lossmap.engine.formula.names import parse_among, read_formula, read_linear, weight
from lossmap.engine.formula.written import WrittenModel
from lossmap.engine.model import Sources
from lossmap.engine.roles import assign_roles, check_names
from lossmap.landscape import Landscape
from lossmap.schema.request import LinearModel, Loss, Request
from lossmap.settings import default_settings
from lossmap.tables import Selection, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, about, listing
from lossmap_kernels.models.formula.general import GeneralObjective
from lossmap_kernels.models.formula.objective import MAX_FUSED, FormulaObjective
from lossmap_kernels.models.formula.rescaling import absorbs
from lossmap_kernels.objective import Objective, Rows
from lossmap_kernels.objective.grouped import Grouped
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.symbolic.evaluation import evaluate
from lossmap_kernels.symbolic.formula import spell
from lossmap_kernels.symbolic.graph import column, parameter
from lossmap_kernels.symbolic.losses import LossKind

_FEW_FEATURES = 3
_MANY_PARAMETERS = 40


class FormulaModel(WrittenModel):
    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        super().__init__(request, sources, taken)
        given: Any = request.model if request.objective is None else request.objective
        if isinstance(given, str):
            with about("model" if request.objective is None else "objective"):
                reading = read_for_fitting(given, request, sources, taken)
        else:
            reading = read_linear(given, sources.table, taken, sources.settings)
        self._reading, self.formula, self.family = reading, reading.text, reading.family
        self.columns, self.categorical = reading.columns, reading.categorical
        self.read_own_loss(reading.parameters)
        written = [*reading.parameters, *self.loss_parameters]

        self._groups = Groups(reading.grouped, self.select(), sources.settings) if reading.grouped else None
        if self._groups:
            self.roles = assign_roles(request, self._groups.parameters(written), self._groups.families)
            self._slots = written
        else:
            self.roles = assign_roles(request, written)
            self._slots = [*self.roles.moving, *(name for name in written if name in self.roles.fixed)]
        has_many_groups = bool(self._groups) and len(self.roles.profiled) > _MANY_PARAMETERS
        self.is_slow = has_many_groups or (
            len(self.roles.profiled) > MAX_FUSED and self._is_refitted_by_newton
        )

        # A linear model's many fixed terms are summed once, into one more column.
        held = [name for name in self.columns if self.family and weight(name) in self.roles.fixed]
        self._folded = dict.fromkeys(held if len(held) > _FEW_FEATURES else ())
        unfolded = (name for name in self.columns if name not in self._folded)
        inputs = dict.fromkeys([*unfolded, *(test.name for test in reading.tests), *self.loss_columns])
        self.column_leaves = {name: column(k) for k, name in enumerate(inputs, start=1)}
        self.parameter_leaves = {name: parameter(k) for k, name in enumerate(self._slots)}
        summed = {name: leaf for name, leaf in self.column_leaves.items() if name not in self._folded}
        offset = column(len(inputs) + 1) if self._folded else None
        self.prediction = reading.graph(self.parameter_leaves, summed, offset)

    @property
    def _is_refitted_by_newton(self) -> bool:
        loss = self.request.loss
        return self.request.objective is not None or bool(loss and loss.name in (None, "nll"))

    def arrays(self, selection: Selection, kind: LossKind) -> tuple[tuple[Array, ...], Array]:
        _, targets = super().arrays(selection, kind)
        check_texts(self._reading, selection)
        known = selection.columns | self._reading.test_values(selection)
        inputs = [known[name] for name in self.column_leaves]
        if self._folded:
            with np.errstate(all="ignore"):
                terms = (self.roles.fixed[weight(name)] * selection.columns[name] for name in self._folded)
                inputs.append(np.asarray(sum(terms)))
        if self._groups:
            inputs.append(self._groups.codes.astype(float))
        return tuple(inputs), targets

    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        roles, row, kind = self.roles, self.row_loss(rows, loss), self.loss_kind(loss)
        form = GeneralObjective if row.is_general else FormulaObjective
        if self._groups is None:
            fixed = np.array([roles.fixed[name] for name in self._slots[len(reference) :]])
            return form(rows, kind, reference, loss=row, fixed=fixed)
        pooled = form(rows, kind, np.zeros(len(self._slots)), loss=row, fixed=np.empty(0))
        places = self._groups.places(self._slots, [*roles.moving, *roles.fixed])
        return Grouped(
            rows, kind, reference, pooled=pooled, places=places, fixed=np.array([*roles.fixed.values()])
        )

    def rescalings(self, grid: Grid, point: Array) -> list[str]:
        sample, cures = grid.objective.over(slice(None, None, 1 + len(grid.objective.rows) // 20_000)), []
        if not isinstance(sample, FormulaObjective):  # A penalty or groups would tell the two forms apart.
            return []
        for name, leaf in [each for each in self.column_leaves.items() if each[0] in self.columns][:8]:
            values, text = sample.columns[leaf.value], spell(name)
            mean, deviation = float(values.mean()), float(values.std())
            if 0 < deviation < np.inf and (abs(mean) > 2 * deviation or not 0.1 < deviation < 10):
                shifts, scales = absorbs(sample, self.prediction, leaf, point, grid.free)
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
        own = {each.name: each for each in reading.grouped}
        shared = [name for name in reading.parameters if name not in own]
        stems = tuple(f"{each.stem}[" for each in reading.grouped)
        check_names(
            "params",
            (name for name in params if not name.startswith(stems)),
            shared,
            "a parameter of the model",
        )
        if absent := [name for name in shared if name not in params]:
            raise InputError(f"params: these parameters have no value: {listing(absent)}. Give each one.")
        selection = select(table, reading.columns, categorical=reading.categorical)
        selection.require_flat()
        columns = selection.columns | reading.test_values(selection)
        given = [
            values_by_row(own[name], selection, params) if name in own else np.float64(params[name])
            for name in reading.parameters
        ]
        graph = reading.graph(
            {name: parameter(k) for k, name in enumerate(reading.parameters)},
            {name: column(k) for k, name in enumerate(columns)},
        )
        values = evaluate([graph], list(columns.values()), given)[0]
        return np.broadcast_to(np.where(np.isfinite(values), values, np.nan), table.rows).copy()

    @classmethod
    def restore(cls, land: Landscape, params: Mapping[str, float]) -> tuple[Any, Mapping[str, Any]]:
        summary = land.model
        if summary.family:
            return {"kind": summary.family, "features": summary.columns}, {}
        # Read as it was fitted, whatever other columns the new data has. A lone name may be that of a kind.
        known = [*summary.columns, *land.best_params]
        formula = parse_among(summary.formula or "", known, default_settings())
        is_lone_word = formula.graph.op == "parameter" and not (formula.indexed or formula.tests)
        return f"`{formula.names[0]}`" if is_lone_word else formula.explicit, {}
