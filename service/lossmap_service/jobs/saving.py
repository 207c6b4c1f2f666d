"""Saving a job's work as it goes, so that another attempt can go on from there."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from lossmap.progress import Progress
from lossmap_kernels.arrays import Array
from lossmap_kernels.sweep import Deliver, Execution, Summary, TileTask
from lossmap_kernels.tiles import Tiling
from lossmap_service.jobs.layers import Layers
from lossmap_service.jobs.states import States
from lossmap_service.jobs.tiles import SavedTiles
from lossmap_service.jobs.turns import Turns
from lossmap_service.logs import event
from lossmap_service.metrics import Metrics
from lossmap_service.store.disk import size_of
from lossmap_service.store.folder import Folder

_FIRST_SAVE, _SAVE_EVERY = 0.05, 0.25
"""Seconds between saves. The first comes soon, as it shows that the job can make headway."""
_BEYOND_THE_ESTIMATE = "UPDATE jobs SET bytes = ?1 - state_bytes WHERE id = ?2 AND bytes + state_bytes < ?1"


@dataclass
class SavingExecution(Execution):
    """Runs tiles where `place` does, into memory-mapped files, whenever it is the job's turn."""

    place: Execution
    turns: Turns
    folder: Folder
    home: Path
    progress: Progress
    metrics: Metrics

    def __post_init__(self) -> None:
        self._job, self._thread = self.home.name, threading.current_thread()
        self._sweeps: dict[str, SavedTiles] = {}
        self._sweep: SavedTiles | None = None
        """The one in progress."""
        self._states = States(self.folder, self.home)
        self._due, self._saving = time.monotonic() + _FIRST_SAVE, threading.Lock()

    @property
    def workers(self) -> int:
        return self.place.workers

    def begun(self) -> Iterable[str]:
        most_first = "SELECT stage FROM tiles WHERE job = ? GROUP BY stage ORDER BY count(*) DESC"
        return [row[0] for row in self.folder.query(most_first, self._job)]

    def allocate(self, stage: str, layers: Mapping[str, str], tiling: Tiling) -> dict[str, Array]:
        mapped = Layers(self.home, stage, layers, tiling.shape)
        self.folder.change(_BEYOND_THE_ESTIMATE, size_of(self.home), self._job)
        self._sweeps[stage] = SavedTiles(self.folder, self._job, stage, tiling, mapped)
        return dict(mapped.arrays)

    def saved(self, stage: str) -> Iterator[tuple[int, Summary]]:
        self._sweep = self._sweeps[stage]
        for tile in self._sweep.intact():
            self.progress.restoring()
            self.metrics.tiles.labels("restored").inc()
            yield tile

    def map(self, task: TileTask, numbers: Iterable[int], deliver: Deliver) -> None:
        """Each turn is a `map` of its own, which leaves the threads free for the next job."""
        assert self._sweep is not None
        remaining = iter(numbers)
        for first in remaining:
            self.turns.wait(self._job)
            try:
                self.place.map(task, chain([first], self._within_turn(remaining)), deliver)
            finally:
                self._save_tiles(self._sweep)
        self._sweep.check()
        self._sweep = None

    def _within_turn(self, numbers: Iterator[int]) -> Iterator[int]:
        while not self.turns.is_over(self._job) and (number := next(numbers, None)) is not None:
            yield number

    def record(self, stage: str, number: int, summary: Summary) -> None:
        assert self._sweep is not None
        self._sweep.add(number, summary)
        if self._is_save_due():
            self._save_tiles(self._sweep)

    def _save_tiles(self, sweep: SavedTiles) -> None:
        with self._save():
            count = sweep.commit(self._note_progress)
        self.metrics.tiles.labels("computed").inc(count)

    def amend(self, layer: Array, change: Callable[[], None]) -> None:
        for sweep in self._sweeps.values():
            if any(own is layer for own in sweep.layers.arrays.values()):
                sweep.amend(layer, change)

    def recall(self, stage: str) -> Mapping[str, Array] | None:
        if (state := self._states.load(stage)) is not None:
            self.progress.restoring()
            event("job resumes", job=self._job, stage=stage)
        return state

    def remember(self, stage: str, state: Callable[[], Mapping[str, Array]], *, now: bool = False) -> None:
        if now or self._is_save_due():
            with self._save():
                is_new = self._states.save(stage, state())
                with self.folder.transaction():
                    self._note_progress(is_new)
        self._between_steps()

    def advance(self, seconds: float) -> None:
        self.progress.advance(seconds)
        self._between_steps()

    def _between_steps(self) -> None:
        if self._sweep is None and threading.current_thread() is self._thread:
            self.turns.wait(self._job)

    def _is_save_due(self) -> bool:
        """Not during a save: one thread waits for the disk, and the others go on computing."""
        return time.monotonic() > self._due and not self._saving.locked()

    @contextmanager
    def _save(self) -> Iterator[None]:
        """Spaces saves out, so that a slow disk or a large state costs a tenth of the time at most."""
        with self._saving:
            began = time.monotonic()
            yield
            now = time.monotonic()
            self._due = now + max(_SAVE_EVERY, 10 * (now - began))

    def _note_progress(self, is_headway: bool) -> None:
        """Work that is merely done again does not clear a job of having killed the process."""
        change = "UPDATE jobs SET progress = max(progress, ?), attempts = attempts * ? WHERE id = ?"
        self.folder.query(change, self.progress.share, not is_headway, self._job)

    def finished_layers(self) -> list[Layers]:
        """At the job's end: those of every sweep, checked and on the disk."""
        for sweep in self._sweeps.values():
            sweep.check()
            sweep.layers.flush()
        return [sweep.layers for sweep in self._sweeps.values()]
