"""Running the work of requests off the event loop, so that small requests never queue behind large ones."""

import asyncio
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from lossmap import CancelledError, UnavailableError
from lossmap_kernels.threads import cancellable, check_cancelled
from lossmap_service.problems import BusyError

Result = TypeVar("Result")
Lane = Literal["small", "medium", "large"]

Steps = Generator[Lane, None, Result]
"""A request's work. It starts in the small lane, and yields the name of another to go on there."""

# Small requests are mostly Python, where more threads only fight for the GIL. Large ones use every core.
_THREADS: dict[Lane, int] = {"small": 2, "medium": 4, "large": 2}
_WATCH_AFTER = 0.05
"""Seconds before a request is watched for its caller hanging up. Most are answered sooner."""


def lane_for(seconds: float) -> Lane:
    return "small" if seconds < 0.01 else "medium" if seconds < 1 else "large"


class Lanes:
    def __init__(self, most: int) -> None:
        self._most = most
        self._pools = {lane: ThreadPoolExecutor(count, f"lane-{lane}") for lane, count in _THREADS.items()}
        self._stops: set[threading.Event] = set()
        self.length = dict.fromkeys(_THREADS, 0)
        """The requests that run or wait in each lane."""

    async def run(self, steps: Steps[Result], receive: Receive) -> Result:
        """Take a request whose body has been read through its lanes, and stop it if its caller leaves."""
        loop, stop = asyncio.get_running_loop(), threading.Event()
        watchers: list[asyncio.Task[None]] = []

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            stop.set()

        timer = loop.call_later(_WATCH_AFTER, lambda: watchers.append(loop.create_task(watch())))
        self._stops.add(stop)
        try:
            lane: Lane | None = "small"
            while lane is not None:
                lane, result = await self._turn(steps, lane, stop)
            return result
        except CancelledError:
            if watchers and watchers[0].done():
                raise ClientDisconnect from None
            raise UnavailableError("request: the server is stopping. Try again shortly.") from None
        finally:
            stop.set()
            self._stops.discard(stop)
            timer.cancel()
            for watcher in watchers:
                watcher.cancel()

    async def _turn(self, steps: Steps[Any], lane: Lane, stop: threading.Event) -> tuple[Lane | None, Any]:
        if self.length[lane] >= self._most:
            cause = f"{self._most:,} like it are waiting (LOSSMAP_MAX_QUEUED_REQUESTS)"
            raise BusyError(f"request: {cause}. Try again shortly.")
        self.length[lane] += 1
        try:
            return await asyncio.wrap_future(self._pools[lane].submit(_take_turn, steps, lane, stop))
        finally:
            self.length[lane] -= 1

    def stop(self) -> None:
        """Cancel every request in progress."""
        for stop in self._stops:
            stop.set()


def _take_turn(steps: Steps[Result], lane: Lane, stop: threading.Event) -> tuple[Lane | None, Any]:
    """Go on until the steps ask for another lane or end; give that lane, or None and their result."""
    with cancellable(stop):
        check_cancelled()
        try:
            while (following := next(steps)) == lane:
                pass
        except StopIteration as end:
            return None, end.value
        return following, None
