"""Where the table is in a sheet or a text file: its header and its first row.

The lower rows show which columns hold numbers or dates, and the values start at the first line that is like
them. Of the last lines of words above it, the header is the one that names most columns and is not units.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from lossmap.schema.reading import Header
from lossmap.tables import vocabulary
from lossmap.tables.spelling import is_number, is_value
from lossmap.tables.table import NO_ROWS
from lossmap.tables.vocabulary import (
    RULE,
    Row,
    is_detail,
    is_labelled,
    is_row,
    kind_of,
    may_be_names,
    recurs,
    trimmed,
)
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
        self.may_be_decimals = delimiter == "," and all(any(map(is_number, row)) for row in pairs)
        may_be_named = self.quoted or (self.width > 2 and not self.may_be_decimals)
        self.has_row_names = may_be_named and vocabulary.have_row_names(self.rows, self.quoted)


class _Line:
    """A line, as it compares with the columns below it."""

    def __init__(self, number: int, cells: Row, text: str, columns: _Columns) -> None:
        self.number, self.cells, self.text, width = number, cells, text, columns.width
        pairs = [(cells[place], columns.kinds[place]) for place in columns.numeric if place < len(cells)]
        self.values = [cell for cell, kind in pairs if kind_of(cell) in (kind, "number")]
        self.words = [cell for cell, kind in pairs if kind_of(cell) not in (kind, "number", "gap")]
        self.names = _names(cells or [""], text, columns)
        self.is_rule = bool(RULE.fullmatch("".join(cells)))
        self.is_units = vocabulary.is_units(self.names[:width])
        self.is_sentence = columns.spaced and len(self.names) != width and bool(self.words)

        is_setting = kind_of(*cells[1:2]) in _NUMERIC and cells[0].endswith((":", "="))
        is_title = self.is_sentence if self.values else width > 1 and not any(cells[1:])
        self.is_remark = is_setting or self.is_rule or not is_row(cells, width)
        self.is_in_table = not (self.is_remark or is_title)
        self.is_clean = 2 * len(self.values) > len(columns.numeric) and not (self.words or self.is_remark)
        # Several words explain the names, unless they are one word for a gap beside a row's label.
        has_gaps = len(set(self.words) if columns.has_labels else self.words) < 2
        is_units_row = self.is_units and self.words  # A label such as `m` is no unit.
        self.may_be_row = not self.is_remark and bool(self.values or (has_gaps and not is_units_row))
        named = {name for name in self.names[:width] if kind_of(name) != "gap"}
        self.rank = not self.is_sentence, len(named), not is_detail(self.names), not self.is_units
        """As a header: the greater, the likelier."""


def _names(row: Row, text: str, columns: _Columns) -> Row:
    """A line's cells, or else whatever parting of it gives a name for each column."""
    cells, bare = [row[0].lstrip("#").strip(), *row[1:]], text.lstrip("#").strip()
    cells = cells[1:] if columns.spaced and row[0].endswith("#") and len(cells) > 1 else cells
    partings = [cells]
    if columns.spaced or not any(cells[1:]):
        words = re.split(r"(?<!\s)\s++(?![(\[])", bare)  # `time (s)` is one name.
        partings += [re.split(r"\s{2,}|\t", bare), words[1:] if words[0].endswith(":") else words]
    if columns.has_row_names and not text.startswith("#"):
        partings.append(["", *cells])  # As R writes it.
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
    if found:
        return _below(found, lines[lines.index(found) + 1 :], columns)
    rows = (line for line in lines if line.may_be_row and line.is_in_table and not line.is_sentence)
    head = next(rows, lines[-1])
    if header and vocabulary.stands_out(head.values, columns.rows[:20]):
        raise InputError(
            f"data: line {head.number} ({', '.join(head.cells[:4])}) could be a header or a row of values. "
            f"Set read.header to {head.number} or to null."
        )
    return Outline([""] * max(columns.width, len(trimmed(head.cells))), head.number)


def _find_header(lines: list[_Line], columns: _Columns) -> _Line | None:
    if not columns.numeric:  # With only text to go by, it is the first full line that is no detail.
        full = [line for line in lines if line.is_in_table and len(line.cells) >= columns.width]
        rows = [line.cells for line in full]
        while len(full) > 2 and is_detail(full[0].cells) and not recurs(full[1].cells, rows):
            del full[0]
        return full[0] if full else None
    if not (block := _last_words([line for line in reversed(lines[:-1]) if not line.is_rule], columns)):
        return None
    best = max(line.rank for line in block)
    lowest, *higher = equals = [line for line in block if line.rank == best]
    if lowest.is_units:  # Names such as V and A look like units too.
        return equals[-1]
    if lowest is not block[0] or lowest.is_remark or columns.spaced:
        return lowest
    # The last line may yet be a bad row, or unknown units. But two cells above it may be like "Site,Oslo".
    if columns.width > 2 or lines[-2].is_rule or lowest.values:
        return [lowest, *takewhile(lambda line: ", " not in line.text, higher)][-1]
    unlike = (line for line in equals if not (columns.has_labels and is_labelled(line.cells, columns.rows)))
    return next(unlike, equals[-1])


def _last_words(upwards: list[_Line], columns: _Columns) -> list[_Line]:
    """From below: the last line of words in the table and those just above it, or else any loose names."""
    above_rows = dropwhile(lambda line: line.is_in_table and line.values, upwards)
    loose = list(takewhile(lambda line: _is_loose_header(line, columns), above_rows))
    for place, line in enumerate(upwards):
        is_beaten = loose and line is not loose[0] and len(line.cells) != columns.width
        is_title = is_beaten or (line.is_sentence and not any(upwards[0].cells))
        if line.is_in_table and vocabulary.are_names(line.values, len(line.words)) and not is_title:
            above = takewhile(lambda line: line.is_in_table, upwards[place + 1 :])
            return [line, *takewhile(lambda line: may_be_names(line.cells[: columns.width]), above)]
    return loose


def _is_loose_header(line: _Line, columns: _Columns) -> bool:
    """Names in a comment, or not parted as the values are, or alone above what may be decimal commas."""
    if len(line.cells) == 1 and columns.width == 2 and not line.is_remark and columns.may_be_decimals:
        return True
    if len(trimmed(line.names)) != columns.width or vocabulary.is_prose(line.names):
        return False
    # Unless spaces part the values too, words are prose that are not aligned and do not name the target.
    is_lower_case = columns.width > 2 and "\t" in columns.delimiter and not line.cells[0][:1].isupper()
    is_parted = columns.spaced or columns.width == 1 or any(line.cells[1:])
    return is_parted or "y" in line.names or "  " in line.cells[0] or is_lower_case


def _below(header: _Line, lines: list[_Line], columns: _Columns) -> Outline:
    names, width = header.names, columns.width
    if len(names) < width or (columns.spaced and len(names) > width):
        raise InputError(
            f"data: line {header.number} looks like a header of {len(names)} name(s), but the rows below "
            f"have {width} values. Put quotes around any name or value with the separator in it, such as a "
            "space or a decimal comma, or set read.header, read.delimiter or read.decimal."
        )
    skipped = list(takewhile(lambda line: not line.may_be_row, lines))
    unknown = [line.number for line in skipped if not (line.is_remark or line.is_units)]
    remarks = [f"Line {number} has no values, and is left out as a part of the header." for number in unknown]
    if names[1:] == header.cells and not columns.quoted:
        remarks.append("The header is one name short, so the first column is taken for the rows' names.")
    return Outline(names[: max(width, len(trimmed(names)))], [header, *skipped][-1].number + 1, remarks)
