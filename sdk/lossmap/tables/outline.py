"""Where the table is in a sheet or a text file: its header, its first row and a row of totals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import mode

import numpy as np

from lossmap.tables.column import NUMERIC, Column
from lossmap.tables.spelling import is_missing, is_number, is_value, readings
from lossmap.tables.table import NO_ROWS, LazyColumn, Table, made
from lossmap_kernels.errors import InputError

Row = list[str]
"""Cells as stripped text."""

SAMPLE_ROWS = 1000
"""How many rows of a file are looked at to find its header."""

_UNIT = re.compile(
    r"|-|%|\[.*\]|\(.*\)|°.?|\w{1,3}/[\w^²³]{1,4}|[kcmµμnM]?(?:m[²³]?|g|s|V|A|W|J|N|K|L|l|Hz|Pa|eV)"
    r"|min|h|sec|in|ft|lbs?|deg|rad|USD|EUR|[$€£]"
)
_NAME = re.compile(r"(?:of )?[^\s,;:]*[^\s,;:.!?](?: [(\[].*[)\]])?")  # "# of rooms" is no comment.
_YEARS = range(1900, 2101)
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Outline:
    names: list[str]
    """Empty for a column that the header leaves unnamed."""
    start: int
    """The index of the first row below the header."""
    has_header: bool = True


def trimmed(row: Row) -> Row:
    return row[: max((place + 1 for place, cell in enumerate(row) if cell), default=0)]


def is_comment(row: Row, width: int) -> bool:
    """A `#` line, but not a row of values that begins with `#N/A`, `#1` or `#ff0000`."""
    if not row or not row[0].startswith("#"):
        return False
    return row[0][1:2] in ("", " ", "\t", "#") or not (len(trimmed(row)) == width or is_missing(row[0]))


def find_outline(rows: Sequence[Row], *, spaced: bool = False) -> Outline:
    """Find the header among the first rows. In a `spaced` file, whitespace was all that parted the cells.

    The lower rows show which columns are numeric, and the header is the row with words in those columns.
    """
    sample = _Sample(rows, spaced)
    if not sample.numeric:
        header = next(index for index in sample.lines if len(trimmed(rows[index])) >= sample.width)
        return Outline(rows[header], header + 1)
    first = sample.first_row_of_values()
    if headers := sample.possible_headers(first):
        header, start = _choose_header(rows, headers, sample.width)
        return Outline(sample.names(header), start)
    return sample.without_plain_header(first)


class _Sample:
    """The first rows of a file, and what the lower ones show of its columns."""

    def __init__(self, rows: Sequence[Row], spaced: bool) -> None:
        self.rows, self.spaced = rows, spaced
        self.lower = _lower_rows(rows)
        widths = sorted((len(trimmed(row)) for row in self.lower), reverse=True)
        self.width = mode(widths)
        self.numeric = [place for place in range(self.width) if _is_numeric(self.lower, place)]
        filled = [index for index, row in enumerate(rows) if any(row) and not is_comment(row, self.width)]
        self.lines = [index for index in filled if not self._is_setting(index)] or filled
        """The indices of the rows that may be the header or values."""

    def _numeric_cells(self, index: int) -> Row:
        row = self.rows[index]
        return [row[place] for place in self.numeric if place < len(row)]

    def _values(self, index: int) -> int:
        return sum(map(is_value, self._numeric_cells(index)))

    def _has_words(self, index: int) -> bool:
        return not all(is_value(cell) or is_missing(cell) for cell in self._numeric_cells(index))

    def _is_setting(self, index: int) -> bool:
        """`Samples:,100` is no row of values."""
        return self.rows[index][0].endswith((":", "=")) and self._values(index) > 0

    def first_row_of_values(self) -> int:
        for index in self.lines:
            if self._values(index) > len(self.numeric) // 2 and not self._has_words(index):
                return index
        return self.lines[-1]

    def possible_headers(self, first: int) -> list[int]:
        rows, width = self.rows, self.width
        above = [index for index in self.lines if index < first]
        worded = [index for index in above if self._has_words(index) and _could_be_header(rows[index], width)]
        headers = [index for index in worded if not self._values(index)]
        if not headers and worded and _numbered(rows[worded[-1]]):
            headers = worded[-1:]
        if not self.spaced:
            return headers
        # A title falls into cells too. A blank line or a header below it tells it from a header.
        fitting = [index for index in headers if len(_join_units(rows[index], width)) == width]
        return fitting or [index for index in headers if index == first - 1]

    def without_plain_header(self, first: int) -> Outline:
        """The names may yet be in a comment, or alone above one column of decimal commas."""
        rows, lines = self.rows, self.lines
        partial_rows = (i for i in lines if i < first and (self._values(i) or all(map(is_missing, rows[i]))))
        start = next(partial_rows, first)
        above = rows[start - 1] if start else []
        if names := _commented_header(above, self.width, self.spaced):
            return Outline(names, start)
        if start - 1 in lines and len(above) == 1 and not self.spaced and _parted_decimals(self.lower):
            return Outline(self.names(start - 1), start)
        below = [index for index in lines if index >= start]
        _refuse_numbers_as_names([self._numeric_cells(index) for index in below[:20]], start)
        return Outline([""] * max(self.width, len(trimmed(rows[start]))), start, has_header=False)

    def names(self, index: int) -> Row:
        header, width, spaced = self.rows[index], self.width, self.spaced
        names = _join_units(header, width) if spaced else [header[0].removeprefix("#"), *header[1:]]
        if len(names) == width - 1 and spaced and _counts_up([row[0] for row in self.lower]):
            return ["", *names]  # R's write.table gives its row numbers no name.
        if len(names) < width or (spaced and len(names) > width):
            cause = "a space" if spaced else "the separator, such as a decimal or thousands comma,"
            raise InputError(
                f"data: line {index + 1} looks like a header of {len(names)} name(s), but the rows below "
                f"have {width} values. Put quotes around any name or value with {cause} in it, or start the "
                "line with # if it is a title."
            )
        return names[: max(width, len(trimmed(names)))]


def _lower_rows(rows: Sequence[Row]) -> list[Row]:
    body = [row for row in rows if any(row) and not is_comment(row, len(trimmed(row)))]
    if not body:
        raise InputError(NO_ROWS)
    body = [row for row in body if any(map(is_value, row))] or body
    return body[len(body) // 2 :][:100]


def _is_numeric(rows: Sequence[Row], place: int) -> bool:
    cells = [row[place] for row in rows if place < len(row) and not is_missing(row[place])]
    return bool(cells) and 2 * sum(map(is_value, cells)) >= len(cells)


def _could_be_header(row: Row, width: int) -> bool:
    """A title fills only the first cell."""
    return width == 1 or any(row[1:])


def _numbered(row: Row) -> bool:
    """Whether the numbers in a row with words are names, as in `nm,400,410,420`, and not a row's values."""
    values = [cell for cell in row if is_value(cell)]
    if not all(cell.isdecimal() and len(cell) < 5 for cell in values):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(values)}
    even = len(values) > 2 and len(steps) == 1 and min(steps) > 0
    return even or all(int(cell) in _YEARS for cell in values) or 2 * len(values) < len(trimmed(row))


def _choose_header(rows: Sequence[Row], headers: list[int], width: int) -> tuple[int, int]:
    """The header among the rows of words, and the first row below it and its units."""
    header = headers[-1]

    def complete(index: int) -> bool:
        return index in headers and len(set(filter(None, rows[index]))) >= width

    def has_units(index: int) -> bool:
        return index + 1 < len(rows) and any(rows[index + 1]) and all(map(_UNIT.fullmatch, rows[index + 1]))

    # Two complete rows of words: the lower is units or a bad row. In two columns, the upper may be
    # "Author,Ann".
    while complete(header - 1) and (width > 2 or has_units(header - 1)):
        header -= 1
    return header, header + 1 + has_units(header)


def _join_units(row: Row, width: int) -> Row:
    """Undo the parting of `time (s)` at its space, and drop a lead-in such as `Columns:`."""
    joined: Row = []
    row = row[1:] if len(row) > width and row[0].endswith(":") else row
    for cell in row:
        if joined and len(row) > width and cell.startswith(("(", "[")):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined


def _parted_decimals(rows: Sequence[Row]) -> bool:
    """Whether these may be one column of decimal commas, so that the line above is its name and no title."""
    return all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row)) for row in rows)


def _counts_up(cells: Sequence[str]) -> bool:
    digits = all(cell.isdecimal() and len(cell) < 19 for cell in cells)
    return digits and all(int(b) - int(a) == 1 for a, b in pairwise(cells))


def _commented_header(row: Row, width: int, spaced: bool) -> Row | None:
    """The names in a comment just above the values, as `numpy.savetxt` writes them."""
    if not row or not row[0].startswith("#"):
        return None
    names = trimmed([row[0].lstrip("#").strip(), *row[1:]])
    words = " ".join(names).split()
    # In a delimited file, words with only spaces between them are prose, unless one of them is the target.
    if spaced or (len(names) == 1 and "y" in words):
        names = _join_units(words, width)
    named = all(names[1:]) and all(_NAME.fullmatch(name) and not is_value(name) for name in names if name)
    return names if named and len(names) == width else None


def _refuse_numbers_as_names(rows: Sequence[Row], index: int) -> None:
    """A first row of 0, 1, 2 (pandas' default names) or of years, above rows that are nothing like it."""
    head, *rest = rows
    if len(head) < 2 or not rest or not _counts_up(head) or any(map(_counts_up, rest)):
        return
    fractions = all(any(not cell.isdecimal() for cell in row) for row in rest)
    if (head[0] == "0" and len(head) > 2 and fractions) or int(head[0]) in _YEARS:
        raise InputError(
            f"data: line {index + 1} ({', '.join(head[:4])}) could be a header or a row of values. Give the "
            "file a header whose names are not numbers."
        )


def default_names(count: int) -> list[str]:
    """Names for columns that have none: the last is the target."""
    return ["x", "y"] if count == 2 else [*(f"x{place}" for place in range(1, count)), "y"]


def assemble(outline: Outline, columns: Callable[[int], list[LazyColumn]], rows: int, last: Row) -> Table:
    """Name the columns that `columns(n)` gives for the first n rows, leaving out a last row of totals."""
    label = next(filter(None, last), "")
    if rows > 2 and _TOTAL.fullmatch(label):
        shorter = [made(column) for column in columns(rows - 1)]
        if any(map(_sums_to, shorter, last)):
            remark = f"The last row, {label!r}, sums up the others and is left out."
            return Table(_named(outline, shorter), rows - 1, [remark])
    return Table(_named(outline, columns(rows)), rows)


def _sums_to(column: Column, cell: str) -> bool:
    if column.kind not in NUMERIC or not is_number(cell):
        return False
    values = column.values[column.usable()].astype(np.float64)
    total = values.sum()
    sum_and_mean = [total, total / max(len(values), 1)]
    return bool(np.isclose(np.array(readings(cell))[:, None], sum_and_mean, 5e-3).any())


def _named(outline: Outline, columns: Sequence[LazyColumn]) -> list[tuple[str, LazyColumn]]:
    # A margin, or a separator at the end of each line, makes a column with no name and no values.
    kept = [
        (place, name, column if name else made(column))
        for place, (name, column) in enumerate(zip(outline.names, columns, strict=True))
    ]
    kept = [(place, name, column) for place, name, column in kept if name or made(column).kind != "empty"]
    if not outline.has_header:
        return list(zip(default_names(len(kept)), (column for _, _, column in kept), strict=False))
    if kept and not kept[0][1] and (index := made(kept[0][2])).kind == "number":
        kept[0] = (kept[0][0], "", replace(index, kind="index"))  # As pandas and R write their row labels.
    return [(name or f"column{place + 1}", column) for place, name, column in kept]
