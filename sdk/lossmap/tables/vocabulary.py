"""What cells and rows may be besides values: names, units, rules, comments and gaps."""

import re
from itertools import pairwise
from operator import eq

from lossmap.tables.spelling import MISSING, is_value

Row = list[str]
"""Cells as stripped text."""

_YEARS = range(1900, 2101)
_UNIT = re.compile(
    r"\[.*\]|\(.*\)|[%‰°$€£].?|\w{1,7}/[\w^/]{1,7}|(?:10|\w{1,2})\^.*|\d+[sdn]|(?i:yy.*|hh:mm.*|dd[-./].*)"
    r"|[pnuµμmckMG]?(?:m[23²³]?|[gsVAWJNKLlΩ]|Hz|Pa|eV|Wh|mol|bar|rad|pc|yr|Jy|dBm?|[oO]hm)|[pnuµμm][FTM]|hPa"
    r"|C|min|hr?|mas|Msun|Å|in|ft|lbs?|deg ?[CF]?|psi|rpm|pp[mb]|mag|cm-1|a\.u\.|AU|USD|EUR|TS|RN|Avg|Smp|Tot"
    r"|(?i:(?:sec|second|volt|amp|ampere|watt|metre|meter)s?|minutes|hours|counts|degrees|celsius|sequence)"
)
_GAP = re.compile(r"[-–—.*]+|n\.?d\.?|N\.?D\.?|n\.a\.?|[<>] ?(?:[\d.,]+|[A-Z]{2,3})|#\S+[!?]|[Nn]one|missing")
_DATE = re.compile(r"\d+[-/:]\d.*|\d+\.\d+\.\d+.*|\d+[- ][A-Za-z]{3}[- ]\d+.*")
RULE = re.compile(r"#*[-=_*+:~ ]{2,}")
_KEYS = {"operator", "author", "user", "title", "project", "experiment", "instrument", "device", "comment"}
_LABELS = {"name", "id", "label", "sample", "group", "class", "type", "site", "subject", "species", "country"}
_NAME = re.compile(r"(?:of )?[^\s,;:]*[^\s,;:.!?](?: [(\[].*[)\]])?")  # "# of rooms" is no comment.


def trimmed(row: Row) -> Row:
    return row[: max((place + 1 for place, cell in enumerate(row) if cell), default=0)]


def is_row(row: Row, width: int) -> bool:
    """Neither blank nor a comment. A row of values may begin with `#N/A`, `#1` or `#ff0000`."""
    if not row or not row[0].startswith("#"):
        return any(row)
    return row[0][1:2] not in ("", " ", "\t", "#") and (len(trimmed(row)) == width or row[0] in MISSING)


def kind_of(*cells: str) -> str:
    """What most of these cells are, gaps aside: `number`, `date` or `word`. Or else `gap`."""
    filled = [cell for cell in cells if not (cell in MISSING or _GAP.fullmatch(cell))]
    kinds = ["number" if is_value(cell) else "date" if _DATE.fullmatch(cell) else "word" for cell in filled]
    return max(("gap", "number", "date", "word"), key=kinds.count)


def is_prose(cells: Row) -> bool:
    """Whether any cell is other than one word, with perhaps a unit in brackets."""
    return any(is_value(cell) or not _NAME.fullmatch(cell) for cell in cells if cell)


def may_be_names(cells: Row) -> bool:
    """No date and no measured number, though perhaps the number of a channel or a year."""
    return all(kind_of(cell) in ("word", "gap") or (cell.isdecimal() and len(cell) < 5) for cell in cells)


def is_units(cells: Row) -> bool:
    """Most are units, or half are and not just letters, which make names too."""
    words = [cell for cell in cells if kind_of(cell) != "gap"]
    units = list(filter(_UNIT.fullmatch, words))
    return 2 * len(units) + any(len(unit) > 1 for unit in units) > len(words)


def are_names(values: Row, words: int) -> bool:
    """Whether so many words, and any numbers beside them as in `nm,400,410,420`, are names."""
    if not words or not may_be_names(values):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(values)}
    is_even = len(steps) == 1 and min(steps) > 0 and (len(values) > 2 or values == ["1", "2"])
    return is_even or all(int(cell) in _YEARS for cell in values) or len(values) < words


def counts_up(cells: Row) -> bool:
    digits = all(cell.isdecimal() and len(cell) < 19 for cell in cells)
    return digits and all(int(after) - int(before) == 1 for before, after in pairwise(cells))


def have_row_names(rows: list[Row], quoted: bool) -> bool:
    names = [row[0] for row in rows]
    return counts_up(names) if kind_of(*names) == "number" and not quoted else len(set(names)) == len(names)


def is_detail(cells: Row) -> bool:
    key, *rest = list(filter(None, cells)) or [""]
    return key.endswith((":", "=")) or (len(rest) == 1 and key.lower() in _KEYS)


def recurs(cells: Row, rows: list[Row]) -> bool:
    return any(any(map(eq, cells, row)) for row in rows if row is not cells)


def is_labelled(cells: Row, rows: list[Row]) -> bool:
    """Whether a line of words begins as the rows do, like `ann,absent` and unlike `name,y` or `well,y`."""
    own, *others = ((row[0][:1].isupper(), any(map(str.isdigit, row[0]))) for row in (cells, *rows))
    return own in others and cells[0].lower() not in _LABELS


def stands_out(head: Row, rest: list[Row]) -> bool:
    """A row of 0, 1, 2 (pandas' default names) or of years, above rows that are nothing like it."""
    rest = [list(filter(is_value, row)) for row in rest]
    if len(head) < 2 or not counts_up(head) or any(map(counts_up, rest)):
        return False
    fractions = all(not all(map(str.isdecimal, row)) for row in rest)
    return (head[0] == "0" and len(head) > 2 and fractions) or int(head[0]) in _YEARS
