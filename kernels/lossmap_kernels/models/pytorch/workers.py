"""Batches side by side on several threads.

PyTorch would share out each operation instead. On batches that fit the cache, its threads then spend much of
their time waiting for each other, and far more if another program takes a core.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache
from typing import TypeVar

import torch

from lossmap_kernels.forks import after_fork

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 8
"""More would queue for the GIL."""


@lru_cache(maxsize=4)
def _pool(workers: int, threads: int) -> ThreadPoolExecutor:
    """Each worker has its share of PyTorch's threads."""
    pool, everyone = ThreadPoolExecutor(workers, "lossmap-batch"), threading.Barrier(workers)

    def settle(_: int) -> None:
        torch.get_num_threads()  # A thread's first call resets its number.
        torch.set_num_threads(threads // workers)
        everyone.wait()

    list(pool.map(settle, range(workers)))
    torch.set_num_threads(threads)  # They have also set the number that new threads start with.
    return pool


after_fork(_pool.cache_clear)


def in_order(work: Callable[[Item], Result], items: Iterable[Item], most: int) -> Iterator[Result]:
    """`map`, on at most so many workers."""
    threads = torch.get_num_threads()
    workers = max(count for count in range(1, min(max(1, most), _MOST_WORKERS) + 1) if threads % count == 0)
    if workers == 1:
        yield from map(work, items)
        return
    task = torch.set_grad_enabled(torch.is_grad_enabled())(work)  # Each thread has its own setting.
    pool, running = _pool(workers, threads), deque[Future[Result]]()
    try:
        for item in items:
            running.append(pool.submit(task, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait(running)
