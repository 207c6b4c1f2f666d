"""The record of a sweep's finished tiles. One counts only while its cells have the recorded checksum."""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterator

from lossmap_kernels.arrays import Array
from lossmap_kernels.sweep import Summary
from lossmap_kernels.threads import cores, spread
from lossmap_kernels.tiles import Tiling
from lossmap_service.jobs.layers import Layers, LostTilesError
from lossmap_service.store.folder import Folder

_OF_SWEEP = "FROM tiles WHERE job = ? AND stage = ?"
_ADD = """
INSERT INTO tiles SELECT id, ?2, ?3, ?4, ?5 FROM jobs WHERE id = ?1
ON CONFLICT (job, stage, number) DO UPDATE SET summary = ?4, checksum = ?5 WHERE checksum != ?5
"""
_CHECKED_BYTES_A_SECOND = 100e6
"""Cells are checked again no faster than this, so that a quick job is not slowed."""


class SavedTiles:
    def __init__(self, folder: Folder, job: str, stage: str, tiling: Tiling, layers: Layers) -> None:
        self._folder, self._key, self._tiling, self.layers = folder, (job, stage), tiling, layers
        self._checked = time.monotonic()
        self._amended: dict[int, int] = {}
        self._finished: list[tuple[str, str, int, str, int]] = []
        self._lock = threading.Lock()

    def intact(self) -> Iterator[tuple[int, Summary]]:
        """Those of earlier attempts. It reads one summary at a time: 10¹² cells are millions of tiles."""
        recorded = self._recorded()
        found = self._checksums(recorded) if self.layers.arrays else recorded
        for number, checksum in found.items():
            if checksum == recorded[number]:
                rows = self._folder.query(f"SELECT summary {_OF_SWEEP} AND number = ?", *self._key, number)
                yield number, json.loads(rows[0][0])

    def add(self, number: int, summary: Summary) -> None:
        # Not orjson, which would turn a NaN among a cell's values into null.
        row = (*self._key, number, json.dumps(summary), self._checksum(number))
        with self._lock:
            self._finished.append(row)

    def commit(self, note_progress: Callable[[bool], None]) -> int:
        """Save the tiles that were added, and give their number. `note_progress` is told if any was new."""
        with self._lock:
            finished, self._finished = self._finished, []
        if finished:
            self.layers.flush()
            with self._folder.transaction() as database:
                note_progress(database.executemany(_ADD, finished).rowcount > 0)
        return len(finished)

    def amend(self, layer: Array, change: Callable[[], None]) -> None:
        """The records keep the earlier checksums, so the next attempt computes the changed tiles again."""
        layer.flags.writeable = True
        change()
        layer.flags.writeable = False
        self._amended = self._checksums(range(len(self._tiling)))

    def check(self) -> None:
        """Lock a finished sweep's cells, and check them if they have lain on the disk for long."""
        for layer in self.layers.arrays.values():
            layer.flags.writeable = False
        size = sum(layer.nbytes for layer in self.layers.arrays.values())
        if 0 < size < _CHECKED_BYTES_A_SECOND * (time.monotonic() - self._checked):
            if self._checksums(range(len(self._tiling))) != (self._amended or self._recorded()):
                raise LostTilesError
            self._checked = time.monotonic()

    def _recorded(self) -> dict[int, int]:
        rows = self._folder.query(f"SELECT number, checksum {_OF_SWEEP}", *self._key)
        return {row["number"]: row["checksum"] for row in rows}

    def _checksums(self, numbers: Collection[int]) -> dict[int, int]:
        found: dict[int, int] = {}
        threads = min(cores(), len(numbers))
        spread(lambda number: found.setdefault(number, self._checksum(number)), numbers, threads=threads)
        return found

    def _checksum(self, number: int) -> int:
        return self.layers.checksum(self._tiling.tile(number))
