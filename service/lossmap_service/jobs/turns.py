"""Running jobs take turns, so that each has every core and they do not fight for the GIL."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from lossmap_kernels.threads import check_cancelled

_TURN_SECONDS = 0.5
_GRACE_SECONDS = 0.25
"""A job that has not come to the end of a tile or a step by then goes on, but beside the next."""


class Turns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._line: deque[str] = deque()
        self._give(None)

    def _give(self, job: str | None) -> None:
        with self._changed:
            self._holder, self._ends = job, time.monotonic() + _TURN_SECONDS
            self._changed.notify_all()

    @contextmanager
    def joined_by(self, job: str) -> Iterator[None]:
        """A newcomer's first turn begins at once, and a small job needs no second."""
        self._give(job)
        try:
            yield
        finally:
            self._hand_over(job)

    def is_over(self, job: str) -> bool:
        return self._holder != job or (bool(self._line) and time.monotonic() > self._ends)

    def wait(self, job: str) -> None:
        """If the job's turn is over, let the others have theirs."""
        if not self.is_over(job):
            return
        with self._changed:
            self._hand_over(job)
            self._line.append(job)
            try:
                while self._line[0] != job or self._is_held():
                    check_cancelled()
                    self._changed.wait(0.05)
                self._give(job)
            finally:
                self._line.remove(job)

    def _is_held(self) -> bool:
        return self._holder is not None and time.monotonic() <= self._ends + _GRACE_SECONDS

    def _hand_over(self, job: str) -> None:
        with self._changed:
            if self._holder == job:
                self._give(None)
