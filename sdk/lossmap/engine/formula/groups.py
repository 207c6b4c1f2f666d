"""The groups of a formula's rows, and the parameters that each has of its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from lossmap.engine.formula.names import Grouping, Reading
from lossmap.schema.base import MAX_NAME
from lossmap.settings import Settings
from lossmap.tables import Selection
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LimitError, listing
from lossmap_kernels.symbolic.slips import name_hint


def members(grouping: Grouping, selection: Selection) -> list[str]:
    return [f"{grouping.stem}[{label}]" for label in selection.categories[grouping.column].labels]


class Groups:
    """Rows are in one group where they agree in every column that a parameter is indexed by."""

    def __init__(self, grouped: Mapping[str, Grouping], selection: Selection, settings: Settings) -> None:
        self.grouped, self.selection = grouped, selection
        columns = list(dict.fromkeys(each.column for each in grouped.values()))
        self._firsts, self.codes = selection.groups(columns)
        what = f"model: {listing(map(repr, columns))} splits the rows into {{}} groups"
        settings.check("max_groups", len(self._firsts), what, "Group by a column with fewer values")
        self.families = {each.stem: members(each, selection) for each in grouped.values()}
        self._members = [name for each in self.families.values() for name in each]
        for name in self._members:
            if len(name) > MAX_NAME or "\0" in name:
                raise InputError(
                    f"model: a group's parameter would be called {name[:60]!r}, but a name has at most "
                    f"{MAX_NAME} characters, and no NUL. Change that label."
                )
        if (count := len(self._members)) > 2 * settings.max_groups:
            raise LimitError(
                f"model: its groups have {count:,} parameters, over the limit of {2 * settings.max_groups:,} "
                "(2 × LOSSMAP_MAX_GROUPS). Share more of them, or fit the groups apart."
            )

    def parameters(self, slots: Sequence[str]) -> list[str]:
        """The shared ones, and then the groups' own."""
        return [name for name in slots if name not in self.grouped] + self._members

    def places(self, slots: Sequence[str], parameters: Sequence[str]) -> Array:
        """For each group, which of the parameters fills each of the formula's names."""
        numbers = {name: number for number, name in enumerate(parameters)}
        places = np.tile([numbers.get(name, -1) for name in slots], (len(self._firsts), 1))
        for name, (stem, column) in self.grouped.items():
            codes = self.selection.categories[column].codes[self._firsts]
            places[:, slots.index(name)] = np.take([numbers[each] for each in self.families[stem]], codes)
        return places


def check_texts(reading: Reading, selection: Selection) -> None:
    for column, text in reading.tests.values():
        if text not in (labels := selection.categories[column].labels):
            raise InputError(
                f"model: no row of column {column!r} holds {text!r}. It holds {listing(map(repr, labels))}."
                f"{name_hint(text, labels)}"
            )


def values_by_row(grouping: Grouping, selection: Selection, params: Mapping[str, float]) -> Array:
    names = members(grouping, selection)
    if absent := [name for name in names if name not in params]:
        raise InputError(
            f"params: column {grouping.column!r} holds an unknown group, so {listing(absent)} would be "
            "needed. Give it a value, or leave those rows out."
        )
    return np.array([params[name] for name in names])[selection.categories[grouping.column].codes]
