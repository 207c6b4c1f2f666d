"""Data sets and checkpoints: from an arriving file to its stored form, and back to arrays."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lossmap.client.resources import Checkpoint, Dataset
from lossmap.engine.model import Sources
from lossmap.schema.request import Request
from lossmap.settings import Settings
from lossmap.tables import Table, open_table, read_table, save_table
from lossmap.weights.checkpoints import read_checkpoint, write_checkpoint
from lossmap_kernels.arrays import Array
from lossmap_service.store.folder import Folder
from lossmap_service.store.shelf import Arrival, Shelf

_WEIGHTS = "weights.safetensors"
_RECENT_BYTES = 64 << 20
_RECENT_TABLES = 256


class Uploads:
    def __init__(self, folder: Folder, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        self.datasets = Shelf(folder, "dataset", Dataset, self._unpack_table)
        self.checkpoints = Shelf(folder, "checkpoint", Checkpoint, self._unpack_weights)
        self._recent: OrderedDict[str, tuple[Table, int]] = OrderedDict()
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
        if arrival.size < _RECENT_BYTES // 8:
            self._remember(arrival.id, table)
        return table

    def require(self, request: Request, dataset: bool) -> None:
        """Check that the checkpoints of a request are stored, and its data set too if asked."""
        if dataset:
            self.datasets.path(request.dataset or "")
        for id in request.checkpoint_ids():
            self.checkpoints.path(id)

    def delete(self, shelf: Shelf[Any], id: str) -> None:
        shelf.delete(id)
        with self._lock:
            self._recent.pop(id, None)

    def expire(self, before: float) -> None:
        self.datasets.expire(before)
        self.checkpoints.expire(before)

    def recall(self, id: str) -> Table | None:
        with self._lock:
            if id not in self._recent:
                return None
            self._recent.move_to_end(id)
            return self._recent[id][0]

    def _remember(self, id: str, table: Table) -> None:
        size = sum(table.column(name).values.nbytes for name in table.names)
        with self._lock:
            recent = self._recent
            recent[id] = (table, size)
            while len(recent) > _RECENT_TABLES or sum(size for _, size in recent.values()) > _RECENT_BYTES:
                recent.popitem(last=False)

    def _unpack_table(self, file: Path, arrival: Arrival, home: Path) -> dict[str, Any]:
        table = read_table(file, self._settings, arrival.name, arrival.read)
        save_table(table, home)
        return {"rows": table.rows, "columns": table.summary()}

    def _unpack_weights(self, file: Path, arrival: Arrival, home: Path) -> dict[str, Any]:
        arrival.read.allow("a checkpoint")
        tensors = read_checkpoint(file, self._settings)
        (home / _WEIGHTS).write_bytes(write_checkpoint(tensors))
        return {"tensors": {key: {"shape": t.shape, "dtype": t.dtype.name} for key, t in tensors.items()}}
