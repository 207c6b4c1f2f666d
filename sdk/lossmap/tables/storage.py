"""A table as it is stored on a server, and as a client sends it."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from lossmap.formats import stream_npz
from lossmap.settings import Settings
from lossmap.tables.column import NUMERIC, Column, Kind
from lossmap.tables.table import Table, check_size
from lossmap_kernels.arrays import Array, declare_lasting
from lossmap_kernels.errors import InputError

DESCRIPTION = "lossmap_table"
"""The array of JSON bytes that marks an npz file as ours."""
_ALIGNMENT = 64


class _Entry(BaseModel, defer_build=True):
    """All of a column but its values."""

    name: str
    kind: Kind
    labels: tuple[str, ...]
    stray: tuple[int, str] | None
    problem: str | None
    remark: str | None
    dtype: str
    shape: tuple[int, ...]

    def column(self, values: Array) -> Column:
        return Column(self.kind, values, self.labels, self.stray, self.problem, self.remark)


class _Description(BaseModel, defer_build=True):
    rows: int
    remarks: tuple[str, ...]
    columns: list[_Entry]


def _take_apart(table: Table) -> tuple[bytes, list[Array]]:
    entries, arrays = [], []
    for name in table.names:
        column = table.column(name)
        values = column.values
        if column.kind in NUMERIC and values.ndim == 1:  # So that a request maps it and copies nothing.
            values = values.astype(np.float64, copy=False)
        entries.append(_Entry(**vars(column), name=name, dtype=values.dtype.str, shape=values.shape))
        arrays.append(np.ascontiguousarray(values))
    description = _Description(rows=table.rows, remarks=table.remarks, columns=entries)
    return description.model_dump_json().encode(), arrays


def save_table(table: Table, folder: Path) -> None:
    """Write a table for `open_table`. The values share one file, so a wide table holds one descriptor."""
    description, arrays = _take_apart(table)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "values.bin").open("wb") as file:
        for values in arrays:
            file.write(values.data)
            file.write(bytes(-file.tell() % _ALIGNMENT))
    (folder / "table.json").write_bytes(description)


def open_table(folder: Path) -> Table:
    """A saved table, memory-mapped and read-only."""
    description = _Description.model_validate_json((folder / "table.json").read_bytes())
    content, offset, columns = np.memmap(folder / "values.bin", mode="r"), 0, []
    stat = (folder / "values.bin").stat()  # It is never written to again. A replacement is another file.
    declare_lasting(content, (str(folder), stat.st_ino, stat.st_mtime_ns, stat.st_size))
    for entry in description.columns:
        values: Array = np.ndarray(entry.shape, entry.dtype, content, offset)
        columns.append((entry.name, partial(entry.column, values)))
        offset += values.nbytes + -values.nbytes % _ALIGNMENT
    return Table(columns, description.rows, description.remarks)


def table_file(table: Table) -> Iterator[bytes | memoryview]:
    """An npz file that `read_table` reads as the same table. Equal tables give equal bytes."""
    description, arrays = _take_apart(table)
    members = {str(place): values for place, values in enumerate(arrays)}
    return stream_npz({DESCRIPTION: np.frombuffer(description, np.uint8), **members})


def from_arrays(arrays: Mapping[str, Array], settings: Settings) -> Table:
    """The table in the arrays of a `table_file`. It may have been uploaded, so nothing is taken on trust."""
    description = _Description.model_validate_json(arrays[DESCRIPTION].tobytes())
    check_size(description.rows, len(description.columns), settings)
    columns = []
    for place, entry in enumerate(description.columns):
        values = arrays.get(str(place))
        if values is None or values.shape[:1] != (description.rows,) or not _fits(entry, values):
            raise InputError(f"data: column {entry.name!r} does not match its description. Send it again.")
        columns.append((entry.name, entry.column(values)))
    return Table(columns, description.rows, description.remarks)


def _fits(entry: _Entry, values: Array) -> bool:
    if entry.kind in NUMERIC:
        return values.dtype.kind in "fiub" and values.itemsize <= 8 and values.ndim <= 2 and values.size > 0
    coded = values.dtype.kind == "i" and values.ndim == 1 and values.max() < max(1, len(entry.labels))
    return bool(coded and (entry.kind == "text" or entry.problem))
