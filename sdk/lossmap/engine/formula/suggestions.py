"""The columns that a formula's parameters may have been meant for, for a caller who can ask its user."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from lossmap.engine.formula.intent import mistyped_columns
from lossmap.engine.formula.names import Reading
from lossmap.schema.base import ReplyPart
from lossmap.tables import Table
from lossmap_kernels.symbolic.formula import spell
from lossmap_kernels.symbolic.slips import bare, name_hint
from lossmap_kernels.symbolic.tokens import tokenise

_MOST_COMPARISONS = 20_000


class NearMatch(ReplyPart):
    name: str
    """One of the parameters."""
    column: str
    likely: bool
    """Whether the column is more likely meant than not."""
    model: str
    """The formula with the column in its place."""


def suggest(text: str, reading: Reading, table: Table, taken: Collection[str]) -> Iterator[NearMatch]:
    """`taken` are the columns that the formula could not read, such as the target."""
    columns = {bare(column): column for column in table.names if column not in taken}
    unread = {word: column for word, column in columns.items() if column not in reading.columns}
    names = [name for name in reading.parameters if name not in reading.grouped]
    names = names[: _MOST_COMPARISONS // (1 + len(columns))]
    slips = dict(mistyped_columns(reading, names, table, taken))
    lacks_column = not (reading.columns or reading.categorical)
    for name in names:
        word = bare(name)
        if word in columns:  # One letter often is a parameter, as the c of `k*exp(-r*t) + c` beside A, B, C.
            column, likely = columns[word], lacks_column or len(word) > 1
        elif name in slips:
            column, likely = slips[name][0], True
        elif stumbled := [column for column in columns.values() if name_hint(name, [column])]:
            column, likely = stumbled[0], lacks_column or stumbled[0] not in reading.columns
        elif near := _loosely_like(word, unread, lacks_column):
            column, likely = unread[near[0]], lacks_column
        else:
            continue
        yield NearMatch(name=name, column=column, likely=likely, model=_corrected(text, name, column))


def _loosely_like(word: str, columns: Collection[str], by_initials: bool) -> list[str]:
    shortened = [column for column in columns if by_initials and column.startswith(word)]
    return shortened or (get_close_matches(word, columns, 1, 0.7) if len(word) > 2 else [])


def _corrected(text: str, name: str, column: str) -> str:
    """The formula with the column in place of the name, wherever that is not called as a function."""
    tokens = list(tokenise(text, [name]))
    followers = [token.text for token in tokens[1:]] + [""]
    for token, follower in reversed(list(zip(tokens, followers, strict=True))):
        if token.kind in ("name", "quoted") and token.meaning == name and follower != "(":
            text = text[: token.start] + spell(column) + text[token.end :]
    return text
