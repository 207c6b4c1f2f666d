"""Saving a job's tiles as they finish, so that another process can go on from there."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.sweep import Deliver, Execution, Summary, TileTask
from lossmap_service.metrics import Metrics
from lossmap_service.store.folder import Folder, make_durable

_FIRST_SAVE, _SAVE_EVERY = 0.05, 0.25
"""Seconds between saves. The first comes soon, as it shows that the job can make headway."""


class _SavedTiles(Mapping[int, Summary]):
    """Reads each summary when asked: a job of 10¹² cells has millions."""

    def __init__(self, folder: Folder, job: str, stage: str) -> None:
        self._query = folder.query
        self._key = (job, stage)
        rows = folder.query("SELECT number FROM tiles WHERE job = ? AND stage = ?", job, stage)
        self._numbers = {row[0] for row in rows}

    def __getitem__(self, number: int) -> Summary:
        one = "SELECT summary FROM tiles WHERE job = ? AND stage = ? AND number = ?"
        return json.loads(self._query(one, *self._key, number)[0][0])

    def __contains__(self, number: object) -> bool:
        return number in self._numbers

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


class Progress:
    """How much of a job's estimated time is done, and how fast that has gone in this process."""

    def __init__(self, total: float) -> None:
        self._total = max(total, 1e-9)
        self._done = 0.0
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since = (time.monotonic(), self._done)

    def advance(self, seconds: float) -> None:
        self._done += seconds

    @property
    def share(self) -> float:
        return min(0.99, self._done / self._total)

    @property
    def seconds_left(self) -> float:
        began, done_then = self._since
        # One second at the estimated pace is mixed in, so the first tile alone does not set the pace.
        pace = (time.monotonic() - began + 1) / (self._done - done_then + 1)
        return pace * self._total * (1 - self.share)


@dataclass
class SavingExecution(Execution):
    """Runs tiles where `place` does, into memory-mapped files.

    A tile's summary is committed only once its cells are on the disk, so a recorded tile is a whole one.
    """

    place: Execution
    pinned_workers: int
    folder: Folder
    home: Path
    progress: Progress
    metrics: Metrics

    def __post_init__(self) -> None:
        self._finished: list[tuple[str, int, Summary]] = []
        self._lock = threading.Lock()
        self._due = time.monotonic() + _FIRST_SAVE
        self._saving = threading.Lock()
        self._restoring = False
        self._open: list[tuple[Path, Array]] = []
        self.files: list[tuple[Path, Array]] = []
        """Each finished layer, and the file that holds it."""

    @property
    def workers(self) -> int:
        return self.pinned_workers

    def map(self, task: TileTask, numbers: Iterable[int], deliver: Deliver) -> None:
        if self._restoring:
            self._restoring = False
            self.progress.restart_clock()
        try:
            self.place.map(task, numbers, deliver)
        finally:
            self._save()
        for _, layer in self._open:
            layer.flags.writeable = False  # A change now would be made twice in a job that resumes.
        self.files += self._open
        self._open = []

    def begun(self) -> Iterable[str]:
        most_first = "SELECT stage FROM tiles WHERE job = ? GROUP BY stage ORDER BY count(*) DESC"
        return [row[0] for row in self.folder.query(most_first, self.home.name)]

    def allocate(self, stage: str, layer: str, shape: tuple[int, ...], dtype: str) -> Array:
        # A layer may be named after a parameter, and that is the user's text.
        path = self.home / f"{hashlib.sha256(f'{stage} {layer}'.encode()).hexdigest()[:16]}.npy"
        if not path.exists():
            with self.folder.draft() as draft:
                _create(draft / path.name, shape, dtype)
                (draft / path.name).rename(path)
            make_durable(self.home)
        array = np.asarray(np.load(path, mmap_mode="r+"))
        self._open.append((path, array))
        return array

    def saved(self, stage: str) -> Mapping[int, Summary]:
        tiles = _SavedTiles(self.folder, self.home.name, stage)
        self._restoring = bool(tiles)
        self.metrics.tiles.labels("restored").inc(len(tiles))
        return tiles

    def record(self, stage: str, number: int, summary: Summary) -> None:
        with self._lock:
            self._finished.append((stage, number, summary))
        # One thread waits for the disk, and the others go on computing.
        if time.monotonic() > self._due and self._saving.acquire(blocking=False):
            try:
                self._save()
            finally:
                self._saving.release()

    def advance(self, seconds: float) -> None:
        self.progress.advance(seconds)

    def _save(self) -> None:
        began = time.monotonic()
        with self._lock:
            finished, self._finished = self._finished, []
        if not finished:
            return
        for path, _ in self._open:
            make_durable(path)
        job = self.home.name
        # Not orjson, which would turn a NaN among a cell's values into null.
        rows = [(job, stage, number, json.dumps(summary)) for stage, number, summary in finished]
        with self.folder.transaction() as database:
            headway = "UPDATE jobs SET attempts = 0, progress = max(progress, ?) WHERE id = ?"
            if database.execute(headway, (self.progress.share, job)).rowcount:
                database.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?)", rows)
        self.metrics.tiles.labels("computed").inc(len(rows))
        now = time.monotonic()
        self._due = now + max(_SAVE_EVERY, 10 * (now - began))  # A slow disk costs a tenth at most.


def _create(path: Path, shape: tuple[int, ...], dtype: str) -> None:
    """Take the room at once: on a full disk, writing to a hole in a mapped file kills the process."""
    start = np.lib.format.open_memmap(path, "w+", dtype, shape).offset
    size = path.stat().st_size
    with path.open("r+b") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.seek(start)
            for at in range(start, size, 1 << 20):
                file.write(bytes(min(1 << 20, size - at)))
    make_durable(path)
