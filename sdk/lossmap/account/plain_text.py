"""Entries laid out for a terminal. No name can move its cursor or upset a column."""

import unicodedata
from collections.abc import Iterable
from textwrap import TextWrapper

from lossmap.account.quantities import QuantityTable

_MARGIN = 10
_TIED_EQUALS = "\u00a0=\u00a0"  # No line breaks between a name and its value.


def beside_headings(entries: Iterable[tuple[str, str | QuantityTable]]) -> str:
    indent = " " * _MARGIN
    wrapper = TextWrapper(110, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    lines = []
    for heading, content in entries:
        if isinstance(content, QuantityTable):
            lines += [indent + line for line in _aligned(content)]
        else:
            wrapper.initial_indent = f"{heading:<{_MARGIN}}"
            filled = wrapper.fill(_escaped(content).replace(" = ", _TIED_EQUALS))
            lines.append(filled.replace(_TIED_EQUALS, " = "))
    return "\n".join(lines)


def _aligned(table: QuantityTable) -> list[str]:
    """Names to the left, and numbers to the right."""
    rows = [[_escaped(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*(row for row in rows if len(row) > 1), strict=True)]
    lines = []
    for name, *numbers in rows:
        cells = [name + " " * (widths[0] - _width(name))]
        cells += [number.rjust(width) for number, width in zip(numbers, widths[1:], strict=False)]
        lines.append("   ".join(cells).rstrip())
    return lines


def _escaped(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _width(text: str) -> int:
    """In a terminal's cells: an accent takes none, and a Chinese character two."""
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)
