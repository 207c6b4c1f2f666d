"""Where the table is in a sheet or a text file: its header and its first row.

The lower rows show which columns hold values, and the table has begun by the first line that is like them.
The lines of words just above that are headings, and the header is the heading of the least `_doubt`.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, dropwhile, pairwise, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from lossmap.schema.reading import Header
from lossmap.tables import vocabulary
from lossmap.tables.spelling import is_number, is_value
from lossmap.tables.table import NO_ROWS
from lossmap.tables.vocabulary import Row, are_small, is_numbering, is_row, kind_of, trimmed, unit_share
from lossmap_kernels.errors import InputError

SAMPLE_ROWS = 1000
"""How many rows of a file are looked at to find its header."""

Sample = Sequence[tuple[int, Row, str]]
"""For each row the number of its line, its cells, and the text of the line if the file is text."""


class Placement(NamedTuple):
    names: list[str]
    """Empty for a column that the header leaves unnamed, and for all if there is no header."""
    start: int
    """The number of the first line below the header and its units."""
    remarks: Sequence[str] = ()


class _Body:
    """What the lower rows show of the table."""

    def __init__(self, sample: Sample, delimiter: str) -> None:
        if not (filled := [row for _, row, _ in sample if is_row(row, len(trimmed(row)))]):
            raise InputError(NO_ROWS)
        valued = [row for row in filled if any(map(is_value, row))] or filled
        self.rows = valued[len(valued) // 2 :][:100]
        self.width = mode(sorted((len(trimmed(row)) for row in self.rows), reverse=True))
        kinds = [kind_of(*cells) for cells in zip_longest(*self.rows, fillvalue="")][: self.width]
        self.numeric = {place: kind for place, kind in enumerate(kinds) if kind in ("number", "date")}
        self.spaced, self.tabbed, self.has_labels = delimiter == " ", "\t" in delimiter, "word" in kinds
        pairs = (map(",".join, pairwise(row)) for row in self.rows if len(row) > 1)
        self.may_be_decimals = delimiter == "," and all(any(map(is_number, row)) for row in pairs)
        keys = {row[0] for row in self.rows if row[0].isdecimal() or not is_number(row[0])}
        self.has_keys = len(keys) == len(self.rows)


class _Line:
    """A line, as it compares with the body."""

    def __init__(self, number: int, cells: Row, text: str, body: _Body) -> None:
        self.number, self.cells, self.text = number, cells, text.lstrip("#").strip()
        self.names = _names(cells, self.text, body)
        pairs = [(cells[place], kind) for place, kind in body.numeric.items() if place < len(cells)]
        self.values = [cell for cell, kind in pairs if kind_of(cell) in (kind, "number")]
        self.words = [cell for cell, kind in pairs if kind_of(cell) not in (kind, "number", "gap")]

        self.is_rule = bool(vocabulary.RULE.fullmatch("".join(cells))) or (cells == ["#"] and body.width > 2)
        is_setting = cells[0].endswith((":", "=")) and kind_of(*cells[1:2]) in ("number", "date")
        self.is_remark = self.is_rule or is_setting or not is_row(cells, body.width)
        self.is_misfit = body.spaced and bool(self.words) and (len(self.names) != body.width or ", " in text)
        is_lone = body.width > 1 and not (self.values or any(cells[1:]))
        is_count = cells[0].lower() == "samples" and bool(self.values) and not any(cells[2:])
        self.is_in_table = not (self.is_remark or self.is_misfit or is_lone or is_count)

        has_corner = bool(self.words or (body.rows[0][0] and not cells[0]))
        are_few = len(self.values) < len(self.words) and are_small(self.values)
        self.has_names = are_few or (has_corner and is_numbering(self.values))
        is_full = 2 * len(self.values) > len(body.numeric)
        self.is_clean = is_full and self.is_in_table and not (self.words or self.has_names)
        # Words explain the names, unless they are one word for a gap beside a row's label.
        is_gap = len(set(self.words) if body.has_labels else self.words) < 2 and not unit_share(self.words)
        is_unlabelled = bool(self.words) and kind_of(*self.names[:1]) == "gap"
        self.may_be_row = not self.is_remark and bool(self.values or (is_gap and not is_unlabelled))


def _names(row: Row, text: str, body: _Body) -> Row:
    """A line's cells, or else whatever parting of it gives a name for each column."""
    cells = row[1:] if body.spaced and row[0].endswith("#") else [row[0].lstrip("#").strip(), *row[1:]]
    partings = [text.split(", "), cells] if body.spaced and body.width > 2 else [cells]
    if body.spaced or not any(cells[1:]):
        partings.append(re.split(r"\s{2,}|\t", text))
        words = re.split(r"(?<!\s)\s++(?![(\[])", text)  # `time (s)` is one name.
        # Above another delimiter, words with spaces between them are mostly prose.
        if body.spaced or "y" in words or (body.tabbed and body.width > 2 and not words[0].istitle()):
            partings.append(words[1:] if re.fullmatch(".*:|[%!;/]+", words[0]) else words)
    is_plain = body.width > 2 and not (body.may_be_decimals or vocabulary.title_weight(row, text))
    if body.has_keys and not row[0].startswith("#") and (is_plain or text.startswith('"')):
        partings.append(["", *cells])  # R gives no name to the rows' names.
    return next((names for names in partings if len(names) == body.width), cells)


def find_placement(sample: Sample, header: Header, delimiter: str = "") -> Placement:
    """The `sample` is the top of a file, or begins with the `header` if that is a line's number."""
    is_stated = isinstance(header, int)
    if is_stated and (len(sample) < 2 or not any(sample[0][1])):
        raise InputError(f"read.header: line {header} is empty or has no rows below it. Lines count from 1.")
    body, lines = _Body(sample[1:] if is_stated else sample, delimiter), []
    for number, cells, text in sample:
        lines.append(_Line(number, cells or [""], text, body))
        if lines[-1].is_clean and number != header:
            break
    found = lines[0] if is_stated else _find_header(lines, body) if header else None
    if found:
        return _below(found, lines[lines.index(found) + 1 :], body)
    head = next((line for line in lines if line.may_be_row and line.is_in_table), lines[-1])
    if header and vocabulary.stands_out(head.values, body.rows):
        raise InputError(
            f"data: line {head.number} ({', '.join(head.cells[:4])}) could be a header or a row of values. "
            f"Set read.header to {head.number} or to null."
        )
    return Placement([""] * max(body.width, len(trimmed(head.cells))), head.number)


def _find_header(lines: list[_Line], body: _Body) -> _Line | None:
    if not body.numeric:  # With only text to go by, it is the first full line that is no detail.
        full = [line for line in lines if line.is_in_table and len(line.cells) >= body.width]
        return full[vocabulary.count_details([line.cells for line in full])] if full else None
    upwards = [line for line in reversed(lines[:-1]) if not line.is_rule]
    from_names = dropwhile(lambda line: not (line.is_in_table and line.has_names), upwards)
    headings = list(takewhile(lambda line: line.is_in_table and are_small(line.values), from_names))
    for lower, upper in pairwise(headings):
        lower.names = _grouped(lower.names, upper.names)
    above_rows = dropwhile(lambda line: line.is_in_table and line.values, upwards)
    headings += takewhile(lambda line: _is_loose_heading(line, body), above_rows)
    # The last of them may be unknown units, unless those above could be titles, or details like `Site,Oslo`.
    is_tabular = not body.spaced or all("  " in line.text for line in headings[:2])
    has_room = is_tabular and (body.width > 2 or lines[-2:][0].is_rule)
    units = max((line.number for line in headings if has_room), default=0)
    return min(headings, key=lambda line: _doubt(line, line.number == units, body), default=None)


def _is_loose_heading(line: _Line, body: _Body) -> bool:
    """Names in a comment, or not parted as the values are. They count only right above the table."""
    if len(trimmed(line.names)) == body.width:
        is_aligned = body.width > 2 and "  " in line.text and not re.search("[:=]", line.text)
        return not any(map(is_value, line.names)) and (is_aligned or vocabulary.are_words(line.names))
    # Spaces or decimal commas may have torn it or the rows apart, and `_below` will say so.
    is_torn = line.is_misfit if len(line.cells) > 1 else body.width == 2 and body.may_be_decimals
    return is_torn and line.has_names and not line.is_remark


def _doubt(line: _Line, may_be_units: bool, body: _Body) -> tuple[float, int]:
    """How many columns it leaves with no name of their own, and how like it is to what is no header."""
    names = line.names[: body.width]
    unnamed = body.width - len({name for name in names if kind_of(name) != "gap" and not line.is_misfit})
    is_aside = line.is_remark or not line.has_names
    # A sentence or a comment loses to names that might be units, as in `V A`, and wins over plain units.
    likeness = max(unit_share(names), 0.6 * is_aside) + vocabulary.title_weight(line.cells, line.text)
    # Of equals the lower is the header, unless it may belong to the table.
    may_be_row = line.may_be_row and body.has_labels and vocabulary.is_labelled(line.cells, body.rows)
    return 3 * unnamed + likeness, line.number if may_be_units or may_be_row or line.values else -line.number


def _grouped(names: Row, above: Row) -> Row:
    """Names that repeat under merged cells, as `A,B,A,B` under `Control,,Treated,`, get those as a prefix."""
    repeated = {name for name, count in Counter(names).items() if name and count > 1}
    if not repeated or all(above[1:]):
        return names
    _, *groups = accumulate(above, lambda group, cell: cell or group, initial="")
    cells = zip_longest(names, above, groups, fillvalue="")
    return [f"{group}_{name}" if group and name in repeated else name or own for name, own, group in cells]


def _below(header: _Line, lines: list[_Line], body: _Body) -> Placement:
    names, width = header.names, body.width
    if len(names) < width or (body.spaced and len(names) > width):
        raise InputError(
            f"data: line {header.number} looks like a header of {len(names)} name(s), but the rows below "
            f"have {width} values. Put quotes around any name or value with the separator in it, such as a "
            "space or a decimal comma, or set read.header, read.delimiter or read.decimal."
        )
    skipped = list(takewhile(lambda line: not line.may_be_row, lines))
    unknown = [line.number for line in skipped if not (line.is_remark or unit_share(line.words))]
    remarks = [f"Line {number} has no values, and is left out as a part of the header." for number in unknown]
    if names[1:] == header.cells and not header.text.startswith('"'):
        remarks.append("The header is one name short, so the first column is taken for the rows' names.")
    return Placement(names[: max(width, len(trimmed(names)))], [header, *skipped][-1].number + 1, remarks)
