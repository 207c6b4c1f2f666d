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
STATED: dict[str, Mark] = {".": "only .", ",": "only ,"}

MISSING = {"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "?"}
WORD_BYTES = 300
"""What `from_words` holds for each distinct word, besides its letters."""
_TRUTH = {"true": 1.0, "false": 0.0}

_SPACING = " \u00a0\u202f\u2009'’"
_PLAIN = str.maketrans({"−": "-", "–": "-", "d": "e", "D": "e"} | dict.fromkeys(_SPACING))
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    # Groups of two are India's: 12,34,567. A `D` exponent is Fortran's.
    threes, twos = rf"[1-9]\d{{0,2}}(?:[{separator}{_SPACING}]\d{{3}})+", r"[1-9]\d?(?:,\d\d)+,\d{3}"
    whole = rf"\d+|{threes}" + (f"|{twos}" if mark == "." else "")
    exponent = r"[eE][-+−]?\d+|[dD][-+]\d+"
    return re.compile(rf"[-+−–]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:{exponent})?")


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")
_AMOUNT = r"[-+−]?\d[\d.,]*"
_RUN_TOGETHER = re.compile(rf"{_AMOUNT}(?:[;|\s]+{_AMOUNT})+")
_WITH_UNIT = re.compile(
    rf"[-(]?[$€£¥₹]\s?{_AMOUNT}\)?|{_AMOUNT}(?:\s?[%‰$€£¥₹°].?|\s[^\W\d]{{1,3}}(?:/\w{{1,3}})?)"
)


def readings(word: str) -> tuple[float, float]:
    """A stripped cell's value if the decimal mark is a point, and if it is a comma; NaN where it has none."""
    check_cancelled()
    point, comma = _POINT.fullmatch(word), _COMMA.fullmatch(word)
    if not (point or comma):
        return (float(word),) * 2 if _INFINITY.fullmatch(word) else (nan, nan)
    plain = word.translate(_PLAIN)
    return (
        float(plain.replace(",", "")) if point else nan,
        float(plain.replace(".", "").replace(",", ".")) if comma else nan,
    )


def is_number(word: str) -> bool:
    return bool(_POINT.fullmatch(word) or _COMMA.fullmatch(word) or _INFINITY.fullmatch(word))


def is_value(word: str) -> bool:
    """Whether a cell is a number or nearly one, and so no column's name."""
    return is_number(word) or word.lower() in _TRUTH or bool(_WITH_UNIT.fullmatch(word))


def decimal_mark(words: Iterable[str]) -> Mark:
    """The mark shown by the cells that can be read in only one way."""
    shown = {bool(_POINT.fullmatch(w)) - bool(_COMMA.fullmatch(w)) for w in words if "." in w or "," in w}
    if {1, -1} <= shown:
        return "either"
    return "." if 1 in shown else "," if -1 in shown else None


def from_words(distinct: Sequence[str], codes: Array, mark: Mark, numbers: Array | None = None) -> Column:
    """Convert the cells `distinct[codes]`. Where a code is −1 or a cell is empty, `numbers` may fill in."""
    words = [*(word.strip() for word in distinct), ""]  # The last is where −1 points.
    point, comma = np.fromiter(map(readings, words), np.dtype((float, 2)), len(words)).T
    if mark in STATED.values():
        point = comma = comma if mark == "only ," else point
    gaps = np.fromiter((word in MISSING for word in words), bool, len(words))
    texts = np.isnan(point) & np.isnan(comma) & ~gaps

    def first(chosen: Array) -> tuple[int, str] | None:
        rows = chosen[codes]
        index = int(rows.argmax())
        return (index, words[codes[index]][:60]) if rows[index] else None

    if (texts | gaps).all() and (numbers is None or np.isnan(numbers).all()):
        return _text(words, gaps, codes, first(texts))

    by_point, by_comma = first(np.isnan(comma) & ~np.isnan(point)), first(np.isnan(point) & ~np.isnan(comma))
    twofold = first((point < comma) | (point > comma))
    remark = problem = None
    if by_point and by_comma:
        problem = f"mixes decimal marks: {_cite(by_point)} and {_cite(by_comma)}. Use one of them throughout"
    elif by_point or by_comma:
        mark = "." if by_point else ","
    elif twofold:
        problem, remark = _judge(twofold, mark, any("," in word for word in words if is_number(word)))
    if problem:
        return unusable("ambiguous", gaps[codes], problem)

    values = (comma if mark == "," else point)[codes]
    if numbers is not None:
        np.copyto(values, numbers, where=np.isnan(values))
    stray = first(texts)
    return Column("mixed" if stray else "number", values, stray=stray, remark=remark)


def _cite(cell: tuple[int, str]) -> str:
    return f"{cell[1]!r} in row {cell[0] + 1}"


def _judge(cell: tuple[int, str], mark: Mark, has_commas: bool) -> tuple[str | None, str | None]:
    """The problem or the remark for a column whose every separator has just three digits after it."""
    if not has_commas and mark in (".", None):
        return None, None
    point, comma = readings(cell[1])
    if mark in (".", ","):
        value = comma if mark == "," else point
        return None, f"has {_cite(cell)}, which is read as {value:g} in keeping with the rest of the file"
    return (
        f"is ambiguous: {_cite(cell)} is {point:g} if the decimal mark is a point, and {comma:g} if it is a "
        "comma. Say which with read.decimal"
    ), None


def _text(words: list[str], gaps: Array, codes: Array, stray: tuple[int, str] | None) -> Column:
    if stray is None:
        return empty(len(codes))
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
