"""Tables from rows of typed cells, as a workbook or a JSON array of arrays holds them."""

from collections.abc import Sequence
from typing import Any

from lossmap.schema.reading import Reading
from lossmap.settings import Settings
from lossmap.tables.assembly import assemble
from lossmap.tables.cells import column_name, from_cells
from lossmap.tables.placement import find_placement
from lossmap.tables.spelling import decimal_mark
from lossmap.tables.table import Table, check_size
from lossmap.tables.vocabulary import SAMPLE_ROWS, Row, is_footnote, is_row
from lossmap_kernels.errors import InputError


def from_sheet(cells: Sequence[Sequence[Any]], read: Reading, settings: Settings) -> Table:
    """Rows of equal length, with None for an empty cell."""
    check_size(len(cells), len(cells[0]) if cells else 0, settings)
    top = read.header if isinstance(read.header, int) else 1
    head = enumerate(cells[top - 1 : top + SAMPLE_ROWS], top)
    names, start, remarks = find_placement([(number, as_text(row), "") for number, row in head], read.header)
    width, below = len(names), cells[start - 1 :]
    rows = [row for row in below if isinstance(row[0], int | float) or is_row(as_text(row), width)]
    while rows and is_footnote(as_text(rows[-1]), width):
        rows.pop()
    check_size(len(rows), width, settings)
    if not any(names) and any(any(as_text(row[width:])) for row in rows):
        raise InputError("data: a few rows have more values than the rest. Add a header that names them all.")
    texts = (cell.strip() for row in rows[:SAMPLE_ROWS] for cell in row if isinstance(cell, str))
    mark, last = decimal_mark(texts, read.decimal), as_text(rows[-1])
    return assemble(
        names, remarks, lambda at, n: from_cells([row[at] for row in rows[:n]], mark), len(rows), last
    )


def as_text(row: Sequence[Any]) -> Row:
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row)
    return ["" if cell is None else column_name(cell) for cell in whole]
