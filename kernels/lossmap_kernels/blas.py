"""Keeping BLAS to one thread while lossmap's own threads have the cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from lossmap_kernels.forks import fork_safe_lock

_lock = fork_safe_lock()
_users = 0
_before: list[int] = []


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    """Not by `limit`, which describes every library first, and takes a twentieth of a small request."""
    from threadpoolctl import OpenBLASController

    # threadpoolctl ignores every thread but the one that last set OpenBLAS, until that is cleared.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads within threads are slower, and make the rounding of a sum depend on the number of cores.

    The setting is the whole process's, so the first caller in sets it and the last one out restores it.
    """
    global _users
    with _lock:
        if not _users:
            _before[:] = [library.get_num_threads() for library in _libraries()]
            _set_threads([1] * len(_before))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _set_threads(_before)
