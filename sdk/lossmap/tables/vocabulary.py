"""What cells and rows may be besides values: names, units, gaps, comments and details of the file."""

import re
from itertools import pairwise

from lossmap.tables.spelling import MISSING, is_value

Row = list[str]
"""Cells as stripped text."""
Sample = list[tuple[int, Row, str]]
"""For each of a file's first `SAMPLE_ROWS` rows: the number of its line, its cells, and any text."""
SAMPLE_ROWS = 1000

RULE = re.compile(r"#*[-=_*+:~ ]{2,}")
_SENTENCE = re.compile(r"[A-Z][a-z]*(?:(?: [a-z]{2,})+|(?: \w+)+, .*)")
_FOOTNOTE = re.compile(r"^[*†]|: |=|^\S+ \S+ ")
NAME = re.compile(r"(?:of )?[^\s,;:]*[^\s,;:.!?](?: [(\[].*[)\]])?")  # "# of rooms" is no comment.
_UNIT = re.compile(
    r"\[.*\]|\(.*\)|[%‰°$€£].?|\w{1,7}/[\w^/]{1,7}|(?:10|\w{1,2})\^.*|\d+[sdn]|(?i:yy.*|hh:mm.*|dd[-./].*)"
    r"|[pnuµμmckMG]?(?:m[23²³]?|[gsVAWJNKLlΩ]|Hz|Pa|eV|Wh|mol|bar|rad|pc|yr|Jy|dBm?|[oO]hm)|[pnuµμm][FTM]|hPa"
    r"|C|min|hr?|mas|Msun|Å|in|ft|lbs?|deg ?[CF]?|psi|rpm|pp[mb]|mag|cm-1|a\.u\.|AU|USD|EUR|TS|RN|Avg|Smp|Tot"
    r"|(?i:(?:sec|second|volt|amp|ampere|watt|metre|meter)s?|minutes|hours|days|counts|degrees|celsius|sequence)"
)
_GAP = re.compile(r"[-–—.*]+|n\.?d\.?|N\.?D\.?|n\.a\.?|[<>] ?[\w.,]+|BLQ|OVRFLW|#\S+[!?]|[Nn]one|missing")
_DATE = re.compile(r"\d+[-/:]\d.*|\d+\.\d+\.\d+.*|\d+[- ][A-Za-z]{3}[- ]\d+.*")
_KEYS = {"operator", "author", "user", "title", "project", "experiment", "instrument", "device", "comment"}
LABELS = {"name", "id", "label", "sample", "group", "class", "type", "site", "subject", "species", "country"}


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


def is_footnote(row: Row, width: int) -> bool:
    """A line such as `Source: …`. Where empty cells pad it, it must read unlike the label of a row."""
    is_lone = width > 1 and row.count("") == len(row) - 1
    return is_lone and kind_of(*row) == "word" and (len(row) == 1 or bool(_FOOTNOTE.search("".join(row))))


def title_weight(cells: Row, text: str, has_keys: bool) -> float:
    """Much for a detail such as `Operator,Ann`. A little for a sentence, or `Site,Oslo` above fractions."""
    key, *rest = [cell.lower() for cell in cells if cell.lstrip("#")] or [""]
    if key.endswith((":", "=")) or (len(rest) == 1 and key in _KEYS):
        return 2
    return 0.6 * bool(_SENTENCE.fullmatch(text) or (len(rest) == 1 and key in LABELS and not has_keys))


def unit_share(cells: Row) -> float:
    """The share of words that are units, if half or more. A capital counts half: V and A are names too."""
    words = [cell for cell in cells if kind_of(cell) != "gap"]
    units = sum(0.5 if len(word) == 1 and word.isupper() else 1 for word in words if _UNIT.fullmatch(word))
    return units / len(words) if 2 * units >= len(words) > 0 else 0


def are_small(values: Row) -> bool:
    """Whether they could be the numbers of channels, replicates or years."""
    return all(cell.isdecimal() and len(cell) < 5 for cell in values)


def is_numbering(values: Row) -> bool:
    """Whether they count evenly, as `400,410,420` and `1,2,1,2` do, or are years."""
    numbers = list(dict.fromkeys(map(int, values))) if are_small(values) else []
    steps = {after - before for before, after in pairwise(numbers)}
    is_even = len(steps) == 1 and min(steps) > 0 and (len(numbers) > 2 or numbers == [1, 2])
    return is_even or (bool(numbers) and all(1900 <= number <= 2100 for number in numbers))


def stands_out(head: Row, rows: list[Row]) -> bool:
    """A row of 0, 1, 2 (pandas' default names) or of years, above rows that are nothing like it."""
    if len(head) < 2 or not is_numbering(head) or int(head[1]) != int(head[0]) + 1 or 0 < int(head[0]) < 1900:
        return False
    is_alike = are_small if int(head[0]) == 0 else is_numbering
    return not any(is_alike(list(filter(is_value, row))) for row in rows)


def is_labelled(cells: Row, rows: list[Row]) -> bool:
    """Whether a line of words begins as the rows do, like `ann,absent` and unlike `name,y` or `well,y`."""
    own, *others = ((row[0][:1].isupper(), any(map(str.isdigit, row[0]))) for row in (cells, *rows))
    return own in others and cells[0].lower() not in LABELS
