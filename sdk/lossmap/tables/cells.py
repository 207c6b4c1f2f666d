"""Columns from NumPy arrays and Python values."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from lossmap.tables.column import Column, dates, empty, not_numbers
from lossmap.tables.spelling import WORD_BYTES, Mark, from_words
from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.threads import check_cancelled

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NUMBERS = (Real, Decimal, np.bool_)
_OBJECT_BYTES = 64
"""A number or a short string of Python's, with its place in a list."""


def column_name(label: Any) -> str:
    """The name of a column labelled by anything; the levels of a pandas MultiIndex are joined with `_`."""
    if isinstance(label, tuple):
        return "_".join(filter(None, map(column_name, label)))
    return _text(str(label)).strip()


def from_array(values: Array) -> Column:
    if values.ndim > 1:
        width = values[0].size
        if width == 0:
            return not_numbers(np.ones(len(values), bool), "empty lists")
        values = values.reshape((-1, width) if width > 1 else -1)
    kind = values.dtype.kind
    if kind == "f":
        return Column("number", values if values.itemsize <= 8 else values.astype(np.float64))
    if kind in "iu":
        return Column("number", values, remark=_rounding(values))
    if kind == "b":
        return Column("boolean", values)
    if kind in "mM" and values.ndim == 1:
        return dates(np.isnat(values))
    if kind in "OUST":
        claim_memory(values.size * (_OBJECT_BYTES + values.itemsize))
        return from_cells(values.tolist())
    return not_numbers(np.zeros(len(values), bool), f"values of type {values.dtype.name}")


def _rounding(integers: Array) -> str | None:
    if integers.itemsize < 8 or -(2**53) <= int(integers.min()) <= int(integers.max()) <= 2**53:
        return None
    return "has integers beyond 2**53, which are rounded to 16 digits. Subtract an offset to keep them all"


def from_cells(cells: Sequence[Any], mark: Mark = None) -> Column:
    """Convert Python values of any mix of types. `mark` is the decimal mark of their file."""
    types = set(map(type, cells))
    if types <= {float, int} or types == {bool}:
        plain = np.array(cells)
        if plain.dtype != object:
            return from_array(plain)
    claim_memory(len(cells) * _OBJECT_BYTES)
    types.discard(type(None))
    if any(issubclass(each, _TIMES) for each in types) and not types & {int, float}:
        return dates(_nones(cells))
    if types and all(issubclass(each, list | tuple | np.ndarray) for each in types):
        return _from_rows(cells)
    if types and not any(issubclass(each, (*_NUMBERS, str, bytes)) for each in types):
        return not_numbers(_nones(cells), f"values of type {min(each.__name__ for each in types)}")

    numbers = np.array([_number(cell) for cell in cells])
    if all(issubclass(each, _NUMBERS) for each in types):
        return Column("number", numbers) if types else empty(len(cells))
    places: dict[str, int] = {}
    words = ("" if cell is None or isinstance(cell, _NUMBERS) else _text(cell) for cell in cells)
    codes = np.array([places.setdefault(word, len(places)) for word in words])
    claim_memory(len(places) * WORD_BYTES)
    return from_words(list(places), codes, mark, numbers)


def _nones(cells: Sequence[Any]) -> Array:
    return np.array([cell is None for cell in cells])


def _number(cell: Any) -> float:
    check_cancelled()
    try:
        return float(cell) if isinstance(cell, _NUMBERS) else np.nan
    except OverflowError:
        return np.inf


def _text(cell: Any) -> str:
    """Stray bytes, and the halves of surrogate pairs that JSON can spell, are escaped so as to stay apart."""
    content = cell if isinstance(cell, bytes) else str(cell).encode(errors="backslashreplace")
    return content.decode(errors="backslashreplace")


def _from_rows(cells: Sequence[Any]) -> Column:
    """A two-dimensional column, from a list for each row."""
    gaps = _nones(cells)
    try:
        present = np.array([cell for cell in cells if cell is not None], dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return not_numbers(gaps, "lists of unequal length, or with something other than numbers in them")
    claim_memory(8 * len(cells) * prod(present.shape[1:]))
    values = np.full((len(cells), *present.shape[1:]), np.nan)
    values[~gaps] = present
    return from_array(values)
