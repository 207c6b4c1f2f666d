"""Sharing work between cores, and stopping it."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Generic, TypeVar

from lossmap_kernels.errors import CancelledError
from lossmap_kernels.forks import after_fork

Item = TypeVar("Item")
Made = TypeVar("Made")

_stops: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("stops", default=())
_alone: ContextVar[bool] = ContextVar("alone", default=False)


@cache
def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def setting(variable: ContextVar[Item], value: Item) -> Iterator[None]:
    """For the work inside, on every thread it uses."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def cancellable(stop: threading.Event) -> AbstractContextManager[None]:
    """Make the work inside raise `CancelledError` soon after `stop` is set."""
    return setting(_stops, (stop.is_set,))


def one_thread() -> AbstractContextManager[None]:
    """Keep the work inside on the calling thread, for callers that have threads of their own."""
    return setting(_alone, True)


def check_cancelled() -> None:
    """Every long loop calls this several times a second."""
    for is_stopped in _stops.get():
        if is_stopped():
            raise CancelledError("the computation was cancelled")


class holding:
    """Like `with lock`, for one that may be held for long: the wait can be cancelled."""

    def __init__(self, lock: "threading.Lock | threading.RLock") -> None:
        self._lock = lock

    def __enter__(self) -> None:
        while not self._lock.acquire(timeout=0.05):
            check_cancelled()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


@cache
def _pool() -> tuple[ThreadPoolExecutor, list[None]]:
    """The threads, and a ticket for each idle one."""
    return ThreadPoolExecutor(cores(), thread_name_prefix="lossmap"), [None] * (cores() - 1)


def idle_threads() -> int:
    """How many threads would join a `spread` now."""
    return 0 if _alone.get() else len(_pool()[1])


after_fork(_pool.cache_clear)


def spread(work: Callable[[Item], object], items: Iterable[Item], *, threads: int) -> None:
    """Call `work` on each item, on up to `threads` threads.

    The caller takes items itself and only idle pool threads join in. So calls may nest, and a small
    request never queues behind a long job. The first failure, or Ctrl-C, cancels the items in progress.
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

    try:
        with setting(_stops, (*_stops.get(), lambda: bool(failures))):
            drain(recruit)
        _wait_for(assistants)
    except BaseException as interruption:
        failures.append(interruption)
        _wait_for(assistants)
    if failures:
        raise failures[0]


def _wait_for(assistants: list[Future[None]]) -> None:
    # On Windows, Ctrl-C does not end a wait that has no time limit.
    while assistants and wait(assistants, timeout=0.1).not_done:
        pass


class Once:
    """A base for objects with `once` properties. Their values are made again where needed, never pickled."""

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, None), once)}
        return {name: value for name, value in vars(self).items() if name not in cached}


_making: "dict[tuple[int, str], threading.RLock]" = {}
"""A lock for each property that is being made, by its owner's id and its name."""
after_fork(_making.clear)


class once(Generic[Made]):
    """Like `cached_property`, whose lock in Python 3.11 would let one request's rows hold up all others."""

    def __init__(self, make: Callable[[Any], Made]) -> None:
        self.make = make

    def __get__(self, owner: object, _: type | None = None) -> Made:
        if owner is None:
            return self  # type: ignore[return-value]
        known, name = vars(owner), self.make.__name__
        with holding(_making.setdefault(key := (id(owner), name), threading.RLock())):
            try:
                return known[name] if name in known else known.setdefault(name, self.make(owner))
            finally:
                _making.pop(key, None)


class Pending(Generic[Made]):
    """An entry for a cache. The first thread to want its value makes it, and others wait for that alone."""

    def __init__(self, make: Callable[..., Made], *args: Any) -> None:
        self._make, self._args = make, args

    @once
    def value(self) -> Made:
        return self._make(*self._args)
