"""Excel workbooks."""

import re
import sys
from copy import copy
from functools import reduce
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from lossmap.schema.reading import Reading
from lossmap.settings import Settings
from lossmap.tables.sheet import as_text, from_sheet
from lossmap.tables.spelling import is_number
from lossmap.tables.table import Table, check_unpacked
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError, LimitError, listing
from lossmap_kernels.threads import check_cancelled

_ADDRESS = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]{0,8})(\d{1,12})["']""")
_BYTES_PER_CELL = 64


def read_workbook(path: Path, archive: ZipFile, read: Reading, settings: Settings) -> Table:
    """The sheet that is asked for, or else the first visible one that has rows of numbers."""
    read.allow("a workbook", "header", "decimal", "sheet")
    _check_size(archive, settings)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {name: _cells(book, name) for name in _names(book, read.sheet)}
    except CalamineError as error:
        raise ValueError(error) from None
    # A cover sheet may have a number or two on it.
    tops = {name: map(as_text, cells[:100]) for name, cells in sheets.items()}
    counts = {name: sum(any(map(is_number, row)) for row in rows) for name, rows in tops.items()}
    fullest = sorted(sheets, key=lambda name: (-counts[name], not sheets[name]))[:1]
    filled = [name for name in sheets if counts[name] > 2] or fullest
    table = from_sheet(sheets[filled[0]] if filled else [], read, settings)
    if len(filled) > 1:
        others = listing(map(repr, filled[1:]))
        table.remarks += (f"Only the sheet {filled[0]!r} is read, and not {others}. Choose with read.sheet.",)
    return table


def _names(book: CalamineWorkbook, wanted: str | int | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    by_name = [sheet.name for sheet in sheets if sheet.name == wanted]
    names = by_name or [name for place, name in enumerate(visible, 1) if wanted in (None, place, str(place))]
    if wanted and not names:
        raise InputError(f"read.sheet: there is no sheet {wanted!r}. Sheets: {listing(map(repr, visible))}.")
    return names


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """From the sheet's first row on, so that rows keep their numbers."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    above, left = sheet.start or (0, 0)
    found = sheet.to_python(preserve_errors=True, empty_as_none=True)
    rows: list[list[Any]] = [[None] * sheet.width for _ in range(above)]
    rows += ([cell.value if isinstance(cell, CellError) else cell for cell in row] for row in found)
    # A cell that is merged downwards, such as a group's label, holds for each of its rows.
    for (top, place), (bottom, _) in sheet.merged_cell_ranges:
        check_cancelled()
        for row in rows[top + 1 : bottom + 1] if 0 <= place - left < sheet.width else ():
            row[place - left] = rows[top][place - left]
    return rows


def _check_size(archive: ZipFile, settings: Settings) -> None:
    """calamine does not stop at a declared size, and allocates the whole rectangle around a sheet's
    cells. So unpack each part once here, to see its true size and how far its cells reach."""
    size = 0
    for member in map(copy, archive.infolist()):
        member.file_size = sys.maxsize
        rows = columns = cells = 0
        with archive.open(member) as file:
            tail = b""
            while block := file.read(1 << 20):
                check_cancelled()
                claim_memory(len(block))  # Shared strings are held whole.
                check_unpacked(size := size + len(block), settings)
                if addresses := _ADDRESS.findall(tail + block):
                    letters, digits = map(set, zip(*addresses, strict=True))
                    columns, rows = max(columns, *map(_place, letters)), max(rows, *map(int, digits))
                    cells += len(addresses)
                tail = block[-64:]
        if rows * columns > 5_000_000 + 20 * cells:
            raise LimitError(
                f"data: a sheet reaches to row {rows:,} and column {columns:,} but is nearly empty. Delete "
                "the stray cells far from the table, or copy the table to a new workbook."
            )
        check_unpacked(rows * columns * _BYTES_PER_CELL, settings)
        claim_memory(rows * (columns + 1) * _BYTES_PER_CELL)


def _place(letters: bytes) -> int:
    return reduce(lambda place, letter: 26 * place + letter - 64, letters.upper(), 0)
