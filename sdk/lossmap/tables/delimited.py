"""CSV, TSV and whitespace-separated text."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice, takewhile
from math import inf
from pathlib import Path

import pyarrow as pa

from lossmap.schema.reading import Reading
from lossmap.settings import Settings
from lossmap.tables.arrow import from_arrow
from lossmap.tables.assembly import assemble
from lossmap.tables.conversion import Converter
from lossmap.tables.dialect import SPACES, TABS, find_delimiter, parse_rows
from lossmap.tables.placement import SAMPLE_ROWS, find_placement
from lossmap.tables.spelling import STATED, Mark, decimal_mark
from lossmap.tables.table import Table, check_size
from lossmap.tables.vocabulary import Row, is_footnote, is_row, trimmed
from lossmap_kernels.errors import InputError, LimitError

_LONGEST_LINE = 1 << 20
"""Characters. Arrow reads blocks of this many bytes."""
_ALIGNED = re.compile(r"\t|^ | [ #\r\n]")
"""Any whitespace but one space between two values."""


def read_delimited(path: Path, encoding: str, read: Reading, settings: Settings) -> Table:
    read.allow("a text file", "header", "delimiter", "decimal", "encoding")
    top = read.header if isinstance(read.header, int) else 1
    head = list(islice(_lines(path, encoding, top, _LONGEST_LINE), SAMPLE_ROWS))
    delimiter = read.delimiter or find_delimiter(head, read.decimal)
    with closing(_lines(path, encoding, top)) as whole:  # A quote may go on below the head.
        split = takewhile(lambda row: row[0] < top + len(head), parse_rows(whole, delimiter, top))
        lines = [(n, row, head[n - top]) for n, row in split]
    check_size(1, max((len(row) for _, row, _ in lines), default=1), settings)
    placement = find_placement(lines, read.header, delimiter)
    width = len(placement.names)
    sample = {number: row for number, row, _ in lines if number >= placement.start and is_row(row, width)}
    check_size(len(sample), width, settings)
    shown = list(sample.values())[: 1 + 20_000 // width]
    mark = STATED[read.decimal] if read.decimal else _decimal_mark(shown, delimiter)
    converter = Converter(shown, width, mark)

    frame, start = None, min(sample)
    if delimiter == SPACES and any(map(_ALIGNED.search, head[start - top :])):
        frame = converter.read_aligned(path, encoding, start)
    elif delimiter != TABS:
        frame = converter.read_tidy(path, encoding, start, delimiter)
    if frame is None or is_footnote(last := _last_row(frame), width):
        with closing(_lines(path, encoding, start)) as rest:
            rows = _values(parse_rows(rest, delimiter, start), width, delimiter)
            frame = converter.read_rows(rows, settings)
        last = _last_row(frame)
    check_size(frame.num_rows, width, settings)
    return assemble(placement, lambda at, n: from_arrow(frame[at][:n], mark), frame.num_rows, last)


def _last_row(frame: pa.Table) -> Row:
    return [(column[-1:].cast(pa.string())[0].as_py() or "").strip() for column in frame.columns]


def _lines(path: Path, encoding: str, top: int, room: float = inf) -> Generator[str, None, None]:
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


def _decimal_mark(sample: list[Row], delimiter: str) -> Mark:
    """Commas part the columns where the decimal mark is a point, and semicolons mostly where it is not."""
    shown = decimal_mark(chain.from_iterable(sample))
    usual: dict[str, Mark] = {",": "." if shown in (".", None) else "either", ";": shown or "either"}
    return usual.get(delimiter, shown)


def _values(rows: Iterable[tuple[int, Row]], width: int, delimiter: str) -> Iterator[Row]:
    footer: list[tuple[int, Row]] = []
    for number, row in rows:
        if not is_row(row, width):
            continue
        if is_footnote(row, width) and len(footer) < 20:
            footer.append((number, row))  # It is a row after all if values follow it.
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
