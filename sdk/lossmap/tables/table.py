"""Columns by name, and how a request finds them."""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np

from lossmap.settings import Settings
from lossmap.tables.column import Column, unusable
from lossmap_kernels.errors import InputError, LimitError, listing
from lossmap_kernels.symbolic.slips import name_hint

MAX_COLUMNS = 20_000
NO_ROWS = "data: there are no rows. Give at least one row of values."

LazyColumn = Column | Callable[[], Column]


class Table:
    """Columns of equal length. Each is converted when first used, so the rest cost nothing."""

    def __init__(
        self, columns: Iterable[tuple[str, LazyColumn]], rows: int, remarks: Iterable[str] = ()
    ) -> None:
        self._columns: dict[str, LazyColumn] = {}
        for name, column in columns:
            self._columns[name] = partial(_repeated, rows) if name in self._columns else column
        self.names = tuple(self._columns)
        self.rows = rows
        self.remarks = tuple(remarks)
        """What the user should know of how the file was read."""

    def __repr__(self) -> str:
        return f"<Table of {self.rows:,} rows: {listing(self.names)}>"

    def column(self, name: str) -> Column:
        if not isinstance(column := self._columns[name], Column):
            column = self._columns[name] = column()
        return column

    def feature_names(self, exclude: Collection[str | None] = ()) -> list[str]:
        """The numeric columns but those given. Leaving out a nearly numeric one would change the model."""
        features = []
        remedy = "list the columns to use in the model's 'features'."
        for name in self.names:
            if name in exclude:
                continue
            column = self.column(name)
            if column.kind == "ambiguous":
                raise InputError(f"model: column {name!r} {column.problem}, or {remedy}")
            if column.kind == "mixed" and column.stray:
                index, text = column.stray
                raise InputError(
                    f"model: column {name!r} is only partly numeric: row {index + 1} holds {text!r}. "
                    f"Correct it, or {remedy}"
                )
            if column.kind in ("number", "boolean"):
                features.append(name)
        return features

    def summary(self) -> list[dict[str, Any]]:
        """For each column: `name`, `type`, `min`, `max`, `missing`, and `width` if two-dimensional."""
        return [{"name": name, **self.column(name).summary()} for name in self.names]


NO_DATA = Table([], 1)
"""What an objective is evaluated on."""


def _repeated(rows: int) -> Column:
    problem = "is the name of more than one column. Give each its own name"
    return unusable("ambiguous", np.zeros(rows, bool), problem)


def check_size(rows: int, columns: int, settings: Settings) -> None:
    if rows == 0:
        raise InputError(NO_ROWS)
    settings.check("max_rows", rows, "data: it has {} rows", "Use fewer rows")
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"data: {columns:,} columns are over the limit of {MAX_COLUMNS:,}. Check that each row is a line "
            "or a record of its own, or give the values as one two-dimensional column."
        )
    check_unpacked(rows * columns * 8, settings)


def check_unpacked(size: int, settings: Settings) -> None:
    remedy = "Leave out the rows and columns that are not needed"
    settings.check("max_unpacked_bytes", size, "data: it unpacks to {} bytes or more", remedy)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.casefold())


def find_column(table: Table, name: str, field: str) -> str | None:
    """The column that matches exactly, else the only one that matches ignoring case, else None."""
    if name in table.names:
        return name
    folded = _folded(name)
    matches = [column for column in table.names if _folded(column) == folded]
    if len(matches) > 1:
        raise InputError(
            f"{field}: {name!r} matches several columns when case is ignored: {listing(matches)}. "
            "Write it exactly as one of them."
        )
    return matches[0] if matches else None


def require_column(table: Table, name: str, field: str) -> str:
    """Like `find_column`, for a name that must be a column."""
    found = find_column(table, name, field)
    if found is None:
        advice = name_hint(name, table.names) or f" Set {field} to one of them."
        raise InputError(f"{field}: there is no column {name!r}. Columns: {listing(table.names)}.{advice}")
    return found
