"""Tables from data in PyTorch's forms: a tuple of tensors, a `Dataset` or a `DataLoader`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Literal

import numpy as np

from lossmap.settings import Settings
from lossmap.tables.column import NUMERIC, Column
from lossmap.tables.memory import as_array, from_columns, to_column
from lossmap.tables.sources import as_table
from lossmap.tables.table import Table, check_unpacked
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing

TARGET = "y"
_READING_ROWS = 256


@dataclass(frozen=True)
class Batched:
    table: Table
    positional: tuple[str, ...] | None = None
    """The columns that are a module's positional arguments. None for data that was a table already."""
    batch_size: int | None = None


def read_any(data: Any, settings: Settings, has_target: bool = True) -> Batched:
    """A table, or batches, which are read once.

    The last part of a tuple is the column `y`, and those before it are `x`, or `x0`, `x1`…
    A dict names its own.
    """
    if not (form := _form(data)):
        return Batched(as_table(data, settings))
    if form in ("batch", "batches"):
        return _read([data] if form == "batch" else data, settings, has_target)
    torch = import_module("torch")
    loader = torch.utils.data.DataLoader(data, _READING_ROWS) if form == "dataset" else data
    # It shuffles and augments alike at every call, so that networks are compared on the same rows.
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        batched = _read(loader, settings, has_target)
    return batched if form == "dataset" else replace(batched, batch_size=getattr(data, "batch_size", None))


def is_batched(data: Any) -> bool:
    return _form(data) is not None


def _form(data: Any) -> Literal["dataset", "loader", "batch", "batches"] | None:
    if any(kind.__module__ == "torch.utils.data.dataset" for kind in type(data).__mro__):
        return "dataset"
    if hasattr(data, "detach") or (isinstance(data, tuple) and any(map(_holds_arrays, data))):
        return "batch"
    if hasattr(data, "collate_fn"):
        return "loader"
    if isinstance(data, list) and data and _holds_arrays(data[0]):
        return "batch" if is_array(data[0]) else "batches"
    return "batches" if isinstance(data, Iterator) and not hasattr(data, "read") else None


def is_array(part: Any) -> bool:
    return hasattr(part, "detach") or (isinstance(part, np.ndarray) and not part.dtype.names)


def _holds_arrays(part: Any) -> bool:
    parts = part.values() if isinstance(part, Mapping) else part if isinstance(part, tuple | list) else ()
    return is_array(part) or any(map(is_array, parts))


def _parts(batch: Any, has_target: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The positional arguments, and the rest."""
    parts, named = list(batch) if isinstance(batch, tuple | list) else [batch], {}
    if has_target and len(parts) > 1:
        named[TARGET] = parts.pop()
    if len(parts) == 1 and isinstance(parts[0], Mapping):
        return {}, {**parts[0], **named}
    if len(parts) == 1 and isinstance(parts[0], tuple | list) and _holds_arrays(parts[0]):
        parts = list(parts[0])
    return {f"x{k}" if len(parts) > 1 else "x": part for k, part in enumerate(parts)}, named


def _read(batches: Iterable[Any], settings: Settings, has_target: bool) -> Batched:
    pieces: dict[str, list[Array]] = defaultdict(list)
    positional: dict[str, Any] = {}
    size = 0
    for number, batch in enumerate(batches, start=1):
        positional, named = _parts(batch, has_target)
        arrays = {name: _array(name, part) for name, part in (positional | named).items()}
        if number > 1:
            _check_alike({name: held[0] for name, held in pieces.items()}, arrays, f"batch {number:,}")
        for name, array in arrays.items():
            # A loader may fill the same memory again.
            pieces[name].append(array if isinstance(batches, list) else array.copy())
        check_unpacked(size := size + sum(array.nbytes for array in arrays.values()), settings)
    if not pieces:
        raise InputError("data: there are no batches. If it is an iterator, it may have been used up.")
    columns = [(name, _joined(held)) for name, held in pieces.items()]
    return Batched(from_columns(columns, settings), tuple(positional))


def _array(name: str, part: Any) -> Array:
    try:
        array = as_array(part) if hasattr(part, "detach") else np.asarray(part)
    except (TypeError, ValueError):
        array = np.array(None)
    if not array.ndim or array.dtype == object or (isinstance(part, list | tuple) and _holds_arrays(part)):
        raise InputError(
            f"data: a batch's {name!r} is a {type(part).__name__}, not a tensor with an entry for each row. "
            "Give batches of tensors: (inputs, targets), or a dict."
        )
    return array


def _check_alike(first: Mapping[str, Array], other: Mapping[str, Array], what: str) -> None:
    if set(first) != set(other):
        raise InputError(
            f"data: {what} has {listing(other)}, and the first {listing(first)}. Make them alike."
        )
    for name, array in other.items():
        if array.shape[1:] != first[name].shape[1:]:
            raise InputError(
                f"data: a row of {name!r} has the shape {array.shape[1:]} in {what}, and "
                f"{first[name].shape[1:]} in the first. Put the rows along axis 0, padded to one length."
            )


def _joined(pieces: list[Array]) -> Array:
    """Each piece is let go as it is copied, so that the data is not held twice."""
    if len(pieces) == 1:
        return pieces[0]
    end = sum(map(len, pieces))
    whole = np.empty((end, *pieces[0].shape[1:]), np.result_type(*{piece.dtype for piece in pieces}))
    while pieces:
        piece = pieces.pop()
        whole[end - len(piece) : end], end = piece, end - len(piece)
    return whole


def followed_by(table: Table, test: Table) -> Table:
    """The rows of one table, and then those of a separate test set."""
    if absent := [name for name in table.names if name not in test.names]:
        raise InputError(f"test_data: it lacks {listing(absent)}. Give it the columns that the data has.")

    def joined(name: str) -> Column:
        first, second = table.column(name), test.column(name)
        if faulty := next((column for column in (first, second) if column.problem), None):
            return replace(faulty, values=np.zeros(table.rows + test.rows, np.int8))
        if first.labels and second.labels:
            texts = [np.array([*column.labels, None], object)[column.values] for column in (first, second)]
            return to_column(np.concatenate(texts))
        shapes = {(each.kind in NUMERIC, each.row_shape or each.values.shape[1:]) for each in (first, second)}
        if len(shapes) > 1:
            raise InputError(
                f"test_data: column {name!r} differs from the data's in type or shape. Match them."
            )
        return replace(first, values=np.concatenate([first.values, second.values]))

    columns = [(name, lambda name=name: joined(name)) for name in table.names]
    return Table(columns, table.rows + test.rows, [*table.remarks, *test.remarks])
