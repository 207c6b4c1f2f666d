"""From lines of text to rows of cells. The delimiter is the one that leaves the most digits in numbers."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from math import inf
from statistics import mode
from typing import TextIO

from lossmap.schema.reading import Reading
from lossmap.tables.spelling import is_number
from lossmap.tables.vocabulary import SAMPLE_ROWS, Row, is_footnote, is_row, trimmed
from lossmap_kernels.errors import InputError, LimitError

SPACES, TABS = " ", "\t\t"
"""They stand for any run of spaces and tabs, and for any run of tabs."""
_LONGEST_LINE = 1 << 20  # Characters. Arrow reads blocks of this many bytes.
_DIGIT, _NUMERAL = re.compile(r"\d"), re.compile(r"[-+.]?\d")


def read_head(file: TextIO, read: Reading) -> tuple[str, list[tuple[int, Row, str]]]:
    """The delimiter, and for each of the first rows the number of its line, its cells and its text."""
    top = read.header if isinstance(read.header, int) else 1
    head = list(islice(_lines(file, top, _LONGEST_LINE), SAMPLE_ROWS))
    delimiter = read.delimiter or _find_delimiter(head, read.decimal)
    rows = _parse(_lines(file, top), delimiter, top)  # A quote may go on below the head.
    in_head = takewhile(lambda row: row[0] < top + len(head), rows)
    return delimiter, [(number, row, head[number - top]) for number, row in in_head]


def read_rows(file: TextIO, start: int, delimiter: str, width: int) -> Iterator[Row]:
    """The rows of values from a line on, all of one width."""
    held: list[tuple[int, Row]] = []  # What reads like a footnote is a row after all if values follow it.
    for number, row in _parse(_lines(file, start), delimiter, start):
        if is_row(row, width):
            held.append((number, row))
            if len(held) > 20 or not is_footnote(row, width):
                for line, cells in held:
                    yield cells if len(cells) == width else _fitted(trimmed(cells), line, width, delimiter)
                held.clear()


def _fitted(row: Row, line: int, width: int, delimiter: str) -> Row:
    if delimiter == "\t" and len(row) - row.count("") == width:  # Tabs doubled to align.
        return list(filter(None, row))
    if len(row) > width or (delimiter in (SPACES, TABS) and len(row) < width):
        raise InputError(
            f"data: line {line} has {len(row)} values where the table has {width} columns. Write NA for a "
            "missing value, and put quotes around any with the separator in it, or set read.delimiter."
        )
    return row + [""] * (width - len(row))


def _lines(file: TextIO, top: int, room: float = inf) -> Iterator[str]:
    """The lines from number `top` on, until they have filled so many characters of `room`."""
    file.seek(0)
    for line in islice(iter(partial(file.readline, _LONGEST_LINE), ""), top - 1, None):
        if len(line) == _LONGEST_LINE:
            raise LimitError(
                f"data: a line is over the limit of {_LONGEST_LINE:,} characters. Give each row a line of "
                "its own, or save the table as Parquet or npz."
            )
        yield line.removeprefix("\ufeff")
        if (room := room - len(line)) < 0:
            return


def _parse(lines: Iterable[str], delimiter: str, first: int = 1) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line."""
    ended, number = False, first

    def prepared() -> Iterator[str]:
        nonlocal ended
        for line in lines:
            if line.startswith("#") and line.count('"') % 2:  # It must not swallow the lines below.
                line = line.replace('"', "")
            if delimiter == SPACES:
                line = line.replace("\t", " ").strip()
                line = (line if '"' in line else line.partition(" # ")[0].rstrip()) + "\n"
            yield re.sub(r"\t\s*\t", "\t", line) if delimiter == TABS else line
        ended = True

    reader = csv.reader(prepared(), delimiter=delimiter[0], skipinitialspace=True)
    unclosed = "opens a quote that is never closed. Close it, or remove it."
    try:
        for row in reader:
            if ended:  # Only inside quotes does the reader ask for a line past its row.
                raise InputError(f"data: line {number} {unclosed}")
            yield number, [cell.strip() for cell in row]
            number = first + reader.line_num
    except csv.Error:
        raise InputError(f"data: line {number} has a cell of over 128 KiB, or {unclosed}") from None


class _Trial:
    """How well one delimiter parts the first lines. Titles mislead, so the lower rows count most."""

    def __init__(self, lines: list[str], delimiter: str) -> None:
        rows: list[Row] = [[]]
        with suppress(InputError):  # The wrong delimiter may open a quote, or leave a huge cell.
            rows += (row for _, row in _parse(lines, delimiter))
        numeric = [row for row in rows if any(map(_DIGIT.search, row))] or rows
        lower = numeric[len(numeric) // 2 :][-20:]
        self.delimiter, self.width = delimiter, mode(sorted(map(len, lower), reverse=True))
        self.even = [row for row in rows if len(row) == self.width]
        self.cells = [cell for row in lower if len(row) == self.width for cell in row[:100]]
        numbers = [cell for cell in self.cells if is_number(cell) and " " not in cell and cell[-1] != ","]
        self.digits = len(_DIGIT.findall("".join(numbers)))
        self.has_header = any(not any(map(_NUMERAL.match, row)) for row in self.even[:100])


def _find_delimiter(head: list[str], decimal: str | None) -> str:
    lines = [line for line in head if line.strip() and not line.startswith("# ")]
    text = "".join(lines)
    signs = [";", TABS, "\t", "|"] + ([] if decimal == "," and '"' not in text else [","])
    trials = [trial for sign in signs if sign in text and (trial := _Trial(lines, sign)).width > 1]
    if not trials:
        return SPACES
    best = max(trials, key=lambda trial: (trial.digits, len(trial.even)))
    if best.delimiter in ";|" or best.has_header:
        return best.delimiter
    # Tabs may only help spaces to align the columns, and the commas in `1,5 2,5` part nothing.
    spaced = _Trial(lines, SPACES)
    plausible = spaced.has_header or any(re.search(r"\d\s[-+.]?\d|\s\s", cell) for cell in best.cells)
    return SPACES if plausible and spaced.digits > best.digits else best.delimiter
