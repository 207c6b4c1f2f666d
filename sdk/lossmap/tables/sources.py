"""Whatever a caller gives as data, as a table."""

from collections.abc import Mapping, Sequence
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
    return each_with_reading([data], options)[0]


def each_with_reading(sources: Sequence[Any], options: Any) -> list[Any]:
    """The options are for all that are paths, of which there must be one."""
    read, are_paths = parse_reading(options), [isinstance(data, str | PathLike) for data in sources]
    if not any(are_paths):
        read.allow("data that is not a file")
    pairs = zip(sources, are_paths, strict=True)
    return [TableFile(data, read) if is_path and options is not None else data for data, is_path in pairs]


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
