"""Columns from Arrow arrays, which is what CSV, Parquet and Polars give."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from lossmap.settings import Settings
from lossmap.tables.cells import column_name, from_array, from_cells
from lossmap.tables.column import Column, dates, empty, not_numbers
from lossmap.tables.spelling import WORD_BYTES, Mark, from_words
from lossmap.tables.table import Table, check_size
from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError


def from_frame(frame: Any, settings: Settings) -> Table:
    try:
        table = frame if isinstance(frame, pa.Table) else pa.RecordBatchReader.from_stream(frame).read_all()
    except pa.ArrowException as error:
        raise InputError(f"data: the frame cannot be read ({error}). Pass only the columns needed.") from None
    check_size(table.num_rows, table.num_columns, settings)
    named = zip(map(column_name, table.column_names), table.columns, strict=True)
    return Table(((name, partial(from_arrow, values)) for name, values in named), table.num_rows)


def from_series(series: Any) -> Column:
    return from_arrow(pa.chunked_array([series] if isinstance(series, pa.Array) else series))


def from_arrow(array: pa.ChunkedArray, mark: Mark = None) -> Column:
    kind = array.type
    if array.null_count == len(array):
        return empty(len(array))
    if types.is_integer(kind) or types.is_floating(kind):
        return from_array(_numbers(array))
    if types.is_boolean(kind):
        return Column("boolean", _numbers(array.cast(pa.uint8())))
    if types.is_decimal(kind):  # By way of text, which rounds correctly.
        return from_array(_numbers(array.cast(pa.string()).cast(pa.float64())))
    if types.is_temporal(kind):
        return dates(nulls(array))
    if types.is_dictionary(kind):
        return _categories(array, mark)
    if is_text(kind):
        return _strings(array, mark)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _lists(array)
    return not_numbers(nulls(array), f"values of type {kind}")


def is_text(kind: pa.DataType) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def nulls(array: pa.ChunkedArray) -> Array:
    return _numbers(array.is_null().cast(pa.uint8())).view(bool)


def _numbers(array: pa.ChunkedArray) -> Array:
    """The values, with NaN for null. Arrow's own `to_numpy` would import pandas, which takes longer than
    a whole small run."""
    letter = "f" if types.is_floating(array.type) else "i" if types.is_signed_integer(array.type) else "u"
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    parts = [
        np.frombuffer(c.buffers()[1], dtype, len(c), c.offset * dtype.itemsize) for c in array.chunks if c
    ]
    if not array.null_count:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    values = np.concatenate(parts, dtype=np.float64)
    values[nulls(array)] = np.nan
    return values


def _strings(array: pa.ChunkedArray, mark: Mark) -> Column:
    # One bad cell turns a whole CSV column into text. Its other chunks need not be read word by word.
    claim_memory(2 * array.get_total_buffer_size() + 24 * len(array))
    numbers, rest, start = None, [], 0
    for chunk in array.cast(pa.large_binary()).chunks:
        plain = _plain_numbers(chunk) if mark in (".", "only .") and array.num_chunks > 1 else None
        if plain is not None:
            numbers = np.full(len(array), np.nan) if numbers is None else numbers
            numbers[start : start + len(chunk)] = plain
        rest.append(chunk if plain is None else pa.nulls(len(chunk), chunk.type))
        start += len(chunk)
    return _from_dictionary(pa.concat_arrays(rest).dictionary_encode(), mark, numbers)


def _categories(array: pa.ChunkedArray, mark: Mark) -> Column:
    if not is_text(array.type.value_type):
        return from_arrow(array.cast(array.type.value_type), mark)
    joined = array.cast(pa.dictionary(pa.int32(), pa.large_binary())).combine_chunks()
    used = joined.indices.dictionary_encode()  # A category that no row has must not count.
    words = joined.dictionary.take(used.dictionary)
    return _from_dictionary(pa.DictionaryArray.from_arrays(used.indices, words), mark)


def _from_dictionary(encoded: pa.DictionaryArray, mark: Mark, numbers: Array | None = None) -> Column:
    claim_memory(3 * encoded.dictionary.nbytes + WORD_BYTES * len(encoded.dictionary))
    codes = np.nan_to_num(_numbers(pa.chunked_array([encoded.indices])), nan=-1).astype(np.int32, copy=False)
    words = [(word or b"").decode(errors="backslashreplace") for word in encoded.dictionary.to_pylist()]
    return from_words(words, codes, mark, numbers)


def _plain_numbers(chunk: pa.Array) -> Array | None:
    try:
        chunk.slice(0, 1).cast(pa.float64())  # A cast reads all its input before it reports a failure.
        return _numbers(pa.chunked_array([chunk.cast(pa.float64())])) if chunk else None
    except pa.ArrowInvalid:
        return None


def _lists(array: pa.ChunkedArray) -> Column:
    """A two-dimensional column."""
    joined = array.combine_chunks()
    items = pa.chunked_array([joined.flatten()])
    numeric = types.is_integer(items.type) or types.is_floating(items.type)
    if numeric and len(items) and not joined.null_count and len(joined.value_lengths().unique()) == 1:
        return from_array(_numbers(items).reshape(len(joined), -1))
    claim_memory(64 * (len(joined) + len(items)))
    return from_cells(joined.to_pylist())
