"""From a file's columns and its header to a table: default names, row labels and a row of totals."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lossmap.tables.column import NUMERIC, Column
from lossmap.tables.spelling import is_number, readings
from lossmap.tables.table import Table
from lossmap.tables.vocabulary import Row

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def default_names(count: int) -> list[str]:
    """Names for columns that have none: the last is the target."""
    return ["x", "y"] if count == 2 else [*(f"x{place}" for place in range(1, count)), "y"]


def assemble(names: Row, notes: Row, column: Callable[[int, int], Column], rows: int, last: Row) -> Table:
    """`column(place, n)` has the first n rows. The `last` is left out if it is one of totals."""
    label = next(filter(None, last), "")
    shorter = (column(place, rows - 1) for place in range(len(names)))
    if rows > 2 and _TOTAL.fullmatch(label) and any(map(_sums_to, shorter, last)):
        rows, notes = rows - 1, [*notes, f"The last row, {label!r}, sums up the others and is left out."]
    unnamed = {place: column(place, rows) for place, name in enumerate(names) if not name}
    # A margin, or a separator at the end of each line, makes a column with no name and no values.
    kept = [place for place, name in enumerate(names) if name or unnamed[place].kind != "empty"]
    if not any(names):
        return Table(zip(default_names(len(kept)), map(unnamed.__getitem__, kept), strict=False), rows, notes)
    if kept[0] in unnamed and unnamed[kept[0]].kind == "number":  # As pandas and R write their row labels.
        unnamed[kept[0]] = replace(unnamed[kept[0]], kind="index")
    named = ((names[at] or f"column{at + 1}", unnamed.get(at) or partial(column, at, rows)) for at in kept)
    return Table(named, rows, notes)


def _sums_to(column: Column, cell: str) -> bool:
    if column.kind not in NUMERIC or not is_number(cell):
        return False
    values = column.values[column.usable()].astype(np.float64)
    sum_and_mean = values.sum() / [1, max(len(values), 1)]
    return bool(np.isclose(np.array(readings(cell))[:, None], sum_and_mean, 5e-3).any())
