"""Numbers as people write them, and columns of text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from math import nan
from typing import Literal

import numpy as np

from lossmap.tables.column import MAX_LABELS, Column, empty, unusable
from lossmap_kernels.arrays import Array
from lossmap_kernels.threads import check_cancelled

Mark = Literal[".", ",", "either", "only .", "only ,"] | None
"""The decimal mark of a column's file. With no sign of one (None), `1.234` is a decimal and `1,234` is
refused; where `either` is as likely as the other, both are. `only` is a mark that the user has stated."""

MISSING = {"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "?"}
WORD_BYTES = 300
"""What `from_words` holds for each distinct word, besides its letters."""
_TRUTH = {"true": 1.0, "false": 0.0}
_SPACING = " \u00a0\u202f\u2009'’"


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    # Groups of two are India's: 12,34,567. A `D` exponent is Fortran's.
    threes, twos = rf"[1-9]\d{{0,2}}(?:[{separator}{_SPACING}]\d{{3}})+", r"[1-9]\d?(?:,\d\d)+,\d{3}"
    whole = rf"\d+|{threes}" + (f"|{twos}" if mark == "." else "")
    digits, exponent = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+", r"[eE][-+−]?\d+|[dD][-+]\d+"
    return re.compile(rf"[-+−–]?(?:(?:{digits})(?:{exponent})?|(?ai:inf|infinity))")


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")
_FROM_POINT = str.maketrans("−–dD", "--ee", _SPACING + ",")
_FROM_COMMA = str.maketrans("−–dD,", "--ee.", _SPACING + ".")
_AMOUNT = r"[-+−]?\d[\d.,]*"
_RUN_TOGETHER = re.compile(rf"{_AMOUNT}(?:[;|\s]+{_AMOUNT})+")
_WITH_UNIT = re.compile(
    rf"[-(]?[$€£¥₹]\s?{_AMOUNT}\)?|{_AMOUNT}(?:\s?[%‰$€£¥₹°].?|\s[^\W\d]{{1,3}}(?:/\w{{1,3}})?)"
)


def readings(word: str) -> tuple[float, float]:
    """A stripped cell's value if the decimal mark is a point, and if it is a comma; NaN where it has none."""
    check_cancelled()
    point = float(word.translate(_FROM_POINT)) if _POINT.fullmatch(word) else nan
    return point, float(word.translate(_FROM_COMMA)) if _COMMA.fullmatch(word) else nan


def is_number(word: str) -> bool:
    return bool(_POINT.fullmatch(word) or _COMMA.fullmatch(word))


def is_value(word: str) -> bool:
    """Whether a cell is a number or nearly one, and so no column's name."""
    return is_number(word) or word.lower() in _TRUTH or bool(_WITH_UNIT.fullmatch(word))


def decimal_mark(words: Iterable[str], stated: str | None = None, delimiter: str = "") -> Mark:
    """The one that is stated, or else shown by the cells that can be read in only one way."""
    if stated:
        return "only ." if stated == "." else "only ,"
    shown = {bool(_POINT.fullmatch(w)) - bool(_COMMA.fullmatch(w)) for w in words if "." in w or "," in w}
    # Commas part the columns where the decimal mark is a point, and semicolons mostly where it is not.
    point, comma = 1 in shown or delimiter == ",", -1 in shown
    return ("." if point else ",") if point != comma else "either" if point or delimiter == ";" else None


def from_words(distinct: Sequence[str], codes: Array, mark: Mark, numbers: Array | None = None) -> Column:
    """Convert the cells `distinct[codes]`. Where a code is −1 or a cell is empty, `numbers` may fill in."""
    words = [*(word.strip() for word in distinct), ""]  # The last is where −1 points.
    point, comma = np.fromiter(map(readings, words), np.dtype((float, 2)), len(words)).T
    if mark in ("only .", "only ,"):
        point = comma = comma if mark == "only ," else point
    gaps = np.fromiter((word in MISSING for word in words), bool, len(words))
    texts = np.isnan(point) & np.isnan(comma) & ~gaps

    def first(chosen: Array) -> tuple[int, str] | None:
        rows = chosen[codes]
        index = int(rows.argmax())
        return (index, words[codes[index]][:60]) if rows[index] else None

    stray, remark = first(texts), None
    if (texts | gaps).all() and (numbers is None or np.isnan(numbers).all()):
        return _text(words, gaps, codes, stray) if stray else empty(len(codes))

    by_point, by_comma = first(np.isnan(comma) & ~np.isnan(point)), first(np.isnan(point) & ~np.isnan(comma))
    twofold = first((point < comma) | (point > comma))  # Its separator has just three digits after it.
    if by_point and by_comma:
        problem = f"mixes decimal marks: {_cite(by_point)} and {_cite(by_comma)}. Use one of them throughout"
        return unusable("ambiguous", gaps[codes], problem)
    if by_point or by_comma:
        mark = "." if by_point else ","
    elif twofold and (mark in (",", "either") or any("," in word for word in words if is_number(word))):
        cell, (as_point, as_comma) = _cite(twofold), readings(twofold[1])
        if mark not in (".", ","):
            both = f"{cell} is {as_point:g} if the decimal mark is a point, and {as_comma:g} if it is a comma"
            return unusable("ambiguous", gaps[codes], f"is ambiguous: {both}. Say which with read.decimal")
        value = as_comma if mark == "," else as_point
        remark = f"has {cell}, which is read as {value:g} in keeping with the rest of the file"

    values = (comma if mark == "," else point)[codes]
    if numbers is not None:
        np.copyto(values, numbers, where=np.isnan(values))
    return Column("mixed" if stray else "number", values, stray=stray, remark=remark)


def _cite(cell: tuple[int, str]) -> str:
    return f"{cell[1]!r} in row {cell[0] + 1}"


def _text(words: list[str], gaps: Array, codes: Array, stray: tuple[int, str]) -> Column:
    present = [word for word, gap in zip(words, gaps, strict=True) if not gap]
    if all(word.lower() in _TRUTH for word in present):
        return Column("boolean", np.array([_TRUTH.get(word.lower(), nan) for word in words])[codes])
    if all(map(_WITH_UNIT.fullmatch, present)):
        problem = f"has a unit or a symbol beside its numbers, such as {_cite(stray)}. Write them bare"
        return unusable("ambiguous", gaps[codes], problem)
    if all(map(_RUN_TOGETHER.fullmatch, present)):
        problem = f"has several numbers in a cell, such as {_cite(stray)}. Use one separator throughout"
        return unusable("ambiguous", gaps[codes], problem)
    if len(present) > MAX_LABELS:
        return Column("text", -gaps[codes].astype(np.int8), stray=stray)
    # macOS writes an accent as a character of its own, which must not make a second class.
    composed = {word: unicodedata.normalize("NFC", word) for word in present}
    places = {label: place for place, label in enumerate(sorted(set(composed.values())))}
    recoded = np.array([places[composed[word]] if word in composed else -1 for word in words], np.int16)
    return Column("text", recoded[codes], tuple(places), stray)
