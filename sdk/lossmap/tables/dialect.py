"""What parts the columns of a text file. CleverCSV sniffs it; this adds what numbers have to say."""

import re
from collections import Counter
from itertools import accumulate

import clevercsv

from lossmap.tables.spelling import is_number

SPACES = " "
"""Stands for any run of spaces and tabs."""

_COMMA_OUTSIDE_NUMBER = re.compile(r"(?<!\d),|,(?!\d)")


def find_delimiter(head: list[str]) -> str:
    """The delimiter of a file that begins with these lines."""
    lines = [line.rstrip("\r\n")[:2000].replace("\0", "") for line in head if not line.startswith("# ")]
    lines = [line for line in lines if line.strip()]
    # Titles and names, such as `time, s`, mislead: only the last lines with numbers are sniffed.
    numeric = [line for line in lines if re.search(r"\d", line)] or lines
    lower = numeric[len(numeric) // 2 :][-30:]
    lower = [line for line, size in zip(lower, accumulate(map(len, lower)), strict=True) if size <= 8000]
    text = "\n".join(lower)
    decimal_commas = re.search(r"[;\t|]", text) and not _COMMA_OUTSIDE_NUMBER.search(text)
    dialect = clevercsv.Sniffer().detect(text, delimiters=list(";\t|" if decimal_commas else ";\t|,"))
    if not lower or dialect is None or not dialect.delimiter:
        return SPACES
    counts = Counter(line.count(dialect.delimiter) for line in lower)
    if counts[0] > len(lower) / 2:
        return SPACES
    if dialect.delimiter == ",":  # The commas in `1,5 2,5` part nothing, unless a header has them too.
        header = any(line.count(",") in counts and not re.search(r"\d", line) for line in lines)
        return SPACES if _spaced_numbers(lower) and not header else ","
    valued = [line for line in numeric if is_number(line.split()[0])] or lower
    return SPACES if dialect.delimiter == "\t" and _only_aligned(valued[-30:]) else dialect.delimiter


def _only_aligned(lines: list[str]) -> bool:
    """Whether tabs merely help to line the columns up: their count varies, or spaces part numbers too."""
    lines = [line.partition(" # ")[0] for line in lines]
    cells = [cell.strip() for line in lines for cell in line.split("\t")]
    uneven = len({line.count("\t") for line in lines}) > 1
    return _spaced_numbers(lines) and (uneven or not all(map(is_number, filter(None, cells))))


def _spaced_numbers(lines: list[str]) -> bool:
    """Whether whitespace parts every line into the same several numbers."""
    rows = [line.split() for line in lines]
    numbers = all(is_number(word) and word == word.strip(",") for row in rows for word in row)
    return numbers and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
