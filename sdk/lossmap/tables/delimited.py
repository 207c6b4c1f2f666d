"""CSV, TSV and whitespace-separated text."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import chain, islice, zip_longest
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lossmap.schema.reading import Reading
from lossmap.settings import Settings
from lossmap.tables.arrow import from_arrow, is_text, nulls
from lossmap.tables.assembly import assemble
from lossmap.tables.dialect import SPACES, TABS, find_delimiter, split_rows
from lossmap.tables.outline import SAMPLE_ROWS, find_outline
from lossmap.tables.spelling import MISSING, STATED, Mark, decimal_mark, is_number
from lossmap.tables.table import Table, check_size
from lossmap.tables.vocabulary import Row, is_row, trimmed
from lossmap_kernels.claims import are_claims_counted, claim_memory
from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.threads import check_cancelled

_LONGEST_LINE = 1 << 20
"""Characters. Arrow reads blocks of this many bytes."""
_READ_AHEAD = 64 << 20
_PLAIN = re.compile(r"-?\d{1,15}([.,]\d+)?([eE][-+]?\d+)?")


def read_delimited(path: Path, encoding: str, read: Reading, settings: Settings) -> Table:
    read.allow("a text file", "header", "delimiter", "decimal", "encoding")
    top = read.header if isinstance(read.header, int) else 1
    head = list(islice(_lines(path, encoding, top, _LONGEST_LINE), SAMPLE_ROWS))
    complete = len(head) < SAMPLE_ROWS and sum(map(len, head)) <= _LONGEST_LINE
    delimiter = read.delimiter or find_delimiter(head, read.decimal)
    lines = [(n, row, head[n - top]) for n, row in split_rows(head, delimiter, top, complete=complete)]
    check_size(1, max((len(row) for _, row, _ in lines), default=1), settings)
    outline = find_outline(lines, read.header, delimiter)
    width = len(outline.names)
    sample = {number: row for number, row, _ in lines if number >= outline.start and is_row(row, width)}
    check_size(len(sample), width, settings)
    converter = _Converter(list(sample.values())[: 1 + 20_000 // width], width, delimiter, read.decimal)

    frame, start = None, min(sample)
    # Whitespace that is always one space is a delimiter like any other.
    is_aligned = delimiter == SPACES and any("\t" in line or "  " in line for line in head)
    if len(delimiter) == 1 and not is_aligned:
        frame = _read_tidy(partial(converter.read, path, encoding, start), delimiter)
    if frame is None:
        rows = split_rows(_lines(path, encoding, start), delimiter, start)
        frame = _read_untidy(_values(rows, width, delimiter), converter, settings)
    check_size(frame.num_rows, width, settings)
    last = [(column[-1:].cast(pa.string())[0].as_py() or "").strip() for column in frame.columns]
    return assemble(outline, lambda at, n: from_arrow(frame[at][:n], converter.mark), frame.num_rows, last)


def _lines(path: Path, encoding: str, top: int, room: float = inf) -> Iterator[str]:
    """The lines from number `top` on, until they have filled so many characters of `room`."""
    with path.open(encoding=encoding, newline="") as file:
        for line in islice(iter(partial(file.readline, _LONGEST_LINE), ""), top - 1, None):
            if len(line) == _LONGEST_LINE:
                raise LimitError(
                    f"data: a line is over the limit of {_LONGEST_LINE:,} characters. Give each row a line "
                    "of its own, or save the table as Parquet or npz."
                )
            yield line.removeprefix("\ufeff")
            if (room := room - len(line)) < 0:
                return


class _Converter:
    """Has Arrow convert a file whose numbers are written as the sample's are."""

    def __init__(self, sample: list[Row], width: int, delimiter: str, decimal: str | None) -> None:
        self.names = [str(place) for place in range(width)]
        shown = decimal_mark(chain.from_iterable(sample))
        # Commas part the columns where the decimal mark is a point, and semicolons mostly where it is not.
        usual: dict[str, Mark] = {",": "." if shown in (".", None) else "either", ";": shown or "either"}
        self.mark = STATED[decimal] if decimal else usual.get(delimiter, shown)
        self.plain, self.doubtful = {}, {}
        for name, cells in zip(self.names, zip_longest(*sample, fillvalue=""), strict=False):
            if self.mark == "," and "," in "".join(cells) and not decimal_mark(cells):
                self.doubtful[name] = pa.string()  # Only the rest of the file says what `1,234` is.
            elif self.mark != "either" and all(map(_PLAIN.fullmatch, cells[:20])):
                self.plain[name] = pa.float64()

    def read(self, path: Path, encoding: str, start: int, parsing: pyarrow.csv.ParseOptions) -> pa.Table:
        encoding = "utf8" if encoding.startswith("utf-8") else encoding  # Arrow skips a BOM itself.
        reading = pyarrow.csv.ReadOptions(column_names=self.names, skip_rows=start - 1, encoding=encoding)
        converting = pyarrow.csv.ConvertOptions(null_values=MISSING, strings_can_be_null=True)
        # Where either mark is as likely, Arrow is given neither, and leaves `1.234` as it is written.
        converting.decimal_point = "\1" if self.mark == "either" else (self.mark or ".")[-1]

        size = path.stat().st_size
        if (
            are_claims_counted()
        ):  # A cell is held by Arrow, in a column of NumPy's, and among the usable ones.
            claim_memory(3 * 8 * _count_cells(path, parsing.delimiter))

        def read_as(types: dict[str, pa.DataType]) -> pa.Table:
            check_cancelled()
            are_numbers = all(types.get(name) == pa.float64() for name in self.names)
            claim_memory(min(size, _READ_AHEAD) if are_numbers else 3 * size)
            converting.column_types = types
            with pa.OSFile(os.fsencode(path)) as file:
                return pyarrow.csv.read_csv(file, reading, parsing, converting)

        try:  # Left to infer the types, Arrow holds the whole text in memory, twice over.
            return read_as(self.plain | self.doubtful)
        except pa.ArrowInvalid as error:
            if "conversion error" not in str(error):
                raise
            return read_as(self.doubtful)


def _count_cells(path: Path, delimiter: str) -> int:
    """Each ends at a delimiter or with its line."""
    cells = 0
    with path.open("rb") as file:
        while block := file.read(_LONGEST_LINE):
            check_cancelled()
            signs = np.frombuffer(block, np.uint8)
            delimiters, *ends = (int(np.count_nonzero(signs == ord(sign))) for sign in delimiter + "\r\n")
            cells += delimiters + max(ends)
    return cells


def _read_tidy(parse: Callable[[pyarrow.csv.ParseOptions], pa.Table], delimiter: str) -> pa.Table | None:
    """Read at Arrow's full speed, unless some line below the header is other than one row of values."""
    try:
        frame = parse(pyarrow.csv.ParseOptions(delimiter=delimiter))
    except (pa.ArrowInvalid, UnicodeError):
        return None
    gaps = [column.null_count for column in frame.columns]
    has_blank_rows = all(gaps) and reduce(np.logical_and, map(nulls, frame.columns)).any()
    if has_blank_rows or (delimiter == SPACES and any(gaps)) or pa.binary() in frame.schema.types:
        return None
    for place, column in enumerate(frame.columns):
        # A line break may be an unclosed quote, and a leading quote one that a space kept from being seen.
        untidy = r'[\r\n]|^\s+"' + (r"|^\s*(#\s|##|#$|$)" if place == 0 else "")
        if is_text(column.type) and pc.any(pc.match_substring_regex(pc.unique(column), untidy)).as_py():
            return None
    return frame


def _read_untidy(rows: Iterator[Row], converter: _Converter, settings: Settings) -> pa.Table:
    """Write the rows of values out again, one to a line, for Arrow to convert."""
    width, count = len(converter.names), 0
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            while batch := list(islice(rows, 1 + 100_000 // width)):
                check_cancelled()
                check_size(count := count + len(batch), width, settings)
                csv.writer(file).writerows(batch)
        check_size(count, width, settings)
        return converter.read(path, "utf-8", 1, pyarrow.csv.ParseOptions(newlines_in_values=True))


def _values(rows: Iterable[tuple[int, Row]], width: int, delimiter: str) -> Iterator[Row]:
    footer: list[tuple[int, Row]] = []
    for number, row in rows:
        if not is_row(row, width):
            continue
        if len(row) == 1 < width and not is_number(row[0]) and len(footer) < 20:
            footer.append((number, row))  # "Source: …" is no row, unless values follow it.
            continue
        for line, cells in (*footer, (number, row)):
            yield cells if len(cells) == width else _fitted(cells, line, width, delimiter)
        footer.clear()


def _fitted(row: Row, line: int, width: int, delimiter: str) -> Row:
    row, is_aligned = trimmed(row), delimiter in (SPACES, TABS)
    if delimiter == "\t" and len(row) - row.count("") == width:  # Tabs doubled to align.
        return list(filter(None, row))
    if len(row) > width or (is_aligned and len(row) < width):
        raise InputError(
            f"data: line {line} has {len(row)} values where the table has {width} columns. Write NA for a "
            "missing value, and put quotes around any with the separator in it, or set read.delimiter."
        )
    return row + [""] * (width - len(row))
