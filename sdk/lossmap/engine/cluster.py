"""Running tiles on the workers of a dask.distributed cluster."""

from __future__ import annotations

import queue
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from itertools import chain, islice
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
_MOST_SENDS = 6
"""Of the task, in a row, with no tile to show for it."""

_connections: dict[str, Client] = {}
_connecting = threading.Lock()

_Outcome = tuple[Summary, dict[str, Array]]


class _Flight(NamedTuple):
    batch: list[int]
    worker: str | None


def _run_tiles(task: TileTask, numbers: list[int]) -> tuple[float, list[_Outcome]]:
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
        unfinished, sends = list(islice(remaining, 1)), 0
        while unfinished:
            sends += 1
            if sends > _MOST_SENDS:
                raise UnavailableError(
                    "cluster: its workers keep disappearing. Look at their logs and memory."
                )
            self._await_workers()
            try:
                # To one worker, from which the others fetch it. Dask's memory manager would undo a broadcast.
                (shared,) = self.client.scatter([task], hash=False, timeout=_CONNECT_SECONDS)
            except (OSError, KeyError):  # A worker died as it was being sent to.
                continue
            remaining = chain(unfinished, remaining)
            flying: dict[Future[Any], _Flight] = {}
            try:
                for number, outcome in self._outcomes(shared, remaining, flying):
                    deliver(number, *outcome)
                    sends = 1
            finally:
                for future in (*flying, shared):
                    future.release()
            unfinished = [number for flight in flying.values() for number in flight.batch]

    def _outcomes(
        self, shared: Future[Any], numbers: Iterator[int], flying: dict[Future[Any], _Flight]
    ) -> Iterator[tuple[int, _Outcome]]:
        """Of every tile, unless the shared task is lost. Those that were sent then stay in `flying`."""
        from distributed import KilledWorker

        landed: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        threads, counted, size = dict[str, int](), -inf, 1
        while True:
            check_cancelled()
            if time.monotonic() > counted + 1:  # Workers come and go.
                threads, counted = self.threads(), time.monotonic()
            for worker in _free_places(threads, flying.values()):
                if not (batch := list(islice(numbers, size))):
                    break
                wishes = {"workers": [worker], "allow_other_workers": True} if worker else {}
                future = self.client.submit(_run_tiles, shared, batch, pure=False, **wishes)
                flying[future] = _Flight(batch, worker)
                future.add_done_callback(landed.put)
            if not flying or shared.status != "finished":
                return
            try:
                future = landed.get(timeout=0.1)
                seconds, outcomes = future.result()
            except queue.Empty:
                continue
            except futures.CancelledError:
                return
            except KilledWorker:
                raise LossmapError(
                    "cluster: the same tiles brought down several workers. Give the workers more memory, or "
                    "look at their logs."
                ) from None
            future.release()
            yield from zip(flying.pop(future).batch, outcomes, strict=True)
            size = max(1, min(_BATCH_TILES, int(_BATCH_SECONDS * len(outcomes) / max(seconds, 1e-6))))

    def _await_workers(self) -> None:
        deadline = time.monotonic() + _WORKER_SECONDS
        while not self.threads():
            check_cancelled()
            if time.monotonic() > deadline:
                raise _away(self._address, "has no workers. Start one")
            time.sleep(0.2)


def _free_places(threads: dict[str, int], flights: Iterable[_Flight]) -> Iterator[str | None]:
    """Each thread has places for two batches, however many tiles there are. With no worker, one batch waits.

    Batches name their worker, since Dask would favour those that hold the shared task already. A worker with
    a batch waiting also keeps its copy of that task, which Dask's memory manager would otherwise drop.
    """
    room = Counter[str | None]({worker: 2 * count for worker, count in threads.items()} or [None])
    room.subtract(flight.worker for flight in flights)
    while room[emptiest := max(room, key=room.__getitem__)] > 0:
        room[emptiest] -= 1
        yield emptiest
