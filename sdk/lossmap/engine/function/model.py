"""The kind `function`."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lossmap.arguments import NO_FUNCTIONS
from lossmap.engine.formula.intent import declared_for_reading
from lossmap.engine.formula.written import WrittenModel
from lossmap.engine.function.call import Call, is_number, named_arguments
from lossmap.engine.grids import axis_values
from lossmap.engine.model import Sources
from lossmap.engine.roles import assign_roles, takes_leftovers
from lossmap.landscape import Landscape
from lossmap.schema.request import Loss, Request
from lossmap.tables import Table, find_column, require_column, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.function.objective import FunctionObjective
from lossmap_kernels.objective import Objective, Rows
from lossmap_kernels.symbolic.graph import column, parameter


def _function(sources: Sources) -> Callable[..., Any]:
    if sources.function is None:
        raise InputError(NO_FUNCTIONS)
    return sources.function


def _columns(names: Sequence[str], table: Table, must_be_exact: bool) -> dict[str, str]:
    """The column of each argument that matches one."""
    found = {name: match for name in names if (match := find_column(table, name, "model"))}
    for name, match in found.items():
        if must_be_exact and name != match:
            raise InputError(
                f"model: the argument {name!r} could be a parameter or the column {match!r}. Rename it, or "
                "give it a guess."
            )
    if table.names and not found:
        raise InputError(
            f"model: none of the function's arguments is a column. Columns: {listing(table.names)}. Name "
            "each argument after the column that it takes."
        )
    return found


class FunctionModel(WrittenModel):
    family, is_slow = "function", True

    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        super().__init__(request, sources, taken)
        self._function, declared = _function(sources), declared_for_reading(request, sources.table)
        if request.backend not in ("auto", "numpy"):
            raise InputError(
                f"backend: a Python function cannot be compiled for {request.backend}. Remove it."
            )
        arguments = named_arguments(self._function)
        undeclared = [name for name in arguments if name not in declared]
        self._matches = _columns(undeclared, sources.table, must_be_exact=takes_leftovers(request))
        self.columns = list(dict.fromkeys(self._matches.values()))
        self.formula = f"{getattr(self._function, '__name__', 'f').strip('<>')}({', '.join(arguments)})"

        own = [name for name in arguments if name not in self._matches]
        self.read_own_loss(own)
        roles = assign_roles(request, [*own, *self.loss_parameters])
        defaults = {
            name: each.default
            for name, each in arguments.items()
            if name in roles.moving and is_number(each.default)
        }
        guess = {name: float(np.clip(value, *roles.ends(name))) for name, value in defaults.items()}
        self.roles = replace(roles, guess=guess | dict(roles.guess))
        self.parameter_leaves = {name: parameter(k) for k, name in enumerate([*roles.moving, *roles.fixed])}
        inputs = dict.fromkeys([*self.columns, *self.loss_columns])
        self.column_leaves = {name: column(k) for k, name in enumerate(inputs, start=1)}
        self.prediction = parameter(self.size)

    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        whole = dict(zip(self.column_leaves, rows.inputs, strict=True))
        columns = {name: whole[match] for name, match in self._matches.items()}
        call = Call(self._function, columns, list(self.parameter_leaves), len(rows.targets))
        typical, fixed = self._typical_point(), np.array([*self.roles.fixed.values()])
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            call(np.append(typical, fixed))
        return FunctionObjective(
            rows,
            self.loss_kind(loss),
            reference,
            function=call,
            loss=self.row_loss(rows, loss),
            fixed=fixed,
            sizes=np.where(typical, np.abs(typical), 1),
            seconds=time.perf_counter() - began,
        )

    def _typical_point(self) -> Array:
        roles = self.roles
        values = {name: sum(roles.ends(name)) / 2 for name, ends in roles.bounds.items() if None not in ends}
        values |= {axis.name: float(np.median(axis_values(axis))) for axis in roles.axes if axis.has_range}
        values |= roles.guess
        return np.clip([values.get(name, 1.0) for name in roles.moving], *roles.limits)

    @classmethod
    def predict(cls, model: Any, params: Mapping[str, float], sources: Sources) -> Array:
        function, table = _function(sources), sources.table
        wanted = [name for name in named_arguments(function) if name not in params]
        matches = {name: require_column(table, name, "data") for name in wanted}
        columns = select(table, matches.values()).columns
        by_argument = {name: columns[match] for name, match in matches.items()}
        call = Call(function, by_argument, list(params), table.rows)
        with np.errstate(all="ignore"):
            values = call(np.array([*params.values()]))
        return np.where(np.isfinite(values), values, np.nan)

    @classmethod
    def restore(cls, land: Landscape, params: Mapping[str, float]) -> tuple[Any, Mapping[str, Any]]:
        if land._function is None:
            raise InputError(
                f"model: it was the Python function {land.model.formula}, which a saved landscape does not "
                "hold. Call that with the landscape's best_params."
            )
        return {"kind": "function"}, {}
