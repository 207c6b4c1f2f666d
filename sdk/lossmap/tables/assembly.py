"""From a file's columns and its header to a table: default names, row labels and a row of totals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lossmap.tables.column import NUMERIC, Column
from lossmap.tables.placement import Placement
from lossmap.tables.spelling import is_number, readings
from lossmap.tables.table import LazyColumn, Table, made
from lossmap.tables.vocabulary import Row

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def default_names(count: int) -> list[str]:
    """Names for columns that have none: the last is the target."""
    return ["x", "y"] if count == 2 else [*(f"x{place}" for place in range(1, count)), "y"]


def assemble(placement: Placement, column: Callable[[int, int], Column], rows: int, last: Row) -> Table:
    """Name the columns, leaving out a last row of totals. `column(place, n)` has the first n rows."""
    names, _, remarks = placement
    places, label = range(len(names)), next(filter(None, last), "")
    if rows > 2 and _TOTAL.fullmatch(label):
        shorter = [column(place, rows - 1) for place in places]
        if any(map(_sums_to, shorter, last)):
            remark = f"The last row, {label!r}, sums up the others and is left out."
            return Table(_named(names, shorter), rows - 1, [*remarks, remark])
    return Table(_named(names, [partial(column, place, rows) for place in places]), rows, remarks)


def _sums_to(column: Column, cell: str) -> bool:
    if column.kind not in NUMERIC or not is_number(cell):
        return False
    values = column.values[column.usable()].astype(np.float64)
    sum_and_mean = values.sum() / [1, max(len(values), 1)]
    return bool(np.isclose(np.array(readings(cell))[:, None], sum_and_mean, 5e-3).any())


def _named(names: Row, columns: Sequence[LazyColumn]) -> list[tuple[str, LazyColumn]]:
    unnamed = {place: made(columns[place]) for place, name in enumerate(names) if not name}
    # A margin, or a separator at the end of each line, makes a column with no name and no values.
    kept = [place for place, name in enumerate(names) if name or unnamed[place].kind != "empty"]
    if not any(names):
        return list(zip(default_names(len(kept)), map(unnamed.__getitem__, kept), strict=False))
    if kept[0] in unnamed and unnamed[kept[0]].kind == "number":  # As pandas and R write their row labels.
        unnamed[kept[0]] = replace(unnamed[kept[0]], kind="index")
    return [(names[place] or f"column{place + 1}", unnamed.get(place, columns[place])) for place in kept]
