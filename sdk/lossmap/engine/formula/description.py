"""A model's names, given only the names of the data's columns, for a caller who will declare each one."""

from collections.abc import Sequence
from typing import NamedTuple

from lossmap.engine.formula.intent import named_target, refuse_mistyped_columns, refuse_no_column
from lossmap.engine.formula.names import read_formula, read_linear
from lossmap.schema.request import LinearModel, expand_kind
from lossmap.settings import Settings
from lossmap.tables import Table
from lossmap_kernels.errors import InputError


class Description(NamedTuple):
    parameters: Sequence[str]
    columns: Sequence[str]
    target: str | None = None


def describe(model: str, columns: Sequence[str], features: Sequence[str], settings: Settings) -> Description:
    """`features` are the numeric columns with no other role, which their names alone do not show."""
    table = Table([(name, None) for name in columns], 0)  # type: ignore[misc]
    if isinstance(kind := expand_kind(model), dict):
        reading = read_linear(LinearModel.parse({**kind, "features": features}), table, {}, settings)
        return Description(reading.parameters, reading.columns)
    reading = read_formula(model, table, (), settings, leftovers="matched")
    assert reading.formula
    if reading.grouped:
        raise InputError(
            f"model: {reading.grouped[0].name} stands for a parameter for each group, which the names of "
            "the columns alone do not show. Fit it from Python, by REST or on the command line."
        )
    target = named_target(reading.formula, table)
    remedy = "If it is a parameter, give it a name less like the column's."
    taken = set(columns) - set(features) | ({target} if target else set())
    refuse_mistyped_columns(reading, reading.parameters, table, taken, remedy)
    if columns:
        refuse_no_column(reading, reading.parameters, table)
    if reading.text != reading.formula.text:
        raise InputError(
            "model: 'e' is both Euler's number and a parameter, and declaring the parameter would replace "
            "both. Write exp(…) for the power, or rename the parameter."
        )
    return Description(reading.parameters, [*reading.columns, *reading.categorical], target)
