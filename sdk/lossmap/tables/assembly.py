"""From a file's columns and its outline to a table: default names, row labels and a row of totals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lossmap.tables.column import NUMERIC, Column
from lossmap.tables.outline import Outline
from lossmap.tables.spelling import is_number, readings
from lossmap.tables.table import LazyColumn, Table, made
from lossmap.tables.vocabulary import Row

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def default_names(count: int) -> list[str]:
    """Names for columns that have none: the last is the target."""
    return ["x", "y"] if count == 2 else [*(f"x{place}" for place in range(1, count)), "y"]


def assemble(outline: Outline, column: Callable[[int, int], Column], rows: int, last: Row) -> Table:
    """Name the columns, leaving out a last row of totals. `column(place, n)` has the first n rows."""
    places, label = range(len(outline.names)), next(filter(None, last), "")
    if rows > 2 and _TOTAL.fullmatch(label):
        shorter = [column(place, rows - 1) for place in places]
        if any(map(_sums_to, shorter, last)):
            remark = f"The last row, {label!r}, sums up the others and is left out."
            return Table(_named(outline, shorter), rows - 1, [*outline.remarks, remark])
    return Table(_named(outline, [partial(column, place, rows) for place in places]), rows, outline.remarks)


def _sums_to(column: Column, cell: str) -> bool:
    if column.kind not in NUMERIC or not is_number(cell):
        return False
    values = column.values[column.usable()].astype(np.float64)
    sum_and_mean = values.sum() / [1, max(len(values), 1)]
    return bool(np.isclose(np.array(readings(cell))[:, None], sum_and_mean, 5e-3).any())


def _named(outline: Outline, columns: Sequence[LazyColumn]) -> list[tuple[str, LazyColumn]]:
    # A margin, or a separator at the end of each line, makes a column with no name and no values.
    pairs = zip(outline.names, columns, strict=True)
    named = [(place, name, column if name else made(column)) for place, (name, column) in enumerate(pairs)]
    kept = [(place, name, column) for place, name, column in named if name or made(column).kind != "empty"]
    if not any(outline.names):
        return list(zip(default_names(len(kept)), (column for _, _, column in kept), strict=False))
    if kept and not kept[0][1] and (index := made(kept[0][2])).kind == "number":
        kept[0] = (kept[0][0], "", replace(index, kind="index"))  # As pandas and R write their row labels.
    return [(name or f"column{place + 1}", column) for place, name, column in kept]
