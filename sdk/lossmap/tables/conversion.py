"""From rows of text to Arrow's columns: straight from the file where it is tidy, and else from a copy."""

import csv
import os
import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from lossmap.settings import Settings
from lossmap.tables.arrow import is_text, nulls
from lossmap.tables.dialect import SPACES
from lossmap.tables.records import count_signs
from lossmap.tables.spelling import MISSING, Mark, decimal_mark
from lossmap.tables.table import check_size
from lossmap.tables.vocabulary import Row
from lossmap_kernels.claims import are_claims_counted, claim_memory
from lossmap_kernels.threads import check_cancelled

_BLOCK, _READ_AHEAD = 1 << 20, 64 << 20
_COMMENT = re.compile(r"#(?<!\S#) .*")
_PLAIN = re.compile(r"-?\d{1,15}([.,]\d+)?([eE][-+]?\d+)?")


class Converter:
    """Has Arrow convert a file whose numbers are written as the sample's are."""

    def __init__(self, sample: list[Row], width: int, mark: Mark) -> None:
        self.names, self.mark = [str(place) for place in range(width)], mark
        self.plain, self.doubtful = {}, {}
        for name, cells in zip(self.names, zip_longest(*sample, fillvalue=""), strict=False):
            if mark == "," and "," in "".join(cells) and not decimal_mark(cells):
                self.doubtful[name] = pa.string()  # Only the rest of the file says what `1,234` is.
            elif mark != "either" and all(map(_PLAIN.fullmatch, cells[:20])):
                self.plain[name] = pa.float64()

    def read_tidy(self, path: Path, encoding: str, start: int, delimiter: str) -> pa.Table | None:
        """At Arrow's full speed, unless some line from `start` on is other than one row of values."""
        try:
            frame = self._read(path, encoding, start, ParseOptions(delimiter=delimiter))
        except (pa.ArrowInvalid, UnicodeError):
            return None
        return frame if _is_tidy(frame) else None

    def read_aligned(self, path: Path, encoding: str, start: int) -> pa.Table | None:
        """Like `read_tidy`, from a copy with one space between the values and no comments."""
        with TemporaryDirectory() as folder:
            with path.open(encoding=encoding) as file, (copy := Path(folder, "rows")).open("wb") as squeezed:
                while block := file.read(_BLOCK) + file.readline(_BLOCK):
                    check_cancelled()
                    squeezed.write(block.encode() if '"' in block else _squeezed(block))
            return self.read_tidy(copy, "utf-8", start, SPACES)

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
            return self._read(copy, "utf-8", 1, ParseOptions(newlines_in_values=True))

    def _read(self, path: Path, encoding: str, start: int, parsing: ParseOptions) -> pa.Table:
        encoding = "utf8" if encoding.startswith("utf-8") else encoding  # Arrow skips a BOM itself.
        reading = ReadOptions(column_names=self.names, skip_rows=start - 1, encoding=encoding)
        gaps = MISSING - {""} if parsing.delimiter == SPACES else MISSING  # Two spaces leave no gap.
        converting = ConvertOptions(null_values=gaps, strings_can_be_null=True)
        # Where either mark is as likely, Arrow is given neither, and leaves `1.234` as it is written.
        converting.decimal_point = "\1" if self.mark == "either" else (self.mark or ".")[-1]
        if are_claims_counted():  # A cell is held by Arrow, by NumPy, and once more to be summarised.
            claim_memory(3 * 8 * _count_cells(path, parsing.delimiter))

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


def _squeezed(lines: str) -> bytes:
    signs = np.frombuffer(b"\n" + _COMMENT.sub("", lines.replace("\t", " ")).encode(), np.uint8)
    is_kept = (signs[1:] != ord(" ")) | (signs[:-1] > ord(" "))  # Of a run of spaces, the one after a value.
    return signs[1:][is_kept].tobytes().replace(b" \n", b"\n")


def _count_cells(path: Path, delimiter: str) -> int:
    """Each ends at a delimiter or with its line."""
    cells = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            check_cancelled()
            delimiters, *ends = count_signs(block, delimiter + "\r\n")
            cells += delimiters + max(ends)
    return cells


def _is_tidy(frame: pa.Table) -> bool:
    have_gaps = all(column.null_count for column in frame.columns)
    has_blank_rows = have_gaps and reduce(np.logical_and, map(nulls, frame.columns)).any()
    if has_blank_rows or pa.binary() in frame.schema.types:
        return False
    for place, column in enumerate(frame.columns):
        # A line break may be an unclosed quote, and a leading quote one that a space kept from being seen.
        untidy = r'[\r\n]|^\s+"|^$' + (r"|^\s*(#\s|##|#$|$)" if place == 0 else "")
        if is_text(column.type) and pc.any(pc.match_substring_regex(pc.unique(column), untidy)).as_py():
            return False
    return True
