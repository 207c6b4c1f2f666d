"""Tables from rows of typed cells, as a workbook or a JSON array of arrays holds them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from lossmap.settings import Settings
from lossmap.tables.cells import column_name, from_cells
from lossmap.tables.column import Column
from lossmap.tables.outline import SAMPLE_ROWS, Row, assemble, find_outline, is_comment
from lossmap.tables.spelling import decimal_mark
from lossmap.tables.table import LazyColumn, Table, check_size
from lossmap_kernels.errors import InputError


def from_sheet(cells: Sequence[Sequence[Any]], settings: Settings) -> Table:
    """Rows of equal length, with None for an empty cell."""
    check_size(len(cells), len(cells[0]) if cells else 0, settings)
    outline = find_outline([_as_text(row) for row in cells[:SAMPLE_ROWS]])
    width = len(outline.names)
    rows = [row for row in cells[outline.start :] if _is_row(row, width)]
    check_size(len(rows), width, settings)
    if not outline.has_header and any(any(_as_text(row[width:])) for row in rows):
        raise InputError("data: a few rows have more values than the rest. Add a header that names them all.")
    mark = decimal_mark(cell.strip() for row in rows[:SAMPLE_ROWS] for cell in row if isinstance(cell, str))

    def column(place: int, count: int) -> Column:
        return from_cells([row[place] for row in rows[:count]], mark)

    def columns(count: int) -> list[LazyColumn]:
        return [partial(column, place, count) for place in range(width)]

    return assemble(outline, columns, len(rows), _as_text(rows[-1]))


def _is_row(row: Sequence[Any], width: int) -> bool:
    if isinstance(row[0], int | float):
        return True
    text = _as_text(row)
    return any(text) and not is_comment(text, width)


def _as_text(row: Sequence[Any]) -> Row:
    return [
        "" if cell is None else column_name(cell).removesuffix(".0" * isinstance(cell, float)) for cell in row
    ]
