"""Tables from what a Python program or a JSON body holds: arrays, lists and data frames."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from lossmap.settings import Settings
from lossmap.tables.column import Column, dates, empty, not_numbers
from lossmap.tables.files import read_table
from lossmap.tables.spelling import Mark, from_strings
from lossmap.tables.table import Table, check_size
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NUMBERS = (Real, Decimal, np.bool_)


def as_table(data: Any, settings: Settings) -> Table:
    """A table of a dict of columns, a pandas, Polars or Arrow frame, a record array or a file's path."""
    if isinstance(data, Mapping):
        return from_columns(data.items(), settings)
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        return read_table(data, settings)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return from_columns(((name, data[name]) for name in data.dtype.names), settings)
    if hasattr(data, "iloc") and data.ndim == 2:
        return from_columns(data.items(), settings)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        from lossmap.tables.arrow import from_frame

        return from_frame(data, settings)
    raise InputError(
        f"data: a value of type {type(data).__name__} is not a table. Give a dict of columns such as "
        "{'x': [1, 2], 'y': [3, 5]}, a data frame or a file's path."
    )


def from_columns(columns: Iterable[tuple[Any, Any]], settings: Settings) -> Table:
    named = [(column_name(label), values) for label, values in columns]
    if not named:
        raise InputError("data: there are no columns. Give them by name, as in {'x': [1, 2], 'y': [3, 5]}.")
    first, rows = named[0][0], _length(*named[0])
    for name, values in named[1:]:
        if (length := _length(name, values)) != rows:
            raise InputError(
                f"data: the columns differ in length: {first!r} has {rows:,} rows and {name!r} has "
                f"{length:,}. Give every column a value for each row."
            )
    check_size(rows, len(named), settings)
    return Table(((name, partial(to_column, values)) for name, values in named), rows)


def column_name(label: Any) -> str:
    """The name of a column labelled by anything; the levels of a pandas MultiIndex are joined with `_`."""
    if isinstance(label, tuple):
        return "_".join(filter(None, map(column_name, label)))
    return str(label).encode(errors="replace").decode().strip()


def _length(name: str, values: Any) -> int:
    ordered = hasattr(values, "__getitem__") and not isinstance(values, str | bytes | Mapping)
    if ordered and hasattr(values, "__len__") and getattr(values, "ndim", None) != 0:
        return len(values)
    raise InputError(
        f"data: column {name!r} is a value of type {type(values).__name__}. Give it as a list or an array, "
        "with a value for each row."
    )


def to_column(values: Any) -> Column:
    """Convert a list, an array, a series or a tensor. An array of real numbers is not copied."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "fiub":
            return from_array(np.ma.filled(values.astype(np.float64), np.nan))
        return from_cells(values.tolist())
    if isinstance(values, np.ndarray):
        return from_array(np.asarray(values))
    if isinstance(values, Sequence):
        return from_cells(values)
    if hasattr(values, "iloc"):
        return _from_pandas(values)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        from lossmap.tables.arrow import from_series

        return from_series(values)
    if hasattr(values, "detach"):  # A torch tensor, which may carry gradients or live on a GPU.
        values = values.detach().cpu()
    return from_array(np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values))


def _from_pandas(series: Any) -> Column:
    gaps = np.asarray(series.isna())
    if series.ndim == 1 and series.dtype.kind in "mM":
        return dates(gaps)
    values = series.to_numpy()
    if values.dtype == object:
        values = values.copy()
        values[gaps] = None  # For pandas' NA and NaT.
    return from_array(values)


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
    return from_strings([_text(cell) for cell in cells], mark, numbers)


def _nones(cells: Sequence[Any]) -> Array:
    return np.array([cell is None for cell in cells])


def _number(cell: Any) -> float:
    try:
        return float(cell) if isinstance(cell, _NUMBERS) else np.nan
    except OverflowError:
        return np.inf


def _text(cell: Any) -> str:
    if cell is None or isinstance(cell, _NUMBERS):
        return ""
    # JSON can spell half a surrogate pair, which no reply could carry.
    return (cell if isinstance(cell, bytes) else str(cell).encode(errors="replace")).decode(errors="replace")


def _from_rows(cells: Sequence[Any]) -> Column:
    """A two-dimensional column, from a list for each row."""
    gaps = _nones(cells)
    try:
        present = np.array([cell for cell in cells if cell is not None], dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return not_numbers(gaps, "lists of unequal length, or with something other than numbers in them")
    values = np.full((len(cells), *present.shape[1:]), np.nan)
    values[~gaps] = present
    return from_array(values)
