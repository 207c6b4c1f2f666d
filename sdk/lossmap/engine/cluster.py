"""Running tiles on the workers of a dask.distributed cluster."""

from __future__ import annotations

import queue
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from itertools import islice
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LossmapError, UnavailableError, require
from lossmap_kernels.sweep import Deliver, Execution, Summary, TileTask
from lossmap_kernels.threads import check_cancelled, one_thread

if TYPE_CHECKING:
    from distributed import Client, Future

_BATCH_SECONDS = 0.3
"""The work in one Dask task: enough to hide the scheduler's cost, little enough to lose or to cancel."""
_BATCH_TILES = 8
"""And at most this many tiles, which bounds the memory of a task's results."""
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_MOST_RESENDS = 5

_connections: dict[str, Client] = {}
_connecting = threading.Lock()

_TimedBatch = tuple[float, list[tuple[Summary, dict[str, Array]]]]


def _run_tiles(task: TileTask, numbers: list[int]) -> _TimedBatch:
    began = time.perf_counter()
    with one_thread():  # Dask gives each of a worker's threads a task of its own.
        results = [task(number) for number in numbers]
    return time.perf_counter() - began, results


def _connect(address: str) -> Client:
    """One connection to each scheduler, kept for the next computation."""
    require("A cluster", "distributed", extra="cluster")
    from distributed import Client

    with _connecting:
        if address not in _connections or _connections[address].status != "running":
            if address in _connections:
                _connections.pop(address).close()
            try:
                _connections[address] = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            except ValueError as error:
                raise InputError(f"cluster: {error}. Give an address like tcp://scheduler:8786.") from None
            except OSError:
                raise _away(address) from None
        return _connections[address]


def _away(address: object, trouble: str = "does not answer. Start it") -> UnavailableError:
    return UnavailableError(f"cluster: the Dask scheduler at {address} {trouble}.")


class ClusterExecution(Execution):
    """Tiles on a cluster, given as a Dask client or the address of a scheduler."""

    def __init__(self, cluster: Client | str) -> None:
        self.client = _connect(cluster) if isinstance(cluster, str) else cluster
        if not hasattr(self.client, "scatter"):
            raise InputError(
                f"cluster: a {type(cluster).__name__} is neither a Dask client nor a scheduler's address. "
                "For a Dask cluster object, pass cluster.get_client()."
            )
        self._address = self.client.scheduler and self.client.scheduler.address

    @property
    def workers(self) -> int:
        return max(1, sum(self.threads().values()))

    def threads(self) -> dict[str, int]:
        """Of each worker, by its address."""
        with suppress(OSError):
            if self.client.status == "running":
                return self.client.nthreads()
        raise _away(self._address)

    def map(self, task: TileTask, numbers: Iterable[int], deliver: Deliver) -> None:
        """Dask itself reruns the tiles of a worker that dies. Only the task, with its data, it cannot
        make again: if every worker that held it is gone, it is sent anew."""
        remaining = iter(numbers)
        unfinished = [[number] for number in islice(remaining, 1)]
        resends = 0
        while unfinished:
            if resends > _MOST_RESENDS:
                raise UnavailableError(
                    "cluster: its workers keep disappearing. Look at their logs and memory."
                )
            self._await_workers()
            try:
                # To one worker, from which the others fetch it. Dask's memory manager would undo a broadcast.
                (shared,) = self.client.scatter([task], hash=False, timeout=_CONNECT_SECONDS)
            except (OSError, KeyError):  # A worker died as it was being sent to.
                resends += 1
                continue
            feed = _Feed(self, shared, unfinished, remaining)
            try:
                feed.run(deliver)
            finally:
                unfinished = feed.abandon()
            resends = 1 if feed.delivered else resends + 1

    def _await_workers(self) -> None:
        deadline = time.monotonic() + _WORKER_SECONDS
        while not self.threads():
            check_cancelled()
            if time.monotonic() > deadline:
                raise _away(self._address, "has no workers. Start one")
            time.sleep(0.2)


class _Flight(NamedTuple):
    batch: list[int]
    worker: str | None


class _Feed:
    """Keeps two batches of tiles with each worker thread, and no more, however many tiles there are.

    It names the worker, since Dask would favour those that hold the shared task already. A worker with a
    batch waiting also keeps its copy of that task, which Dask's memory manager would otherwise drop.
    """

    def __init__(
        self, cluster: ClusterExecution, shared: Future[Any], first: list[list[int]], rest: Iterator[int]
    ) -> None:
        self._cluster = cluster
        self._shared = shared
        self._waiting = first
        self._rest = rest
        self._flying: dict[Future[_TimedBatch], _Flight] = {}
        self._landed: queue.SimpleQueue[Future[_TimedBatch]] = queue.SimpleQueue()
        self._size = 1
        self.delivered = False

    def run(self, deliver: Deliver) -> None:
        """Returns when every tile is delivered, or the shared task is lost."""
        from distributed import KilledWorker

        threads, counted = dict[str, int](), -inf
        while True:
            check_cancelled()
            if time.monotonic() > counted + 1:  # Workers come and go.
                threads, counted = self._cluster.threads(), time.monotonic()
            self._top_up(threads)
            if not self._flying or self._shared.status != "finished":
                return
            try:
                future = self._landed.get(timeout=0.1)
                seconds, results = future.result()
            except queue.Empty:
                continue
            except futures.CancelledError:
                return
            except KilledWorker:
                raise LossmapError(
                    "cluster: the same tiles brought down several workers. Give the workers more memory, or "
                    "look at their logs."
                ) from None
            for number, result in zip(self._flying.pop(future).batch, results, strict=True):
                deliver(number, *result)
            future.release()
            self.delivered = True
            self._size = max(1, min(_BATCH_TILES, int(_BATCH_SECONDS * len(results) / max(seconds, 1e-6))))

    def _top_up(self, threads: dict[str, int]) -> None:
        """With no worker left, one batch waits for the next."""
        room = Counter[str | None]({worker: 2 * count for worker, count in threads.items()} or [None])
        room.subtract(flight.worker for flight in self._flying.values())
        while (most := room.most_common(1)[0])[1] > 0 and (batch := self._next_batch()):
            worker, submit = most[0], self._cluster.client.submit
            wishes = {"workers": [worker], "allow_other_workers": True} if worker else {}
            future = submit(_run_tiles, self._shared, batch, pure=False, **wishes)
            self._flying[future] = _Flight(batch, worker)
            future.add_done_callback(self._landed.put)
            room[worker] -= 1

    def _next_batch(self) -> list[int]:
        return self._waiting.pop() if self._waiting else list(islice(self._rest, self._size))

    def abandon(self) -> list[list[int]]:
        """Free what the cluster holds, and give the batches that were not delivered."""
        for future in (*self._flying, self._shared):
            future.release()
        return [*(flight.batch for flight in self._flying.values()), *self._waiting]
