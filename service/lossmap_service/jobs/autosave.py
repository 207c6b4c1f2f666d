"""When a job's work is next worth saving."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_FIRST_SAVE, _SAVE_EVERY = 0.05, 0.25
"""Seconds between saves. The first comes soon, as it shows that the job can make headway."""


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
