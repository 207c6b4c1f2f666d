"""How far a job has come, and when that is next worth saving."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_FIRST_SAVE, _SAVE_EVERY = 0.05, 0.25
"""Seconds between saves. The first comes soon, as it shows that the job can make headway."""


class Progress:
    """How much of a job's estimated time is done, and how fast that has gone in this attempt."""

    def __init__(self, total: float) -> None:
        self._total = max(total, 1e-9)
        self._done = 0.0
        self._is_restoring = False
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since = (time.monotonic(), self._done)

    def restoring(self) -> None:
        """The next advance stands for an earlier attempt's work, and says nothing of the pace."""
        self._is_restoring = True

    def advance(self, seconds: float) -> None:
        self._done += seconds
        if self._is_restoring:
            self._is_restoring = False
            self.restart_clock()

    @property
    def share(self) -> float:
        return min(0.99, self._done / self._total)

    @property
    def seconds_left(self) -> float:
        began, done_then = self._since
        # One second at the estimated pace is mixed in, so the first tile alone does not set the pace.
        pace = (time.monotonic() - began + 1) / (self._done - done_then + 1)
        return pace * self._total * (1 - self.share)


class Autosave:
    """Spaces saves out, so that a slow disk or a large state costs a tenth of the time at most."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _FIRST_SAVE
        self._lock = threading.Lock()

    @property
    def is_due(self) -> bool:
        """Not during a save: one thread waits for the disk, and the others go on computing."""
        return time.monotonic() > self._due and not self._lock.locked()

    @contextmanager
    def saving(self) -> Iterator[None]:
        with self._lock:
            began = time.monotonic()
            yield
            now = time.monotonic()
            self._due = now + max(_SAVE_EVERY, 10 * (now - began))
