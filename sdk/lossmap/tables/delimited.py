"""CSV, TSV and whitespace-separated text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lossmap.settings import Settings
from lossmap.tables.arrow import from_arrow, is_text, nulls
from lossmap.tables.dialect import SPACES, find_delimiter
from lossmap.tables.outline import SAMPLE_ROWS, Outline, Row, assemble, find_outline, is_comment, trimmed
from lossmap.tables.spelling import MISSING, Mark, decimal_mark, is_number
from lossmap.tables.table import LazyColumn, Table, check_size
from lossmap_kernels.errors import InputError, LimitError

_LONGEST_LINE = 1 << 20
"""Characters. Arrow reads blocks of this many bytes."""
_PLAIN = re.compile(r"-?\d{1,15}([.,]\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class _Text:
    path: Path
    encoding: str

    def lines(self) -> Iterator[str]:
        with self.path.open(encoding=self.encoding, errors="replace", newline="") as file:
            while line := file.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise LimitError(
                        f"data: a line is over the limit of {_LONGEST_LINE:,} characters. Give each row a "
                        "line of its own, or save the table as Parquet or npz."
                    )
                yield line


class _Numbers:
    """How the sample's numbers are written. Arrow knows the columns by their place."""

    def __init__(self, rows: list[Row], delimiter: str) -> None:
        rows = rows[: 1 + 20_000 // len(rows[0])]
        columns = {str(place): cells for place, cells in enumerate(zip_longest(*rows, fillvalue=""))}
        mark = decimal_mark(chain.from_iterable(rows))
        # Commas part the columns where the decimal mark is a point, and semicolons mostly where it is not.
        if delimiter == ",":
            mark = "." if mark in (".", None) else "either"
        elif delimiter == ";":
            mark = mark or "either"
        self.mark: Mark = mark
        with_commas = [name for name, cells in columns.items() if mark == "," and "," in "".join(cells)]
        self.doubtful = [name for name in with_commas if not decimal_mark(columns[name])]
        """The columns to leave as text, since only the rest of the file says what `1,234` is."""
        plain = [name for name, cells in columns.items() if all(map(_PLAIN.fullmatch, cells[:20]))]
        self.plain = [] if mark == "either" else plain
        """The columns that look like plain numbers."""


def read_delimited(path: Path, encoding: str, settings: Settings) -> Table:
    text = _Text(path, encoding)
    head = list(_up_to(islice(text.lines(), SAMPLE_ROWS), _LONGEST_LINE))
    complete = len(head) < SAMPLE_ROWS and sum(map(len, head)) <= _LONGEST_LINE
    delimiter = find_delimiter(head)
    numbered = list(_rows(head, delimiter, complete=complete))
    sample = [row for _, row in numbered]
    check_size(1, max(map(len, sample), default=1), settings)
    outline = find_outline(sample, spaced=delimiter == SPACES)
    width = len(outline.names)
    values = [row for row in sample[outline.start :] if any(row) and not is_comment(row, width)]
    check_size(len(values), width, settings)
    numbers = _Numbers(values, delimiter)

    frame = None
    # Whitespace that is always one space is a delimiter like any other.
    if delimiter != SPACES or not any("\t" in line or "  " in line for line in head):
        frame = _read_tidy(text, delimiter, numbered[outline.start][0] - 1, width, numbers)
    if frame is None:
        frame = _read_untidy(text, delimiter, outline, numbers, settings)
    check_size(frame.num_rows, frame.num_columns, settings)

    def columns(rows: int) -> list[LazyColumn]:
        return [partial(from_arrow, column.slice(0, rows), numbers.mark) for column in frame.columns]

    return assemble(outline, columns, frame.num_rows, [_last_cell(column) for column in frame.columns])


def _up_to(lines: Iterable[str], characters: int) -> Iterator[str]:
    for line in lines:
        yield line
        if (characters := characters - len(line)) < 0:
            return


def _last_cell(column: pa.ChunkedArray) -> str:
    cell = column.slice(len(column) - 1)
    content = (cell if is_text(cell.type) else cell.cast(pa.string())).cast(pa.binary())[0].as_py()
    return (content or b"").decode(errors="replace").strip()


def _rows(lines: Iterable[str], delimiter: str, *, complete: bool = True) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line. Lines that are not `complete` may end inside quotes."""
    ended = False

    def prepared() -> Iterator[str]:
        nonlocal ended
        for line in lines:
            if line.startswith("#") and line.count('"') % 2:  # It must not swallow the lines below.
                line = line.replace('"', "")
            if delimiter == SPACES:
                line = line.replace("\t", " ").strip()
                line = (line if '"' in line else line.partition(" # ")[0].rstrip()) + "\n"
            yield line
        ended = True

    reader, number = csv.reader(prepared(), delimiter=delimiter, skipinitialspace=True), 1
    unclosed = "opens a quote that is never closed. Close it, or remove it."
    try:
        for row in reader:
            if ended and complete:  # Only inside quotes does the reader ask for a line past its row.
                raise InputError(f"data: line {number} {unclosed}")
            yield number, [cell.strip() for cell in row]
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(f"data: line {number} has a cell of over 128 KiB, or {unclosed}") from None


def _parse(
    text: _Text, delimiter: str, skipped: int, width: int, numbers: _Numbers, multiline: bool
) -> pa.Table:
    names = [str(place) for place in range(width)]
    encoding = "utf8" if text.encoding.startswith("utf-8") else text.encoding  # Arrow skips a BOM itself.

    def read(as_floats: list[str], as_text: list[str]) -> pa.Table:
        with pa.OSFile(os.fsencode(text.path)) as file:
            return pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped, encoding=encoding),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=multiline),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(as_floats, pa.float64()) | dict.fromkeys(as_text, pa.binary()),
                    null_values=MISSING,
                    strings_can_be_null=True,
                    decimal_point="," if numbers.mark == "," else ".",
                ),
            )

    try:  # Left to infer the types, Arrow holds the whole text in memory, twice over.
        frame = read(numbers.plain, numbers.doubtful)
    except pa.ArrowInvalid as error:
        if "conversion error" not in str(error):
            raise
        frame = read([], numbers.doubtful)
    # Arrow takes every point for a decimal mark. Where that is in doubt, `1.234` must be seen as written.
    floats = [field.name for field in frame.schema if pa.types.is_floating(field.type)]
    return read([], floats) if floats and numbers.mark == "either" else frame


def _read_tidy(text: _Text, delimiter: str, skipped: int, width: int, numbers: _Numbers) -> pa.Table | None:
    """Read at Arrow's full speed, unless some line below the header is other than one row of values."""
    try:
        frame = _parse(text, delimiter, skipped, width, numbers, multiline=False)
    except (pa.ArrowInvalid, UnicodeError):
        return None
    if delimiter == SPACES and any(column.null_count for column in frame.columns):
        return None
    if all(column.null_count for column in frame.columns):
        blank = np.ones(frame.num_rows, bool)
        for column in frame.columns:
            blank &= nulls(column)
        if blank.any():
            return None
    for place, column in enumerate(frame.columns):
        # A line break may be an unclosed quote, and a leading quote one that a space kept from being seen.
        untidy = r'[\r\n]|^\s+"' + (r"|^\s*(#\s|##|#$|$)" if place == 0 else "")
        if is_text(column.type) and pc.any(pc.match_substring_regex(pc.unique(column), untidy)).as_py():
            return None
    return frame


def _read_untidy(
    text: _Text, delimiter: str, outline: Outline, numbers: _Numbers, settings: Settings
) -> pa.Table:
    """Write the rows of values out again, one to a line, for Arrow to convert."""
    width = len(outline.names)
    rows = _values(islice(_rows(text.lines(), delimiter), outline.start, None), width, delimiter == SPACES)
    with TemporaryDirectory() as folder:
        tidy, count = _Text(Path(folder, "rows.csv"), "utf-8"), 0
        with tidy.path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            while batch := list(islice(rows, 1 + 100_000 // width)):
                check_size(count := count + len(batch), width, settings)
                writer.writerows(batch)
        check_size(count, width, settings)
        return _parse(tidy, ",", 0, width, numbers, multiline=True)


def _values(rows: Iterable[tuple[int, Row]], width: int, spaced: bool) -> Iterator[Row]:
    footer: list[tuple[int, Row]] = []
    for number, row in rows:
        if not any(row) or is_comment(row, width):
            continue
        if len(row) == 1 < width and not is_number(row[0]) and len(footer) < 20:
            footer.append((number, row))  # "Source: …" is no row, unless values follow it.
            continue
        for line, cells in (*footer, (number, row)):
            yield cells if len(cells) == width else _fitted(cells, line, width, spaced)
        footer.clear()


def _fitted(row: Row, line: int, width: int, spaced: bool) -> Row:
    row = trimmed(row)
    if len(row) > width or (spaced and len(row) < width):
        remedy = (
            "Write NA for a missing value, and put quotes around any value with a space in it."
            if spaced
            else "Put quotes around any value with the separator in it, such as a decimal or thousands comma."
        )
        raise InputError(
            f"data: line {line} has {len(row)} values where the table has {width} columns. {remedy}"
        )
    return row + [""] * (width - len(row))
