"""Sharing work between cores, and stopping it."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Generic, TypeVar

from lossmap_kernels.errors import CancelledError

Item = TypeVar("Item")
Value = TypeVar("Value")

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
_alone: ContextVar[bool] = ContextVar("alone", default=False)


@cache
def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def cancellable(stop: threading.Event) -> Iterator[None]:
    """Make the work inside raise `CancelledError` soon after `stop` is set, on every thread it uses."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep the work inside on the calling thread, for callers that have threads of their own."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def check_cancelled() -> None:
    """Every long loop calls this several times a second."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise CancelledError("the computation was cancelled")


@cache
def _pool() -> tuple[ThreadPoolExecutor, list[None]]:
    """The threads, and a ticket for each idle one."""
    return ThreadPoolExecutor(cores(), thread_name_prefix="lossmap"), [None] * (cores() - 1)


def idle_threads() -> int:
    """How many threads would join a `spread` now."""
    return 0 if _alone.get() else len(_pool()[1])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(work: Callable[[Item], object], items: Iterable[Item], *, threads: int) -> None:
    """Call `work` on each item, on up to `threads` threads.

    The caller takes items itself and only idle pool threads join in. So calls may nest, and a small
    request never queues behind a long job.
    """
    remaining, lock = iter(items), threading.Lock()
    failures: list[BaseException] = []
    assistants: list[Future[None]] = []
    pool, idle = _pool()

    def recruit() -> None:
        with suppress(IndexError):  # Another caller took the last ticket.
            while len(assistants) < threads - 1 and idle_threads():
                idle.pop()
                assistants.append(pool.submit(copy_context().run, assist))

    def drain(between: Callable[[], None]) -> None:
        try:
            while not failures:
                with lock:
                    item = next(remaining, None)
                if item is None:
                    return
                check_cancelled()
                between()
                work(item)
        except BaseException as error:
            failures.append(error)

    def assist() -> None:
        drain(lambda: None)
        idle.append(None)

    drain(recruit)
    for assistant in assistants:
        assistant.result()
    if failures:
        raise failures[0]


class Once:
    """A base for objects with `once` properties. Their values are made again where needed, never pickled."""

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, None), once)}
        return {name: value for name, value in vars(self).items() if name not in (*cached, "_lock")}


class once(Generic[Value]):
    """Like `cached_property`, whose lock in Python 3.11 would let one request's rows hold up all others."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self.make = make

    def __get__(self, owner: Once | None, _: type) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        known = vars(owner)
        with known.setdefault("_lock", threading.RLock()):
            if self.make.__name__ not in known:
                known[self.make.__name__] = self.make(owner)
        return known[self.make.__name__]
