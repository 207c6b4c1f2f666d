"""Data sets and checkpoints: from an arriving file to its stored form, and back to arrays."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from lossmap.client.resources import Checkpoint, Dataset
from lossmap.engine.model import Sources
from lossmap.schema.request import Request
from lossmap.settings import Settings
from lossmap.tables import Table, open_table, read_table, save_table
from lossmap.weights.checkpoints import read_checkpoint, write_checkpoint
from lossmap_kernels.arrays import Array
from lossmap_service.store.folder import Folder
from lossmap_service.store.manifests import Manifests
from lossmap_service.store.shelf import Arrival, Shelf

_WEIGHTS = "weights.safetensors"
_RECENT_BYTES = 64 << 20
_RECENT_TABLES = 256


class Uploads:
    def __init__(self, folder: Folder, manifests: Manifests, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        self.datasets = Shelf(folder, manifests, "dataset", Dataset, self._unpack_table, _table_matches)
        self.checkpoints = Shelf(
            folder, manifests, "checkpoint", Checkpoint, self._unpack_weights, self._weights_match
        )
        self._recent: LRUCache[str, Table] = LRUCache(_RECENT_BYTES, _recent_size)
        self._lock = threading.Lock()

    def table(self, id: str) -> Table:
        """A stored data set, memory-mapped, or a table that lately came along with a request."""
        return self.recall(id) or open_table(self.datasets.path(id))

    def sources(self, table: Table, attached: Mapping[str, Mapping[str, Array]] = {}) -> Sources:
        return Sources(
            table, self._settings, lambda id: attached.get(id) or self._tensors(id), is_foreign=True
        )

    def _tensors(self, id: str) -> Mapping[str, Array]:
        return read_checkpoint(self.checkpoints.path(id) / _WEIGHTS, self._settings)

    def read_attached(self, arrival: Arrival) -> Table:
        """The table in a file that came along with a request. It is not stored, but remembered a while."""
        with self._folder.draft() as inbox:
            table = read_table(arrival.write_into(inbox), self._settings, arrival.name, arrival.read)
        if arrival.size < _RECENT_BYTES // 8 and _recent_size(table) <= _RECENT_BYTES:
            with self._lock:
                self._recent[arrival.id] = table
        return table

    def link(self, request: Request, job: str, with_dataset: bool) -> None:
        """Keep what a job's request names. Call it in the transaction that makes the job's record."""
        if with_dataset and request.dataset is not None:
            self.datasets.link(request.dataset, job)
        for id in request.checkpoint_ids():
            self.checkpoints.link(id, job)

    def weights_bytes(self, request: Request) -> int:
        """The memory that its checkpoints take: as they are read, and as vectors."""
        return 2 * sum(self.checkpoints.get(id).bytes for id in request.checkpoint_ids())

    def delete(self, shelf: Shelf[Any], id: str) -> None:
        shelf.delete(id)
        with self._lock:
            self._recent.pop(id, None)

    def expire(self, before: float) -> None:
        self.datasets.expire(before)
        self.checkpoints.expire(before)

    def recall(self, id: str) -> Table | None:
        with self._lock:
            return self._recent.get(id)

    def _unpack_table(self, file: Path, arrival: Arrival, home: Path) -> dict[str, Any]:
        table = read_table(file, self._settings, arrival.name, arrival.read)
        save_table(table, home)
        return {"rows": table.rows, "columns": table.summary()}

    def _unpack_weights(self, file: Path, arrival: Arrival, home: Path) -> dict[str, Any]:
        arrival.read.allow("a checkpoint")
        tensors = read_checkpoint(file, self._settings)
        (home / _WEIGHTS).write_bytes(write_checkpoint(tensors))
        return {"tensors": {key: {"shape": t.shape, "dtype": t.dtype.name} for key, t in tensors.items()}}

    def _weights_match(self, home: Path, summary: Checkpoint) -> bool:
        found = {key: list(t.shape) for key, t in read_checkpoint(home / _WEIGHTS, self._settings).items()}
        return found == {key: tensor.shape for key, tensor in summary.tensors.items()}


def _table_matches(home: Path, summary: Dataset) -> bool:
    found = [(each["name"], each["min"], each["max"], each["missing"]) for each in open_table(home).summary()]
    return found == [(each.name, each.min, each.max, each.missing) for each in summary.columns]


def _recent_size(table: Table) -> int:
    """A small table counts as more than its values, which bounds their number too."""
    size = sum(table.column(name).values.nbytes for name in table.names)
    return max(size, _RECENT_BYTES // _RECENT_TABLES)
