"""CSV, TSV and whitespace-separated text. Arrow converts the file itself if it is tidy, and else a copy."""

import csv
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import chain, islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from lossmap.schema.reading import Reading
from lossmap.settings import Settings
from lossmap.tables.arrow import from_arrow, is_text, nulls
from lossmap.tables.assembly import assemble
from lossmap.tables.dialect import SPACES, TABS, read_head, read_rows
from lossmap.tables.placement import find_placement
from lossmap.tables.records import count_signs
from lossmap.tables.spelling import MISSING, Mark, decimal_mark
from lossmap.tables.table import Table, check_size
from lossmap.tables.vocabulary import Row, is_footnote, is_row
from lossmap_kernels.claims import are_claims_counted, claim_memory
from lossmap_kernels.threads import check_cancelled

_BLOCK, _READ_AHEAD = 1 << 20, 64 << 20
_ALIGNED = re.compile(r"\t|^ | [ #\r\n]")  # Any whitespace but one space between two values.
_COMMENT = re.compile(r"#(?<!\S#) .*")
_PLAIN = re.compile(r"-?\d{1,15}([.,]\d+)?([eE][-+]?\d+)?")


def read_delimited(path: Path, encoding: str, read: Reading, settings: Settings) -> Table:
    read.allow("a text file", "header", "delimiter", "decimal", "encoding")
    with path.open(encoding=encoding, newline="") as file:
        delimiter, head = read_head(file, read)
        check_size(1, max((len(row) for _, row, _ in head), default=1), settings)
        names, start, remarks = find_placement(head, read.header, delimiter)
        width, below = len(names), [(row, text) for number, row, text in head if number >= start]
        sample = [row for row, _ in below if is_row(row, width)][: 1 + 20_000 // width]
        mark = decimal_mark(chain.from_iterable(sample), read.decimal, delimiter)
        converter, frame = _Converter(sample, width, mark), None
        with suppress(pa.ArrowInvalid, UnicodeError):  # The pass row by row mends the fault, or names it.
            if delimiter == SPACES and any(_ALIGNED.search(text) for _, text in below):
                frame = converter.read_aligned(path, encoding, start)
            elif delimiter != TABS:
                frame = converter.read(path, encoding, start, ParseOptions(delimiter=delimiter))
        if frame is None or not _is_tidy(frame):
            frame = converter.read_rows(read_rows(file, start, delimiter, width), settings)
    check_size(rows := frame.num_rows, width, settings)
    return assemble(names, remarks, lambda at, n: from_arrow(frame[at][:n], mark), rows, _last_row(frame))


class _Converter:
    """Has Arrow convert a file whose numbers are written as the sample's are."""

    def __init__(self, sample: list[Row], width: int, mark: Mark) -> None:
        self.names, self.plain, self.doubtful = [str(place) for place in range(width)], {}, {}
        # Where either mark is as likely, Arrow is given neither, and leaves `1.234` as it is written.
        self.point = "\1" if mark == "either" else (mark or ".")[-1]
        for name, cells in zip(self.names, zip_longest(*sample, fillvalue=""), strict=False):
            if mark == "," and "," in "".join(cells) and not decimal_mark(cells):
                self.doubtful[name] = pa.string()  # Only the rest of the file says what `1,234` is.
            elif mark != "either" and all(map(_PLAIN.fullmatch, cells[:20])):
                self.plain[name] = pa.float64()

    def read(self, path: Path, encoding: str, start: int, parsing: ParseOptions) -> pa.Table:
        encoding = "utf8" if encoding.startswith("utf-8") else encoding  # Arrow skips a BOM itself.
        reading = ReadOptions(column_names=self.names, skip_rows=start - 1, encoding=encoding)
        gaps = MISSING - {""} if parsing.delimiter == SPACES else MISSING  # Two spaces leave no gap.
        converting = ConvertOptions(null_values=gaps, strings_can_be_null=True, decimal_point=self.point)
        if are_claims_counted():  # A cell is held by Arrow, by NumPy, and once more to be summarised.
            with path.open("rb") as file:
                blocks = iter(partial(file.read, _BLOCK), b"")
                claim_memory(3 * 8 * len(self.names) * sum(max(count_signs(text, "\r\n")) for text in blocks))

        def read_as(types: dict[str, pa.DataType]) -> pa.Table:
            check_cancelled()
            size, are_numbers = path.stat().st_size, all(types.get(n) == pa.float64() for n in self.names)
            claim_memory(min(size, _READ_AHEAD) if are_numbers else 3 * size)
            converting.column_types = types
            with pa.OSFile(os.fsencode(path)) as file:
                return read_csv(file, reading, parsing, converting)

        try:  # Left to infer the types, Arrow holds the whole text in memory, twice over.
            return read_as(self.plain | self.doubtful)
        except pa.ArrowInvalid as error:
            if "conversion error" not in str(error):
                raise
            return read_as(self.doubtful)

    def read_aligned(self, path: Path, encoding: str, start: int) -> pa.Table:
        """From a copy with one space between the values and no comments."""
        with TemporaryDirectory() as folder:
            with path.open(encoding=encoding) as file, (copy := Path(folder, "rows")).open("wb") as squeezed:
                while block := file.read(_BLOCK) + file.readline(_BLOCK):
                    check_cancelled()
                    squeezed.write(block.encode() if '"' in block else _squeezed(block))
            return self.read(copy, "utf-8", start, ParseOptions(delimiter=SPACES))

    def read_rows(self, rows: Iterator[Row], settings: Settings) -> pa.Table:
        """From a copy with one row on each line."""
        width, count = len(self.names), 0
        with TemporaryDirectory() as folder:
            with (copy := Path(folder, "rows")).open("w", encoding="utf-8", newline="") as file:
                while batch := list(islice(rows, 1 + 100_000 // width)):
                    check_cancelled()
                    check_size(count := count + len(batch), width, settings)
                    csv.writer(file).writerows(batch)
            check_size(count, width, settings)
            return self.read(copy, "utf-8", 1, ParseOptions(newlines_in_values=True))


def _squeezed(lines: str) -> bytes:
    signs = np.frombuffer(b"\n" + _COMMENT.sub("", lines.replace("\t", " ")).encode(), np.uint8)
    is_kept = (signs[1:] != ord(" ")) | (signs[:-1] > ord(" "))  # Of a run of spaces, the one after a value.
    return signs[1:][is_kept].tobytes().replace(b" \n", b"\n")


def _is_tidy(frame: pa.Table) -> bool:
    """Whether every line that Arrow has read was one row of values."""
    have_gaps = all(column.null_count for column in frame.columns)
    has_blank_rows = have_gaps and reduce(np.logical_and, map(nulls, frame.columns)).any()
    if has_blank_rows or pa.binary() in frame.schema.types:
        return False
    for place, column in enumerate(frame.columns):
        # A line break may be an unclosed quote, and a leading quote one that a space kept from being seen.
        untidy = r'[\r\n]|^\s+"|^$' + (r"|^\s*(#\s|##|#$|$)" if place == 0 else "")
        if is_text(column.type) and pc.any(pc.match_substring_regex(pc.unique(column), untidy)).as_py():
            return False
    return not is_footnote(_last_row(frame), frame.num_columns)


def _last_row(frame: pa.Table) -> Row:
    return [(column[-1:].cast(pa.string())[0].as_py() or "").strip() for column in frame.columns]
