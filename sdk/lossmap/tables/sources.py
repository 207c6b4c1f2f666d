"""Whatever a caller gives as data, as a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from lossmap.schema.reading import Reading, parse_reading
from lossmap.settings import Settings
from lossmap.tables.files import read_table
from lossmap.tables.memory import from_columns, from_record_array
from lossmap.tables.table import Table
from lossmap_kernels.errors import InputError, require


@dataclass(frozen=True)
class TableFile:
    """A file's path, with the options to read it by."""

    path: str | PathLike[str]
    read: Reading


def with_reading(data: Any, options: Any) -> Any:
    """The data as it is, or a `TableFile` if it is a path with options."""
    read = parse_reading(options)
    if options is not None and isinstance(data, str | PathLike):
        return TableFile(data, read)
    read.allow("data that is not a file")
    return data


def as_table(data: Any, settings: Settings) -> Table:
    """A table of a dict of columns, a pandas, Polars or Arrow frame, a record array or a file's path."""
    if isinstance(data, TableFile):
        return read_table(data.path, settings, read=data.read)
    if isinstance(data, str | PathLike):
        return read_table(data, settings)
    if isinstance(data, Mapping) or (hasattr(data, "iloc") and data.ndim == 2):
        return from_columns(data.items(), settings)
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names:
        return from_record_array(data, settings)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        require("data: a Polars or Arrow frame", "pyarrow")
        from lossmap.tables.arrow import from_frame

        return from_frame(data, settings)
    raise InputError(
        f"data: a value of type {type(data).__name__} is not a table. Give a dict of columns such as "
        "{'x': [1, 2], 'y': [3, 5]}, a data frame or a file's path."
    )
