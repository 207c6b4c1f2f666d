"""Where the table is in a sheet or a text file: its header and its first row.

1. The lower rows are the body. They show how wide the table is, and which columns hold numbers or dates.
2. Each line is given a role by comparison with the body, down to the first that can only be a row.
3. Of the headings above that, the header is the one of least doubt. Under it, what is no row is skipped.
"""

import re
from collections import Counter
from itertools import accumulate, dropwhile, pairwise, takewhile, zip_longest
from statistics import mode
from typing import Literal

from lossmap.schema.reading import Header
from lossmap.tables import vocabulary
from lossmap.tables.spelling import is_number, is_value
from lossmap.tables.table import NO_ROWS
from lossmap.tables.vocabulary import Row, Sample, are_small, is_row, kind_of, trimmed, unit_share
from lossmap_kernels.errors import InputError

_IN_TABLE = ("heading", "row")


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
        self.keys = {row[0] for row in self.rows if row[0].isdecimal() or not is_number(row[0])}
        """The labels and the whole numbers in the first column."""


class _Line:
    """Its `values` and `words` are what it has in the body's numeric columns, gaps aside."""

    def __init__(self, number: int, cells: Row, text: str, body: _Body) -> None:
        self.number, self.cells, self.text, self.body = number, cells, text.lstrip("#").strip(), body
        pairs = [(cells[place], kind) for place, kind in body.numeric.items() if place < len(cells)]
        self.values = [cell for cell, kind in pairs if kind_of(cell) in (kind, "number")]
        self.words = [cell for cell, kind in pairs if kind_of(cell) not in (kind, "number", "gap")]
        is_setting = cells[0].endswith((":", "=")) and kind_of(*cells[1:2]) in ("number", "date")
        self.is_rule = bool(vocabulary.RULE.fullmatch("".join(cells))) or (cells == ["#"] and body.width > 2)
        self.is_remark = is_setting or self.is_rule or not is_row(cells, body.width)
        self.title_weight = vocabulary.title_weight(cells, self.text, bool(body.keys))
        self.names = self._find_names()
        self.role = self._find_role()

    def _find_names(self) -> Row:
        """Its cells, or else whatever parting of it gives a name for each column."""
        (first, *rest), text, body = self.cells, self.text, self.body
        cells = rest if body.spaced and first.endswith("#") else [first.lstrip("#").strip(), *rest]
        partings = [text.split(", "), cells] if body.spaced and body.width > 2 else [cells]
        if body.spaced or not any(rest):
            partings.append(re.split(r"\s{2,}|\t", text))
            words = re.split(r"(?<!\s)\s++(?![(\[])", text)  # `time (s)` is one name.
            # Above another delimiter, words with spaces between them are mostly prose.
            if body.spaced or "y" in words or (body.tabbed and body.width > 2 and not words[0].istitle()):
                partings.append(words[1:] if re.fullmatch(".*:|[%!;/]+", words[0]) else words)
        is_plain = (body.width > 2 or len(text) == 1) and not (body.may_be_decimals or self.title_weight)
        if len(body.keys) == len(body.rows) and first[:1] != "#" and (is_plain or text.startswith('"')):
            partings.append(["", *cells])  # R gives no name to the rows' names, and calls a lone column `x`.
        return next((names for names in partings if len(names) == body.width), cells)

    def _find_role(self) -> Literal["heading", "row", "loose", "title"]:
        """A `loose` line has names, as a heading has, but in a comment or not parted as the rows are."""
        cells, names, values, words, body = self.cells, self.names, self.values, self.words, self.body
        if words and names == ["", self.text]:  # One letter above row numbers.
            return "heading"
        is_numbered = bool(words or (body.rows[0][0] and not cells[0])) and vocabulary.is_numbering(values)
        is_worded = len(values) < len(words) if values or words else cells[0].lower() in vocabulary.LABELS
        has_names = is_numbered or (is_worded and are_small(values))
        is_misfit = body.spaced and bool(words) and (len(names) != body.width or ", " in self.text)
        is_lone = body.width > 1 and not (values or any(cells[1:]))
        is_count = cells[0].lower() == "samples" and bool(values) and not any(cells[2:])
        if not (self.is_remark or is_misfit or is_lone or is_count):
            return "heading" if has_names else "row"
        if len(trimmed(names)) == body.width:
            is_aligned = body.width > 2 and "  " in self.text and not re.search("[:=]", self.text)
            are_words = is_aligned or all(map(vocabulary.NAME.fullmatch, filter(None, names)))
            return "loose" if are_words and not any(map(is_value, names)) else "title"
        # Spaces or decimal commas may have torn it or the rows apart, and `_under` will say so.
        is_torn = is_misfit if len(cells) > 1 else body.width == 2 and body.may_be_decimals
        return "loose" if is_torn and has_names and not self.is_remark else "title"

    def may_be_row(self) -> bool:
        """Words with no values explain the names, unless they are one word for a gap beside a row's label."""
        words = set(self.words) if self.body.has_labels else self.words
        is_gap = len(words) == 1 and not unit_share(self.words) and kind_of(*self.names[:1]) != "gap"
        return not self.is_remark and bool(self.values or is_gap or not words)

    def doubt(self, may_be_units: bool) -> tuple[float, int]:
        """How many columns it leaves with no name of their own, and how like it is to what is no header."""
        names, body = self.names[: self.body.width], self.body
        is_torn = body.spaced and len(self.names) != body.width
        unnamed = body.width - len({name for name in names if kind_of(name) != "gap" and not is_torn})
        # A sentence or a comment loses to names that might be units, as in `V A`, and wins over plain units.
        likeness = max(unit_share(names), 0.6 * (self.role != "heading")) + self.title_weight
        # Of equals the lower is the header, unless it may belong to the table.
        may_be_row = body.has_labels and self.may_be_row() and vocabulary.is_labelled(self.cells, body.rows)
        return 3 * unnamed + likeness, self.number * (1 if may_be_units or may_be_row or self.values else -1)


def find_placement(sample: Sample, header: Header, delimiter: str = "") -> tuple[Row, int, list[str]]:
    """The names, empty where there is none; the number of the first row's line; and remarks for the user."""
    is_stated = isinstance(header, int)  # The sample then begins with it.
    if is_stated and (len(sample) < 2 or not any(sample[0][1])):
        raise InputError(f"read.header: line {header} is empty or has no rows below it. Lines count from 1.")
    body, lines = _Body(sample[1:] if is_stated else sample, delimiter), []
    for number, cells, text in sample:
        lines.append(line := _Line(number, cells or [""], text, body))
        is_filled = 2 * len(line.values) > len(body.numeric) and not line.words
        if line.role == "row" and is_filled and number != header:
            break
    if found := lines[0] if is_stated else _find_header(lines, body) if header else None:
        return _under(found, lines[lines.index(found) + 1 :], body)
    first = next((line for line in lines if line.role in _IN_TABLE and line.may_be_row()), lines[-1])
    if header and vocabulary.stands_out(first.values, body.rows):
        raise InputError(
            f"data: line {first.number} ({', '.join(first.cells[:4])}) could be a header or a row of values. "
            f"Set read.header to {first.number} or to null."
        )
    return [""] * max(body.width, len(trimmed(first.cells))), first.number, []


def _find_header(lines: list[_Line], body: _Body) -> _Line | None:
    if not body.numeric:  # With only text to go by, it is the first full line that is no detail.
        full = [line for line in lines if line.role in _IN_TABLE and len(line.cells) >= body.width]
        counts = Counter(pair for line in full for pair in enumerate(line.cells) if pair[1])
        while full[2:] and full[0].title_weight and max(counts[p] for p in enumerate(full[1].cells)) < 2:
            del full[0]  # `Operator,y` is the header after all if a cell under it recurs in its column.
        return full[0] if full else None
    upwards = [line for line in reversed(lines[:-1]) if not line.is_rule]
    from_names = dropwhile(lambda line: line.role != "heading", upwards)
    headings = list(takewhile(lambda line: line.role in _IN_TABLE and are_small(line.values), from_names))
    for lower, upper in pairwise(headings):
        lower.names = _grouped(lower.names, upper.names)
    above_rows = dropwhile(lambda line: line.role in _IN_TABLE and line.values, upwards)
    headings += takewhile(lambda line: line.role in ("loose", "heading"), above_rows)
    # The last of them may be unknown units, unless those above could be titles, or details like `Site,Oslo`.
    is_tabular = not body.spaced or all("  " in line.text for line in headings[:2])
    has_room = is_tabular and (body.width > 2 or lines[-2:][0].is_rule)
    units = max((line.number for line in headings if has_room), default=0)
    return min(headings, key=lambda line: line.doubt(line.number == units), default=None)


def _grouped(names: Row, above: Row) -> Row:
    """Names that repeat under merged cells, as `A,B,A,B` under `Control,,Treated,`, get those as a prefix."""
    repeated = {name for name, count in Counter(names).items() if name and count > 1}
    if not repeated or all(above[1:]):
        return names
    _, *groups = accumulate(above, lambda group, cell: cell or group, initial="")
    cells = zip_longest(names, above, groups, fillvalue="")
    return [f"{group}_{name}" if group and name in repeated else name or own for name, own, group in cells]


def _under(header: _Line, lines: list[_Line], body: _Body) -> tuple[Row, int, list[str]]:
    names, width = header.names, body.width
    if len(names) < width or (body.spaced and len(names) > width):
        raise InputError(
            f"data: line {header.number} looks like a header of {len(names)} name(s), but the rows below "
            f"have {width} values. Put quotes around any name or value with the separator in it, such as a "
            "space or a decimal comma, or set read.header, read.delimiter or read.decimal."
        )
    skipped = list(takewhile(lambda line: not line.may_be_row(), lines))
    if skipped == lines:
        raise InputError(NO_ROWS)
    unknown = [line.number for line in skipped if not (line.is_remark or unit_share(line.words))]
    remarks = [f"Line {number} has no values, and is left out as a part of the header." for number in unknown]
    if names[1:] == header.cells and not header.text.startswith('"'):
        remarks.append("The header is one name short, so the first column is taken for the rows' names.")
    return names[: max(width, len(trimmed(names)))], lines[len(skipped)].number, remarks
