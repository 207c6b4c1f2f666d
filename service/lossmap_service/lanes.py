"""Running the work of requests off the event loop, so that small requests never queue behind large ones."""

import asyncio
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from math import inf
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

STOPPING = "request: the server is stopping. Try again shortly."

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
class _Places:
    """A lane's places, and those who wait for one."""

    places: int
    stay: float
    """Seconds of the machine for which work may keep a place, whatever its estimate was."""
    running: set[_Visit] = field(default_factory=set)
    waiting: deque[_Visit] = field(default_factory=deque)

    def __len__(self) -> int:
        return len(self.running) + len(self.waiting)

    async def enter(self, visit: _Visit) -> None:
        if len(self.running) < self.places or visit.reason:
            self.running.add(visit)
        else:
            self.waiting.append(visit)
            visit.called.clear()
            await visit.called.wait()

    def leave(self, visit: _Visit) -> None:
        if visit in self.running:
            self.running.remove(visit)
        else:
            self.waiting.remove(visit)
        if self.waiting and len(self.running) < self.places:
            self.running.add(first := self.waiting.popleft())
            first.called.set()


class Lanes:
    """Each lane takes at most `most` requests. The large one lets work stay for `longest` seconds."""

    def __init__(self, most: int, longest: float = 30) -> None:
        # Small requests are mostly Python, where threads only fight for the GIL. Large ones use every core.
        self._queues = {"small": _Places(2, 0.03), "medium": _Places(4, 1.5), "large": _Places(2, longest)}
        self._overdue = self._queues["overdue"] = _Places(0, inf)
        self._most = most
        self._pool = ThreadPoolExecutor(most + 256, "lane")  # Started as needed. The places bound them.
        self._at_work: set[Future[Any]] = set()

    @property
    def length(self) -> dict[str, int]:
        """The requests that run or wait in each lane."""
        return {name: len(queue) for name, queue in self._queues.items()}

    @property
    def is_idle(self) -> bool:
        return not self._at_work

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
        except CancelledError:
            raise visit.reason or UnavailableError(STOPPING) from None
        finally:
            visit.stop.set()
            timer.cancel()
            for watcher in watchers:
                watcher.cancel()

    async def _turn(self, steps: Steps[Any], lane: Lane, visit: _Visit) -> tuple[Lane | None, Any]:
        queue = self._queues[lane]
        if len(queue) >= self._most:
            raise self._busy()
        try:
            await queue.enter(visit)
            if visit.reason:
                raise CancelledError
            work = self._start(steps, lane, visit)
            if not await self._ends_within(queue.stay, work):
                self._give_place_up(visit, queue)
                queue = self._overdue
            return await work
        finally:
            queue.leave(visit)

    def _start(self, steps: Steps[Any], lane: Lane, visit: _Visit) -> asyncio.Future[tuple[Lane | None, Any]]:
        work = self._pool.submit(copy_context().run, _take_turn, steps, lane, visit.stop)
        self._at_work.add(work)
        work.add_done_callback(self._at_work.discard)
        return asyncio.wrap_future(work)

    async def _ends_within(self, seconds: float, work: asyncio.Future[Any]) -> bool:
        """Time that is shared counts for less. Or a busy lane would take in more, and so get busier."""
        used = 0.0
        while used < 1:
            if (await asyncio.wait([work], timeout=seconds))[0]:
                return True
            used += 1 / sum(len(queue.running) for queue in self._queues.values())
        return False

    def _give_place_up(self, visit: _Visit, queue: _Places) -> None:
        """The work goes on among the overdue, unless they are too many."""
        if len(self._overdue) >= self._most:
            visit.cancel(self._busy())
        queue.leave(visit)
        self._overdue.running.add(visit)

    def _busy(self) -> BusyError:
        cause = f"{self._most:,} like it are waiting (LOSSMAP_MAX_QUEUED_REQUESTS)"
        return BusyError(f"request: {cause}. Try again shortly.")

    def stop(self) -> None:
        """Cancel every request in progress."""
        for queue in self._queues.values():
            for visit in (*queue.running, *queue.waiting):
                visit.cancel(UnavailableError(STOPPING))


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
