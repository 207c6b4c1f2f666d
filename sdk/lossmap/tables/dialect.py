"""What parts the columns of a text file: the delimiter that leaves the most digits in numeric cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from statistics import mode

from lossmap.tables.spelling import is_number
from lossmap.tables.vocabulary import Row
from lossmap_kernels.errors import InputError

SPACES = " "
"""Stands for any run of spaces and tabs."""
TABS = "\t\t"
"""Stands for any run of tabs."""

_DIGIT, _NUMERAL = re.compile(r"\d"), re.compile(r"[-+.]?\d")


def parse_rows(lines: Iterable[str], delimiter: str, number: int = 1) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line."""
    ended, first = False, number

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
            rows += (row for _, row in parse_rows(lines, delimiter))
        numeric = [row for row in rows if any(map(_DIGIT.search, row))] or rows
        lower = numeric[len(numeric) // 2 :][-20:]
        self.delimiter, self.width = delimiter, mode(sorted(map(len, lower), reverse=True))
        self.even = [row for row in rows if len(row) == self.width]
        self.cells = [cell for row in lower if len(row) == self.width for cell in row[:100]]
        numbers = [cell for cell in self.cells if is_number(cell) and " " not in cell and cell[-1] != ","]
        self.digits = len(_DIGIT.findall("".join(numbers)))
        self.has_header = any(not any(map(_NUMERAL.match, row)) for row in self.even[:100])


def find_delimiter(head: list[str], decimal: str | None) -> str:
    """The delimiter of a file that begins with these lines, and has this decimal mark if that is known."""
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
