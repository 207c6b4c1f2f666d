"""A bound on the memory that all requests together hold."""

import threading
from dataclasses import dataclass, field

from lossmap import LimitError, UnavailableError


@dataclass
class Memory:
    limit: int
    held: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class Claim:
    """One request's part of the memory, held until its reply has been sent."""

    _memory: Memory
    size: int = 0

    def check(self, size: int, field: str, remedy: str) -> None:
        """Refuse what would not fit even on an idle server."""
        if (total := self.size + size) > self._memory.limit:
            raise LimitError(
                f"{field}: this needs about {total:,} bytes of memory, over the limit of "
                f"{self._memory.limit:,} (LOSSMAP_MAX_MEMORY_BYTES). {remedy}."
            )

    def add(self, size: int, field: str, remedy: str) -> None:
        """Never waits, since two requests that each hold a part would wait for each other."""
        with self._memory.lock:
            self.check(size, field, remedy)
            if self._memory.held + size > self._memory.limit:
                raise UnavailableError("request: other requests hold the server's memory. Try again shortly.")
            self._memory.held += size
            self.size += size

    def release(self) -> None:
        with self._memory.lock:
            self._memory.held -= self.size
            self.size = 0
