"""Cutting off a caller that has stopped reading, which would hold its reply's memory for ever."""

import asyncio
from math import inf

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


def watchful_protocol(seconds: float) -> type[asyncio.Protocol]:
    """Uvicorn's HTTP, on which a slow caller may take as long as it likes, if it reads something so often."""

    class Watchful(HttpToolsProtocol):
        _stall: asyncio.TimerHandle

        def pause_writing(self) -> None:
            super().pause_writing()
            self._look(inf)

        def resume_writing(self) -> None:
            super().resume_writing()
            self._stall.cancel()

        def _look(self, unsent_before: float) -> None:
            if (unsent := self.transport.get_write_buffer_size()) < unsent_before:
                self._stall = self.loop.call_later(seconds, self._look, unsent)
            else:
                self.transport.abort()  # Closing would wait for the buffer to empty.

    return Watchful
