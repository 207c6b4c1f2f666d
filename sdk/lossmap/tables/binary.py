"""Parquet, npz and npy files."""

from collections.abc import Iterable
from functools import partial
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib.format import read_array

from lossmap.schema.reading import Reading
from lossmap.settings import Settings
from lossmap.tables.assembly import default_names
from lossmap.tables.column import not_numbers
from lossmap.tables.memory import from_columns, from_record_array
from lossmap.tables.storage import DESCRIPTION, from_arrays
from lossmap.tables.table import LazyColumn, Table, check_size, check_unpacked
from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError
from lossmap_kernels.threads import check_cancelled

_PICKLED = "Python objects, which only pickle could read, and that is unsafe"


def read_parquet(file: IO[bytes], read: Reading, settings: Settings) -> Table:
    from pyarrow.parquet import ParquetFile

    from lossmap.tables.arrow import from_frame

    read.allow("a Parquet file")
    metadata = ParquetFile(file).metadata
    check_size(metadata.num_rows, metadata.num_columns, settings)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    check_unpacked(size := sum(max(c.total_uncompressed_size, 8 * c.num_values) for c in chunks), settings)
    claim_memory(3 * size)  # Arrow's chunks, a column of them joined, and that as float64.
    # As dictionaries, a long text that is repeated in every row is held once.
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    frame = ParquetFile(file, metadata=metadata, read_dictionary=list(texts)).read()
    labels = [name for name in frame.column_names if name.startswith("__index_level_")]  # pandas' own.
    return from_frame(frame.drop_columns(labels), settings)


def read_arrays(
    files: Iterable[tuple[str, IO[bytes]]], size: int, read: Reading, settings: Settings
) -> Table:
    """The npy files of an npz by name, or a single one as `arr_0`, of so many bytes in all."""
    read.allow("NumPy's files")
    claim_memory(size)
    found = {name: _read_plain(file) for name, file in files}
    arrays = {name: array for name, array in found.items() if array is not None}
    claim_memory(sum(map(_copied_bytes, arrays.values())))
    pickled = [name for name in found if name not in arrays]
    if DESCRIPTION in arrays:
        return from_arrays(arrays, settings)
    arrays = {name: array for name, array in arrays.items() if array.ndim}  # A lone number is a remark.
    if pickled and not arrays:
        raise InputError(f"data: {pickled[0]!r} holds {_PICKLED}. Save it with a numeric or string dtype.")
    if len(arrays) == 1 and ("arr_0" in arrays or next(iter(arrays.values())).dtype.names):
        return _from_matrix(next(iter(arrays.values())), settings)
    table = from_columns(arrays.items(), settings)
    columns: list[tuple[str, LazyColumn]] = [(name, partial(table.column, name)) for name in table.names]
    columns += [(name, not_numbers(np.zeros(table.rows, bool), _PICKLED)) for name in pickled]
    return Table(columns, table.rows)


def _copied_bytes(array: Array) -> int:
    """Narrow numbers are widened, and the columns of a matrix taken out of it. Each is checked for gaps."""
    columns = len(array.dtype.names or ()) or 1
    is_used_as_it_is = array.ndim == 1 and array.dtype == np.float64
    return array.size * columns * (2 if is_used_as_it_is else 10)


def _read_plain(file: IO[bytes]) -> Array | None:
    """The array in an npy file, or None if only pickle could read it."""
    check_cancelled()
    try:
        with file:
            array = read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle=False" in str(error) and "Object" in str(error):
            return None
        raise
    except (TokenError, SyntaxError, TypeError, OverflowError):
        raise ValueError("an array's header is unreadable") from None
    if not array.itemsize:  # Its shape could be anything, at no cost in bytes.
        raise ValueError("an array has items of no size")
    return array


def _from_matrix(array: Array, settings: Settings) -> Table:
    if array.dtype.names:
        return from_record_array(array, settings)
    if array.ndim not in (1, 2):
        raise InputError(f"data: an array of shape {array.shape} is not a table. Save rows by columns.")
    columns = np.atleast_2d(array.T)
    check_size(len(array), len(columns), settings)
    return from_columns(zip(default_names(len(columns)), columns, strict=False), settings)
