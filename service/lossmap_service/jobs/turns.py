"""Running jobs take turns, so that each has every core and they do not fight for the GIL."""

import threading
import time
from collections import deque

from lossmap_kernels.threads import check_cancelled

_TURN_SECONDS = 0.5
_GRACE_SECONDS = 0.25
"""A job that has not come to the end of a tile or a step by then goes on, but beside the next."""


class Turns:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.line: deque[Turn] = deque()
        self.holder: Turn | None = None
        self.ends = 0.0

    def give(self, holder: "Turn | None") -> None:
        with self.changed:
            self.holder, self.ends = holder, time.monotonic() + _TURN_SECONDS
            self.changed.notify_all()


class Turn:
    """One job's part in the turns. A newcomer's first begins at once, and a small job needs no second."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns

    def __enter__(self) -> "Turn":
        self._turns.give(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._hand_over()

    @property
    def is_over(self) -> bool:
        turns = self._turns
        return turns.holder is not self or (bool(turns.line) and time.monotonic() > turns.ends)

    def wait(self) -> None:
        """If the turn is over, let the others have theirs."""
        if not self.is_over:
            return
        turns = self._turns
        with turns.changed:
            self._hand_over()
            turns.line.append(self)
            try:
                while not self._is_next():
                    check_cancelled()
                    turns.changed.wait(0.05)
                turns.give(self)
            finally:
                turns.line.remove(self)

    def _is_next(self) -> bool:
        turns = self._turns
        is_free = turns.holder is None or time.monotonic() > turns.ends + _GRACE_SECONDS
        return is_free and turns.line[0] is self

    def _hand_over(self) -> None:
        with self._turns.changed:
            if self._turns.holder is self:
                self._turns.give(None)
