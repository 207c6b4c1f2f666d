"""Prometheus metrics."""

from collections.abc import Callable, Iterable
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.registry import Collector

from lossmap.schema.reply import Run

_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_METHODS = {"GET", "HEAD", "POST", "DELETE"}


class Metrics(Collector):
    """Counts what happens, and calls `readings` at each scrape for how things stand."""

    def __init__(self, readings: Callable[[], Iterable[Metric]]) -> None:
        self._readings = readings
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        counter, histogram = partial(Counter, registry=registry), partial(Histogram, registry=registry)
        self._requests = counter("lossmap_requests", "Requests answered", ("method", "route", "status"))
        self._seconds = histogram("lossmap_request_seconds", "Time to answer", ("route",), buckets=_BUCKETS)
        self._cells = counter("lossmap_cells", "Cells of finished landscapes", ("backend",))
        self._speed = Gauge("lossmap_cells_per_second", "Speed of the latest landscape", registry=registry)
        self.tiles = counter("lossmap_job_tiles", "Tiles of jobs, computed or restored", ("source",))

    def collect(self) -> Iterable[Metric]:
        return self._readings()

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method if method in _METHODS else "other", route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def count_run(self, run: Run) -> None:
        self._cells.labels(run.backend).inc(run.cells)
        self._speed.set(run.cells / max(run.seconds, 1e-9))
