"""A model's names: which are columns, and which are parameters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from lossmap.engine.features import feature_names
from lossmap.schema.request import LinearModel
from lossmap.settings import Settings
from lossmap.tables import Table, find_column
from lossmap_kernels.errors import InputError, did_you_mean, listing
from lossmap_kernels.symbolic.formula import CONSTANTS, Formula, parse, spell
from lossmap_kernels.symbolic.graph import Node, apply, total


@dataclass(frozen=True)
class Reading:
    text: str
    parameters: tuple[str, ...]
    """In the order that the model first names them."""
    columns: tuple[str, ...]
    formula: Formula | None = None
    matches: tuple[tuple[str, str], ...] = ()
    """Each name in the formula that is a column, with the column's exact name."""
    family: Literal["linear", "logistic"] | None = None

    def graph(
        self, parameters: Mapping[str, Node], columns: Mapping[str, Node], offset: Node | None = None
    ) -> Node:
        """The model over the given leaves. A linear one may have an offset in place of some features."""
        if self.formula:
            leaves = CONSTANTS | {name: columns[match] for name, match in self.matches} | dict(parameters)
            return _bound(self.formula, tuple(leaves[name] for name in self.formula.names))
        terms = [parameters[weight(name)] * columns[name] for name in self.columns if name in columns]
        predictor = total([parameters["intercept"], *terms, *([offset] if offset else [])])
        return apply("sigmoid", predictor) if self.family == "logistic" else predictor


_bound = lru_cache(maxsize=256)(Formula.bind)


def weight(feature: str) -> str:
    return f"w_{feature}"


def read_linear(model: LinearModel, table: Table, taken: Mapping[str, str], settings: Settings) -> Reading:
    features = feature_names(model.features, table, taken)
    settings.check("max_features", len(features), "model: it has {} features", "List fewer in 'features'")
    text = " + ".join(["intercept", *(f"{spell(weight(name))}*{spell(name)}" for name in features)])
    text = f"sigmoid({text})" if model.kind == "logistic" else text
    return Reading(text, ("intercept", *map(weight, features)), tuple(features), family=model.kind)


def read_formula(
    text: str,
    table: Table,
    declared: Collection[str],
    settings: Settings,
    *,
    leftovers: str | None,
    remedy: str = "",
) -> Reading:
    """A declared name is a parameter, and any other is a column if it matches one.

    Names left over are an error, for which `remedy` says how to declare one, unless `leftovers` is given.
    Then they are parameters too, and a match that ignores case is "refused" as ambiguous or "matched".
    """
    formula = parse(text, settings.max_formula_length, settings.max_formula_depth)
    parameters, matches = [], {}
    for name, place in zip(formula.names, formula.places, strict=True):
        if name in declared:
            parameters.append(name)
        elif name in CONSTANTS and name not in table.names:
            continue
        elif (match := find_column(table, name, "model")) is not None:
            if match != name and leftovers == "refused":
                raise InputError(
                    f"model: {name!r} at column {place} could be a parameter or the column {match!r}. Write "
                    "the column's name exactly, rename the parameter, or give a grid."
                )
            matches[name] = match
        elif leftovers:
            parameters.append(name)
        else:
            unused = [each for each in declared if each not in formula.names]
            raise InputError(
                f"model: unknown name {name!r} at column {place}. Columns: {listing(table.names)}. "
                f"Parameters: {listing(declared)}.{did_you_mean(name, [*table.names, *unused]) or remedy}"
            )
    return Reading(
        text, tuple(parameters), tuple(dict.fromkeys(matches.values())), formula, tuple(matches.items())
    )


def describe(text: str, columns: Sequence[str], settings: Settings) -> tuple[list[str], list[str]]:
    """The parameters and the columns that a formula names, given only the names of the data's columns."""
    table = Table([(name, None) for name in columns], 0)  # type: ignore[misc]
    model = read_formula(text, table, (), settings, leftovers="matched")
    return list(model.parameters), list(model.columns)
