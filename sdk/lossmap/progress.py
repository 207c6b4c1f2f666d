"""How far a job or a computation has come, and a bar that shows it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Show = Callable[[str, float, float], None]
"""Takes a status, the share done and the seconds left."""


class Progress:
    """How much of a computation's estimated time is done, and how fast that has gone in this attempt."""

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


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Show]:
    """With `wanted` None, only a terminal or a notebook shows it."""
    if wanted is None:
        wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())

    def draw(line: str) -> None:
        if wanted:
            print(f"\r{line:70}", end="" if line else "\r", file=sys.stderr, flush=True)

    def show(status: str, share: float, seconds_left: float) -> None:
        left = timedelta(seconds=round(seconds_left))
        draw(f"{status} [{'#' * round(30 * share):30}] {share:.0%} {left} left")

    try:
        yield show
    finally:
        draw("")
