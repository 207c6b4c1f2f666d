"""A model's names, before anything is computed, for a caller who will declare each one."""

from itertools import islice
from typing import Any

from pydantic import Field

from lossmap.engine.formula.groups import Groups
from lossmap.engine.formula.intent import named_target, refuse_mistyped_columns, refuse_no_column
from lossmap.engine.formula.names import Reading, parse_among, read_formula, read_linear
from lossmap.engine.formula.suggestions import NearMatch, suggest
from lossmap.schema.base import ReplyPart, RequestPart
from lossmap.schema.request import LinearModel, expand_kind
from lossmap.settings import Settings
from lossmap.tables import Table, select
from lossmap.tables.table import MAX_COLUMNS
from lossmap_kernels.errors import InputError
from lossmap_kernels.symbolic.formula import CONSTANTS, Formula

_MOST_SUGGESTIONS = 8


class FormulaRequest(RequestPart):
    """A formula, and the data or the names of its columns. Only the data shows what groups there are."""

    model: str
    """A formula, `"linear"` or `"logistic"`."""
    columns: list[str] = Field([], max_length=MAX_COLUMNS)
    data: dict[str, list[Any]] | None = None
    dataset: str | None = None
    """The id of an upload. Like `data`, it takes the place of `columns`."""
    features: list[str] | None = Field(None, max_length=MAX_COLUMNS)
    """The numeric columns with no other role, which `"linear"` reads; by default all but `y`."""
    exact: bool = False
    """Take only a column's exact name for it, and list near matches in `suggestions`."""


class FormulaNames(ReplyPart):
    parameters: list[str]
    """The names that are no column, in the order in which they first appear. Those of groups come last."""
    columns: list[str]
    """The columns that the formula reads, named exactly as in the data."""
    target: str | None = None
    """The column before `~` or `=`. Left out where the formula names none."""
    groups: dict[str, list[str]] | None = None
    """For the `top` of `top[group]`, the parameters that it stands for."""
    suggestions: list[NearMatch] | None = None


def describe(asked: FormulaRequest, data: Table | None, settings: Settings) -> FormulaNames:
    table = data or Table([(name, None) for name in asked.columns], 0)  # type: ignore[misc]
    features = asked.features
    if features is None:
        features = [name for name in table.names if name.lower() != "y"]
    if isinstance(kind := expand_kind(asked.model), dict):
        reading = read_linear(LinearModel.parse({**kind, "features": features}), table, {}, settings)
        return FormulaNames(parameters=list(reading.parameters), columns=list(reading.columns))

    formula = parse_among(asked.model, table.names, settings)
    declared = _no_columns(formula, table) if asked.exact else []
    reading = read_formula(asked.model, table, declared, settings, leftovers="matched")
    if "e" in reading.parameters and formula.explicit != formula.text:
        raise InputError(
            "model: 'e' is both Euler's number and a parameter, and declaring the parameter would replace "
            "both. Write exp(…) for the power, or rename the parameter."
        )
    target = named_target(formula, table)
    taken = set(table.names) - set(features) | ({target} if target else set())
    suggestions = []
    if asked.exact:
        suggestions = list(islice(suggest(asked.model, reading, table, taken), _MOST_SUGGESTIONS))
    else:
        remedy = "If it is a parameter, give it a name less like the column's."
        refuse_mistyped_columns(reading, reading.parameters, table, taken, remedy)
    if table.names and not suggestions:
        refuse_no_column(reading, reading.parameters, table)
    groups = _groups(reading, data, settings) if reading.grouped else None
    return FormulaNames(
        parameters=groups.parameters(reading.parameters) if groups else list(reading.parameters),
        columns=[*reading.columns, *reading.categorical],
        target=target,
        groups=groups.families if groups else None,
        suggestions=suggestions or None,
    )


def _no_columns(formula: Formula, table: Table) -> list[str]:
    """The plain names that are no column's exactly. Declared, they are never matched by ignoring case."""
    others = {*table.names, *CONSTANTS, *(name for name, _, _ in (*formula.indexed, *formula.tests))}
    return [name for name in formula.names if name not in others]


def _groups(reading: Reading, data: Table | None, settings: Settings) -> Groups:
    if data is None:
        raise InputError(
            f"model: {next(iter(reading.grouped))} stands for a parameter for each group, which the names "
            "of the columns alone do not show. Give 'data' or 'dataset'."
        )
    complete = select(data, reading.columns, missing="drop", categorical=reading.categorical)
    return Groups(reading.grouped, complete, settings)
