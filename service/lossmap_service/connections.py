"""Cutting off a caller that has stopped reading, which would hold its reply's memory for ever."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


def watchful_protocol(seconds: float) -> type[asyncio.Protocol]:
    """Uvicorn's HTTP, on which a slow caller may take as long as it likes, if it reads something so often."""

    class Watchful(HttpToolsProtocol):
        _stall: asyncio.TimerHandle | None = None

        def pause_writing(self) -> None:
            super().pause_writing()
            self._look_again()

        def resume_writing(self) -> None:
            super().resume_writing()
            self._stop_looking()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            self._stop_looking()

        def _look_again(self) -> None:
            self._stall = self.loop.call_later(seconds, self._look, self.transport.get_write_buffer_size())

        def _look(self, unsent: int) -> None:
            if self.transport.get_write_buffer_size() < unsent:
                self._look_again()
            else:
                self.transport.abort()  # Closing would wait for the buffer to empty.

        def _stop_looking(self) -> None:
            if self._stall:
                self._stall.cancel()

    return Watchful
