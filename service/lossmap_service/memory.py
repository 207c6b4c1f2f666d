"""A bound on the memory that all requests together hold."""

import threading

from lossmap import LimitError, UnavailableError


class Memory:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self._lock = threading.Lock()

    def change(self, size: int) -> None:
        with self._lock:
            if self.held + size > self.limit:
                raise UnavailableError("request: other requests hold the server's memory. Try again shortly.")
            self.held += size


class Claim:
    """One request's part of the memory, held until its reply has been sent."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.size = 0
        self._lock = threading.Lock()

    def check(self, size: int, field: str, remedy: str) -> None:
        """Refuse what would not fit even on an idle server."""
        if (total := self.size + size) > self._memory.limit:
            raise LimitError(
                f"{field}: this needs about {total:,} bytes of memory, over the limit of "
                f"{self._memory.limit:,} (LOSSMAP_MAX_MEMORY_BYTES). {remedy}."
            )

    def add(self, size: int, field: str, remedy: str) -> None:
        """Never waits, since two requests that each hold a part would wait for each other."""
        with self._lock:
            self.check(size, field, remedy)
            self._memory.change(size)
            self.size += size

    def release(self) -> None:
        with self._lock:
            self._memory.change(-self.size)
            self.size = 0
