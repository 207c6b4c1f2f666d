"""The record of a sweep's finished tiles. One counts only while its cells have the recorded checksum."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from lossmap_kernels.sweep import Summary
from lossmap_kernels.threads import cores, spread
from lossmap_kernels.tiles import Tiling
from lossmap_service.jobs.layers import Layer, LostTilesError, tile_checksum
from lossmap_service.store.folder import Folder

_OF_SWEEP = "FROM tiles WHERE job = ? AND stage = ?"
_ADD = """
INSERT INTO tiles SELECT id, ?2, ?3, ?4, ?5 FROM jobs WHERE id = ?1
ON CONFLICT (job, stage, number) DO UPDATE SET summary = ?4, checksum = ?5 WHERE checksum != ?5
"""
_CHECKED_BYTES_A_SECOND = 100e6
"""A sweep that writes faster than this would be slowed by reading its cells again."""


class SavedTiles(Mapping[int, Summary]):
    """As a mapping, those of earlier attempts. It reads each when asked: 10¹² cells are millions of tiles."""

    def __init__(self, folder: Folder, job: str, stage: str, tiling: Tiling, layers: list[Layer]) -> None:
        self._folder, self._key, self._tiling, self._layers = folder, (job, stage), tiling, layers
        self._earlier = self._intact()
        self._began = time.monotonic()
        self._finished: list[tuple[str, str, int, str, int]] = []
        self._lock = threading.Lock()

    def __getitem__(self, number: int) -> Summary:
        rows = self._folder.query(f"SELECT summary {_OF_SWEEP} AND number = ?", *self._key, number)
        return json.loads(rows[0][0])

    def __contains__(self, number: object) -> bool:
        return number in self._earlier

    def __iter__(self) -> Iterator[int]:
        return iter(self._earlier)

    def __len__(self) -> int:
        return len(self._earlier)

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
            for layer in self._layers:
                layer.flush()
            with self._folder.transaction() as database:
                note_progress(database.executemany(_ADD, finished).rowcount > 0)
        return len(finished)

    def check(self) -> None:
        """At the end of a sweep: in a long one, the cells have lain on the disk for long."""
        size = sum(layer.cells.nbytes for layer in self._layers)
        is_long = 0 < size < _CHECKED_BYTES_A_SECOND * (time.monotonic() - self._began)
        if is_long and len(self._intact()) < len(self._tiling):
            raise LostTilesError

    def _intact(self) -> set[int]:
        rows = self._folder.query(f"SELECT number, checksum {_OF_SWEEP}", *self._key)
        if not self._layers:
            return {row["number"] for row in rows}
        intact = set()

        def examine(row: sqlite3.Row) -> None:
            if self._checksum(row["number"]) == row["checksum"]:
                intact.add(row["number"])

        spread(examine, rows, threads=min(cores(), len(rows)))
        return intact

    def _checksum(self, number: int) -> int:
        return tile_checksum(self._layers, self._tiling.tile(number))
