"""A model's names: which are columns, and which are parameters."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from lossmap.engine.features import feature_names
from lossmap.schema.request import LinearModel
from lossmap.settings import Settings
from lossmap.tables import Selection, Table, find_column, require_column
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.symbolic.formula import CONSTANTS, Formula, parse, spell
from lossmap_kernels.symbolic.graph import Node, apply, total
from lossmap_kernels.symbolic.slips import name_hint

Leftovers = Literal["refused", "matched"] | None


class Grouping(NamedTuple):
    """A name such as `top[group]`, which stands for one parameter for each value of a column."""

    stem: str
    column: str


class TextTest(NamedTuple):
    column: str
    text: str


class Reading(NamedTuple):
    text: str
    parameters: tuple[str, ...]
    """In the order that the model first names them."""
    columns: tuple[str, ...]
    """Those that it reads as numbers."""
    formula: Formula | None = None
    matches: Mapping[str, str] = {}
    """Each name in the formula that is a column, with the column's exact name."""
    family: Literal["linear", "logistic"] | None = None
    grouped: Mapping[str, Grouping] = {}
    tests: Mapping[str, TextTest] = {}

    @property
    def categorical(self) -> list[str]:
        readers: list[Grouping | TextTest] = [*self.grouped.values(), *self.tests.values()]
        return list(dict.fromkeys(each.column for each in readers))

    def test_values(self, selection: Selection) -> dict[str, Array]:
        """A column of ones and zeros for each of the `tests`."""
        values = {}
        for name, (column, text) in self.tests.items():
            labels, codes = selection.categories[column]
            values[name] = np.array([label == text for label in labels], float)[codes]
        return values

    def graph(
        self, parameters: Mapping[str, Node], columns: Mapping[str, Node], offset: Node | None = None
    ) -> Node:
        """The model over the given leaves. A linear one may have an offset in place of some features."""
        if self.formula:
            leaves = CONSTANTS | {name: columns[match] for name, match in self.matches.items()}
            leaves |= dict(parameters) | {name: columns[name] for name in self.tests}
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


def parse_among(text: str, known: Iterable[str], settings: Settings) -> Formula:
    return parse(text, settings.max_formula_length, settings.max_formula_depth, known)


def read_formula(
    text: str,
    table: Table,
    declared: Collection[str],
    settings: Settings,
    *,
    leftovers: Leftovers,
    remedy: str = "",
) -> Reading:
    """A declared name is a parameter, and any other is a column if it matches one.

    Names left over are an error, for which `remedy` says how to declare one, unless `leftovers` is given.
    Then they are parameters too, and a match that ignores case is "refused" as ambiguous or "matched".
    """
    formula = parse_among(text, [*table.names, *declared], settings)
    tests = {name: TextTest(require_column(table, of, "model"), text) for name, of, text in formula.tests}
    grouped, parameters, matches = _groupings(formula, table, declared), [], {}
    for name, place in zip(formula.names, formula.places, strict=True):
        if name in tests:
            continue
        if name in declared or name in grouped:
            parameters.append(name)
        elif name in CONSTANTS and name not in table.names and name not in formula.quoted:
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
                f"Parameters: {listing(declared)}.{name_hint(name, [*table.names, *unused]) or remedy}"
            )
    # Whoever predicts from this text will declare a parameter e, which must not take over Euler's number.
    text = formula.explicit if "e" in parameters else formula.text
    columns = tuple(dict.fromkeys(matches.values()))
    return Reading(text, tuple(parameters), columns, formula, matches, grouped=grouped, tests=tests)


def _groupings(formula: Formula, table: Table, declared: Collection[str]) -> dict[str, Grouping]:
    """An indexed name may also be that of a column, as `Time[s]` is, or of one group's parameter."""
    found: dict[str, Grouping] = {}
    for name, stem, inside in formula.indexed:
        if name in table.names or (name in declared and inside not in table.names):
            continue
        column = require_column(table, inside, "model")
        if stem in formula.names or any(stem == other.stem for other in found.values()):
            raise InputError(f"model: {stem!r} is used both as {name} and otherwise. Rename one of the two.")
        found[name] = Grouping(stem, column)
    return found
