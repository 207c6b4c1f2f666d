"""Forking while other threads work. The child has none of them, so a lock that one held would stay held."""

import os
import threading
import time
from collections.abc import Callable
from itertools import takewhile

_locks: "list[threading.RLock]" = []
_taken: "list[threading.RLock]" = []
_register = getattr(os, "register_at_fork", lambda **hooks: None)  # Windows cannot fork.


def fork_safe_lock() -> "threading.RLock":
    """A lock for the life of the process. A fork waits until no other thread holds it."""
    _locks.append(lock := threading.RLock())
    return lock


def after_fork(forget: Callable[[], None]) -> None:
    """Have the child forget something that belongs to its parent's threads."""
    _register(after_in_child=forget)


def _take_all() -> None:
    """All or none, since the holder of one may be waiting for another."""
    while True:
        taken = list(takewhile(lambda lock: lock.acquire(timeout=0.01), _locks))
        if len(taken) == len(_locks):
            _taken.extend(taken)
            return
        for lock in taken:
            lock.release()
        time.sleep(0.01)


def _release_all() -> None:
    taken, _taken[:] = _taken[:], []
    for lock in taken:
        lock.release()


_register(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
