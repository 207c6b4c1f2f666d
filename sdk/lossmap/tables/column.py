"""One column, in the form that every source is brought to."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lossmap_kernels.arrays import Array

Kind = Literal["number", "boolean", "index", "mixed", "text", "date", "ambiguous", "empty", "other"]

NUMERIC: tuple[Kind, ...] = ("number", "boolean", "index", "mixed")
MAX_LABELS = 10_000
"""Distinct values in a text column beyond which it is no list of classes, and they are not kept."""
_PIECE_VALUES = 1 << 22


@dataclass(frozen=True)
class Column:
    """Values, with what is wrong with them put by until a request uses the column."""

    kind: Kind
    values: Array
    """For the numeric kinds, numbers with NaN for anything else. For the others, −1 where a value is
    missing, and elsewhere its place in `labels` (0 if there are none)."""
    labels: tuple[str, ...] = ()
    """The sorted distinct values of a text column."""
    stray: tuple[int, str] | None = None
    """The first cell that is neither missing nor a number: its index and its text."""
    problem: str | None = None
    """Why no request can use the column, to follow "column 'name' "."""
    remark: str | None = None
    """How the numbers were read, where the user should be told; to follow "Column 'name' "."""
    row_shape: tuple[int, ...] | None = None
    """The shape that a row had in its array. Here it is flat."""

    def usable(self) -> Array:
        """A mask of the rows that have a value."""
        if self.kind not in NUMERIC:
            return self.values >= 0
        if self.values.ndim == 1:
            return np.isfinite(self.values)
        pieces = np.array_split(self.values, 1 + self.values.size // _PIECE_VALUES)
        return np.concatenate([np.isfinite(piece).all(axis=1) for piece in pieces])

    def summary(self) -> dict[str, Any]:
        """Type, range and missing count, as plain JSON values."""
        usable = self.usable()
        count = int(np.count_nonzero(usable))
        found: dict[str, Any] = {"type": self.kind, "min": None, "max": None, "missing": len(usable) - count}
        if self.kind in NUMERIC and count:
            values = self.values if count == len(usable) else self.values[usable]
            found |= {"min": float(values.min()), "max": float(values.max())}
        return found if self.values.ndim == 1 else {**found, "width": self.values.shape[1]}


def unusable(kind: Kind, missing: Array, problem: str) -> Column:
    """A column that is an error only to a request that names it."""
    return Column(kind, -missing.astype(np.int8), problem=problem)


def empty(rows: int) -> Column:
    return unusable("empty", np.ones(rows, bool), "has no value in row 1 or any other. Use another column")


def dates(missing: Array) -> Column:
    problem = "holds dates or times. Turn them into numbers in the unit you mean, such as days from the start"
    return unusable("date", missing, problem)


def not_numbers(missing: Array, what: str) -> Column:
    return unusable("other", missing, f"holds {what}. Give it one real number for each row")
