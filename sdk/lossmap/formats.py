"""A landscape's fields as JSON and as npz, both written in pieces so that no surface is held twice."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, TypeVar
from uuid import uuid4

import numpy as np
import orjson

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError

FORMAT_VERSION = 1

Chunk = bytes | memoryview
Source = str | PathLike[str] | IO[bytes]
Loaded = TypeVar("Loaded")

_JSON_CELLS = 1 << 16
_NPZ_BYTES = 1 << 20
_ARRAY = "$array"
"""In `meta`, an object with this one key stands for the array that it names."""
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TokenError, SyntaxError)
_UNREADABLE = (*_DAMAGED, OSError, KeyError, ValueError, TypeError, AttributeError)


def json_bytes(value: Any) -> bytes:
    """Plain data with NumPy arrays in it. What is not finite becomes null."""
    return orjson.dumps(value, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def json_chunks(fields: dict[str, Any]) -> Iterator[bytes]:
    if fields["run"]["cells"] <= _JSON_CELLS:
        yield json_bytes(fields)
    else:
        yield from json_pieces(fields)


def json_pieces(value: Any) -> Iterator[bytes]:
    """Like `json_bytes`, a part of each large array at a time."""
    if isinstance(value, dict) and value:
        for number, (key, item) in enumerate(value.items()):
            yield (b"," if number else b"{") + json_bytes(key) + b":"
            yield from json_pieces(item)
        yield b"}"
    elif isinstance(value, np.ndarray) and value.size > _JSON_CELLS:
        step = _JSON_CELLS * len(value) // value.size
        for first in range(0, len(value), step or 1):
            opening = b"," if first else b"["
            if step:
                yield opening + json_bytes(np.ascontiguousarray(value[first : first + step]))[1:-1]
            else:
                yield opening
                yield from json_pieces(value[first])
        yield b"]"
    else:
        yield json_bytes(value)


class _Outbox(io.RawIOBase):
    """A file that cannot seek, which keeps what is written to it until that is taken."""

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []

    def write(self, chunk: Any) -> int:
        self.chunks.append(chunk)
        return len(chunk)

    def take(self) -> list[Chunk]:
        chunks, self.chunks = self.chunks, []
        return chunks


def stream_npz(arrays: Mapping[str, Array]) -> Iterator[Chunk]:
    """An npz file as views of the arrays' own memory. The same arrays always give the same bytes."""
    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w") as archive:
        for name, array in arrays.items():
            array = np.asarray(array, order="C")
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array_header_1_0(entry, np.lib.format.header_data_from_array_1_0(array))
                content = array.reshape(-1).view(np.uint8).data
                for first in range(0, len(content), _NPZ_BYTES):
                    entry.write(content[first : first + _NPZ_BYTES])
                    yield from outbox.take()
    yield from outbox.take()


def npz_chunks(fields: dict[str, Any]) -> Iterator[Chunk]:
    arrays: dict[str, Array] = {"argmin_index": np.array(fields["argmin"]["index"])}
    meta = {field: _lift(value, field, arrays) for field, value in fields.items() if field != "axes"}
    meta["axes"] = [
        {**axis, "values": _lift(axis["values"], f"axis_{axis['name']}", arrays)} for axis in fields["axes"]
    ]
    arrays["meta"] = np.array(json_bytes({"format_version": FORMAT_VERSION, **meta}).decode())
    return stream_npz(arrays)


def _lift(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """The value with its arrays moved out, each named by its path."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {_ARRAY: name}
    if isinstance(value, dict):
        return {key: _lift(item, f"{name}_{key}", arrays) for key, item in value.items()}
    if isinstance(value, list):
        return [_lift(item, f"{name}_{number}", arrays) for number, item in enumerate(value)]
    return value


def _lower(value: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(value, dict):
        if isinstance(value.get(_ARRAY), str):
            return arrays[value[_ARRAY]]
        return {key: _lower(item, arrays) for key, item in value.items()}
    return [_lower(item, arrays) for item in value] if isinstance(value, list) else value


def save(chunks: Iterator[Chunk], path: Path) -> None:
    """Write beside the path and then rename, so that a failure leaves an earlier file whole."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_npz(source: Source, validate: Callable[[Any], Loaded]) -> Loaded:
    try:
        with np.lib.npyio.NpzFile(source, allow_pickle=False) as arrays:  # type: ignore[arg-type]
            meta = orjson.loads(arrays["meta"].item())
            if (version := meta.pop("format_version")) <= FORMAT_VERSION:
                return validate(_lower(meta, arrays))
    except _UNREADABLE as error:
        raise InputError(f"file: {source} cannot be opened as a saved landscape ({error}).") from error
    raise InputError(
        f"file: {source} has format version {version}, and this lossmap reads up to {FORMAT_VERSION}. "
        "Upgrade lossmap."
    )
