"""Running the work of requests off the event loop, so that small requests never queue behind large ones."""

import asyncio
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from lossmap import CancelledError
from lossmap_kernels.threads import cancellable, check_cancelled
from lossmap_service.problems import RefusalError

Result = TypeVar("Result")
Lane = Literal["small", "medium", "large"]

Steps = Generator[Lane, None, Result]
"""A request's work. It starts in the small lane, and yields the name of another to go on there."""

_WATCH_AFTER = 0.05
"""Seconds before a request is watched for its caller hanging up. Most are answered sooner."""


def lane_for(seconds: float) -> Lane:
    return "small" if seconds < 0.01 else "medium" if seconds < 1 else "large"


@dataclass(eq=False)
class _Visit:
    """A request's way through the lanes."""

    stop: threading.Event = field(default_factory=threading.Event)
    reason: Exception | None = None
    called: asyncio.Event = field(default_factory=asyncio.Event)
    """Ends its wait in a queue."""

    def cancel(self, reason: Exception) -> None:
        self.reason = self.reason or reason
        self.stop.set()
        self.called.set()


@dataclass
class _Lane:
    places: int
    stay: float
    """Seconds of the machine for which work may keep a place, whatever its estimate was."""
    line: list[_Visit] = field(default_factory=list)
    """The first have the places, and the others wait."""

    async def enter(self, visit: _Visit) -> None:
        self.line.append(visit)
        if len(self.line) > self.places and not visit.reason:
            visit.called.clear()
            await visit.called.wait()

    def leave(self, visit: _Visit) -> None:
        self.line.remove(visit)
        if len(self.line) >= self.places:
            self.line[self.places - 1].called.set()


class Lanes:
    """Each lane takes at most `most` requests. The large one lets work stay for `longest` seconds."""

    def __init__(self, most: int, longest: float) -> None:
        # Small requests are mostly Python, where threads only fight for the GIL. Large ones use every core.
        self.by_name = {"small": _Lane(2, 0.03), "medium": _Lane(4, 1.5), "large": _Lane(2, longest)}
        self._overdue = self.by_name["overdue"] = _Lane(most, 0)
        self._most = most
        self._pool = ThreadPoolExecutor(most + 256, "lane")  # Started as needed. The places bound them.

    async def run(self, steps: Steps[Result], receive: Receive) -> Result:
        """Take a request whose body has been read through its lanes, and stop it if its caller leaves."""
        loop, visit = asyncio.get_running_loop(), _Visit()
        watchers: list[asyncio.Task[None]] = []

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            visit.cancel(ClientDisconnect())

        timer = loop.call_later(_WATCH_AFTER, lambda: watchers.append(loop.create_task(watch())))
        try:
            lane: Lane | None = "small"
            while lane is not None:
                lane, result = await self._turn(steps, lane, visit)
            return result
        except CancelledError as error:
            raise visit.reason or error from None
        finally:
            visit.stop.set()
            timer.cancel()
            for watcher in watchers:
                watcher.cancel()

    async def _turn(self, steps: Steps[Any], name: Lane, visit: _Visit) -> tuple[Lane | None, Any]:
        lane, loop = self.by_name[name], asyncio.get_running_loop()
        if len(lane.line) >= self._most:
            raise self._busy()
        try:
            await lane.enter(visit)
            work = loop.run_in_executor(self._pool, copy_context().run, _take_turn, steps, name, visit.stop)
            if not await self._ends_within(lane.stay, work):
                # It gives its place up, and goes on among the overdue unless they are too many.
                if len(self._overdue.line) >= self._most:
                    visit.cancel(self._busy())
                lane.leave(visit)
                lane = self._overdue
                lane.line.append(visit)
            return await work
        finally:
            lane.leave(visit)

    async def _ends_within(self, seconds: float, work: asyncio.Future[Any]) -> bool:
        """Time that is shared counts for less. Or a busy lane would take in more, and so get busier."""
        used = 0.0
        while used < 1:
            if (await asyncio.wait([work], timeout=seconds))[0]:
                return True
            used += 1 / sum(min(len(lane.line), lane.places) for lane in self.by_name.values())
        return False

    def _busy(self) -> RefusalError:
        cause = f"{self._most:,} like it are waiting (LOSSMAP_MAX_QUEUED_REQUESTS)"
        return RefusalError(429, "busy", f"request: {cause}. Try again shortly.")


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
