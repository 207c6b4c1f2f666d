"""Where the table is in a sheet or a text file: its header and its first row.

The lower rows show which columns hold numbers or dates, and the values start at the first line that is like
them. Of the last lines of words above it, the header is the lowest that names every column and is not units.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from lossmap.schema.reading import Header
from lossmap.tables import vocabulary
from lossmap.tables.spelling import is_number, is_value
from lossmap.tables.table import NO_ROWS
from lossmap.tables.vocabulary import RULE, Row, is_row, kind_of, trimmed
from lossmap_kernels.errors import InputError

SAMPLE_ROWS = 1000
"""How many rows of a file are looked at to find its header."""
_NUMERIC = ("number", "date")

Sample = Sequence[tuple[int, Row, str]]
"""For each row the number of its line, its cells, and the text of the line if the file is text."""


class Outline(NamedTuple):
    names: list[str]
    """Empty for a column that the header leaves unnamed, and for all if there is no header."""
    start: int
    """The number of the first line below the header and its units."""
    remarks: Sequence[str] = ()


class _Columns:
    """What the lower rows show of the table."""

    def __init__(self, sample: Sample, delimiter: str) -> None:
        if not (filled := [row for _, row, _ in sample if is_row(row, len(trimmed(row)))]):
            raise InputError(NO_ROWS)
        valued = [row for row in filled if any(map(is_value, row))] or filled
        self.rows = valued[len(valued) // 2 :][:100]
        self.width = mode(sorted((len(trimmed(row)) for row in self.rows), reverse=True))
        self.kinds = [kind_of(*cells) for cells in zip_longest(*self.rows, fillvalue="")][: self.width]
        self.numeric = [place for place, kind in enumerate(self.kinds) if kind in _NUMERIC]
        self.delimiter, self.spaced, self.has_labels = delimiter, delimiter == " ", "word" in self.kinds
        self.quoted = next(text for _, row, text in sample if row is self.rows[0]).startswith('"')
        pairs = (map(",".join, pairwise(row)) for row in self.rows if len(row) > 1)
        self.may_be_parted_numbers = delimiter == "," and all(any(map(is_number, row)) for row in pairs)
        """Whether a comma in every row may be a decimal or thousands comma."""

    def begin_with_row_names(self) -> bool:
        labels = [row[0] for row in self.rows]
        if self.kinds[0] == "number" and not self.quoted:
            return self.delimiter != "," and vocabulary.counts_up(labels)
        return len(set(labels)) == len(labels) and (self.quoted or not self.may_be_parted_numbers)


class _Line:
    """A line, as it compares with the columns below it."""

    def __init__(self, number: int, cells: Row, text: str, columns: _Columns) -> None:
        self.number, self.cells, self.text, width = number, cells, text, columns.width
        pairs = [(cells[place], columns.kinds[place]) for place in columns.numeric if place < len(cells)]
        self.values = [cell for cell, kind in pairs if kind_of(cell) in (kind, "number")]
        self.words = sum(kind_of(cell) != "gap" for cell, _ in pairs) - len(self.values)

        names = _names(cells or [""], text, columns)
        is_short = len(names) == width - 1 and not text.startswith("#") and (width > 2 or columns.quoted)
        self.lacks_corner = is_short and columns.begin_with_row_names()  # As R writes it.
        self.names = ["", *names] if self.lacks_corner else names
        self.names_all = len(set(self.names[:width])) == width and all(self.names[1:width])
        self.is_rule, self.is_units = bool(RULE.fullmatch("".join(cells))), vocabulary.is_units(names[:width])

        # A setting is like `Samples:,100`. A title fills only the first cell, unless spaces part it.
        is_setting = kind_of(*cells[1:2]) in _NUMERIC and cells[0].endswith((":", "="))
        is_sentence = columns.spaced and len(names) != width and self.values and self.words
        is_title = is_sentence or not (width == 1 or self.values or any(cells[1:]))
        self.is_remark = is_setting or self.is_rule or not is_row(cells, width)
        self.is_in_table = not (self.is_remark or is_title)
        self.is_clean = 2 * len(self.values) > len(columns.numeric) and not (self.words or self.is_remark)


def _names(row: Row, text: str, columns: _Columns) -> Row:
    """A line's cells, or else its words in whichever way gives one for each column."""
    cells, text = [row[0].lstrip("#").strip(), *row[1:]], text.lstrip("#").strip()
    if any(cells[1:]) and not columns.spaced:
        return cells
    cells = cells[1:] if columns.spaced and row[0].endswith("#") and len(cells) > 1 else cells
    words = re.split(r"(?<!\s)\s++(?![(\[])", text)  # `time (s)` is one name.
    partings = (cells, re.split(r"\s{2,}|\t", text), words[1:] if words[0].endswith(":") else words)
    return next((names for names in partings if len(names) == columns.width), cells)


def find_outline(sample: Sample, header: Header, delimiter: str = "") -> Outline:
    """The `sample` is the top of a file, or begins with the `header` if that is a line's number."""
    is_stated = isinstance(header, int)
    if is_stated and (len(sample) < 2 or not any(sample[0][1])):
        raise InputError(f"read.header: line {header} is empty or has no rows below it. Lines count from 1.")
    columns = _Columns(sample[1:] if is_stated else sample, delimiter)
    lines: list[_Line] = []
    for number, cells, text in sample:
        lines.append(_Line(number, cells, text, columns))
        if lines[-1].is_clean and number != header:
            break
    found = lines[0] if is_stated else _find_header(lines, columns) if header else None
    return _below(found, lines, columns) if found else _without_header(lines, columns, stated=not header)


def _find_header(lines: list[_Line], columns: _Columns) -> _Line | None:
    if not columns.numeric:  # With only text to go by, it is the first full line.
        return next((line for line in lines if line.is_in_table and len(line.cells) >= columns.width), None)
    upwards = [line for line in reversed(lines[:-1]) if not line.is_rule]
    for place, line in enumerate(upwards):
        is_set_off = columns.spaced and len(line.names) != columns.width and not any(upwards[0].cells)
        if line.is_in_table and vocabulary.are_names(line.values, line.words) and not is_set_off:
            return _best(line, upwards[place + 1 :], columns, is_ruled=lines[-2].is_rule)
    block = takewhile(lambda line: _is_loose_header(line, columns), upwards)
    return min(block, key=lambda line: line.is_units, default=None)


def _best(last: _Line, upwards: list[_Line], columns: _Columns, is_ruled: bool) -> _Line:
    """The header, among the last line of words and those just above it that are no shorter."""
    length = len(trimmed(last.cells[: columns.width]))
    wide = takewhile(lambda line: line.is_in_table and len(line.cells) >= length, upwards)
    block = [last, *takewhile(lambda line: vocabulary.may_be_names(line.cells[: columns.width]), wide)]
    full = [line for line in block if line.names_all] or [last]
    lowest, *higher = [line for line in full if not line.is_units] or full[-1:]
    # The last may yet be a bad row, or unknown units. But two cells above it may be like "Author,Ann".
    is_doubtful = columns.width > 2 or columns.has_labels or is_ruled or last.values
    not_prose = takewhile(lambda line: not (columns.spaced or re.search(", |:[,;\t]", line.text)), higher)
    return [lowest, *not_prose][-1] if lowest is last and is_doubtful else lowest


def _is_loose_header(line: _Line, columns: _Columns) -> bool:
    """Names in a comment, or not parted as the values are, or alone above what may be decimal commas."""
    if len(line.cells) == 1 and columns.width == 2 and not line.is_remark and columns.may_be_parted_numbers:
        return True
    if len(trimmed(line.names)) != columns.width or vocabulary.is_prose(line.names):
        return False
    # Unless spaces part the values too, words are prose that are not aligned and do not name the target.
    is_lower_case = columns.width > 2 and "\t" in columns.delimiter and not line.cells[0][:1].isupper()
    is_parted = columns.spaced or columns.width == 1 or any(line.cells[1:])
    return is_parted or "y" in line.names or "  " in line.cells[0] or is_lower_case


def _below(header: _Line, lines: list[_Line], columns: _Columns) -> Outline:
    names, width, start, remarks = header.names, columns.width, header.number + 1, []
    if len(names) < width or (columns.spaced and len(names) > width):
        raise InputError(
            f"data: line {header.number} looks like a header of {len(names)} name(s), but the rows below "
            f"have {width} values. Put quotes around any name or value with the separator in it, such as a "
            "space or a decimal comma, or set read.header, read.delimiter or read.decimal."
        )
    if header.lacks_corner and not columns.quoted:
        remarks.append("The header is one name short, so the first column is taken for the rows' names.")
    for line in lines[lines.index(header) + 1 : -1]:
        if not line.is_remark and (line.values or not line.is_units):
            # Several words explain the names, unless they are one word for a gap beside a row's label.
            if line.values or line.words < 2 or (columns.has_labels and not line.names_all):
                break
            remarks.append(f"Line {line.number} has no values, and is left out as a part of the header.")
        start = line.number + 1
    return Outline(names[: max(width, len(trimmed(names)))], start, remarks)


def _without_header(lines: list[_Line], columns: _Columns, stated: bool) -> Outline:
    """Lines of words are skipped, unless they are `stated` to be no header and may be labelled rows."""
    words_are_rows = stated and columns.has_labels
    rows = (line for line in lines if line.is_in_table and (line.values or not line.words or words_are_rows))
    head = next(rows, lines[-1])
    if not stated and vocabulary.stands_out(head.values, columns.rows[:20]):
        raise InputError(
            f"data: line {head.number} ({', '.join(head.cells[:4])}) could be a header or a row of values. "
            f"Set read.header to {head.number} or to null."
        )
    return Outline([""] * max(columns.width, len(trimmed(head.cells))), head.number)
