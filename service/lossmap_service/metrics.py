"""Prometheus metrics."""

from collections.abc import Callable, Iterable

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.registry import Collector

from lossmap.schema.reply import Run

_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_METHODS = {"GET", "HEAD", "POST", "DELETE"}


class _Readings(Collector):
    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        return self._read()


class Metrics:
    """Counts what happens, and calls `readings` at each scrape for how things stand."""

    def __init__(self, readings: Callable[[], Iterable[Metric]]) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Readings(readings))
        self._requests = Counter(
            "lossmap_requests", "Requests answered", ("method", "route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "lossmap_request_seconds", "Time to answer", ("route",), buckets=_BUCKETS, registry=registry
        )
        self._cells = Counter(
            "lossmap_cells", "Cells of finished landscapes", ("backend",), registry=registry
        )
        self._speed = Gauge("lossmap_cells_per_second", "Speed of the latest landscape", registry=registry)
        self.tiles = Counter(
            "lossmap_job_tiles", "Tiles of jobs, computed or restored", ("source",), registry=registry
        )

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method if method in _METHODS else "other", route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def count_run(self, run: Run) -> None:
        self._cells.labels(run.backend).inc(run.cells)
        self._speed.set(run.cells / max(run.seconds, 1e-9))

    def text(self) -> bytes:
        return prometheus_client.generate_latest(self._registry)
