"""Tables from what a Python program or a JSON body holds: arrays, lists and data frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lossmap.settings import Settings
from lossmap.tables.cells import column_name, from_array, from_cells
from lossmap.tables.column import Column, dates
from lossmap.tables.table import Table, check_size
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, require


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


def from_record_array(array: Array, settings: Settings) -> Table:
    return from_columns(((name, array[name]) for name in array.dtype.names or ()), settings)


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
    if isinstance(values, Sequence):
        return from_cells(values)
    if hasattr(values, "iloc"):
        return _from_pandas(values)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        require("data: a Polars or Arrow column", "pyarrow")
        from lossmap.tables.arrow import from_series

        return from_series(values)
    if hasattr(values, "detach"):  # A torch tensor, which may carry gradients or live on a GPU.
        values = as_array(values)
    array = np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)
    return replace(from_array(array), row_shape=array.shape[1:]) if array.ndim > 1 else from_array(array)


def as_array(tensor: Any) -> Array:
    """NumPy has no bfloat16, so a narrow float is widened."""
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)


def _from_pandas(series: Any) -> Column:
    gaps = np.asarray(series.isna())
    if series.ndim == 1 and series.dtype.kind in "mM":
        return dates(gaps)
    values = series.to_numpy()
    if values.dtype == object:
        values = values.copy()
        values[gaps] = None  # For pandas' NA and NaT.
    return from_array(values)
