"""Data and weights as the files that a server takes, known by the hash of their bytes."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, Any

from lossmap import tables
from lossmap.schema.reading import AUTOMATIC, Reading
from lossmap.settings import default_settings
from lossmap.tables.batches import read_any
from lossmap.tables.sources import TableFile
from lossmap_kernels.arrays import Array

Weights = Mapping[str, Array] | str | PathLike[str]


@dataclass(frozen=True)
class Payload:
    id: str
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    read: Reading = AUTOMATIC


def _of_chunks(name: str, chunks: Iterable[bytes | memoryview]) -> Payload:
    views, digest = [memoryview(chunk) for chunk in chunks], hashlib.sha256()
    for view in views:
        digest.update(view)
    size = sum(view.nbytes for view in views)
    return Payload(digest.hexdigest(), name, size, lambda: BytesIO(b"".join(views)))


def data_payload(data: Any) -> Payload:
    """A file goes as it is, for the server to read; anything else as its arrays."""
    source = TableFile(data, AUTOMATIC) if isinstance(data, str | PathLike) else data
    if isinstance(source, TableFile):
        # What cannot be opened is left to the reader of tables, which says why.
        with suppress(OSError, ValueError, RuntimeError):
            if (path := Path(source.path).expanduser()).is_file():
                with path.open("rb") as file:
                    id = source.read.table_id(hashlib.file_digest(file, "sha256").hexdigest())
                return Payload(id, path.name, path.stat().st_size, lambda: path.open("rb"), source.read)
    return _of_chunks("table.npz", tables.table_file(read_any(data, default_settings()).table))


def weights_payload(weights: Weights) -> Payload:
    from lossmap.weights.checkpoints import write_checkpoint
    from lossmap.weights.references import Translation, tensors_in

    tensors = tensors_in(weights, "checkpoint", Translation())
    return _of_chunks("weights.safetensors", [write_checkpoint(tensors)])
