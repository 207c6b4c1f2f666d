"""Keeping BLAS to one thread while lossmap's own threads have the cores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from lossmap_kernels.forks import fork_safe_lock

_lock, _limit = fork_safe_lock(), ExitStack()
_users = 0


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads within threads are slower, and make the rounding of a sum depend on the number of cores.

    The setting is the whole process's, so the first caller in sets it and the last one out restores it.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
