"""The parts of a running server, and its life from start to stop."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from lossmap import NotFoundError, UnavailableError
from lossmap.client.resources import JobStatus
from lossmap_kernels.backends import explain_auto, get_backend
from lossmap_kernels.sweep import Execution
from lossmap_service.guard import Guard
from lossmap_service.jobs.records import Records
from lossmap_service.jobs.runner import Runner
from lossmap_service.lanes import Lanes
from lossmap_service.logs import event
from lossmap_service.memory import Memory
from lossmap_service.metrics import Metrics
from lossmap_service.settings import ServiceSettings
from lossmap_service.store.folder import Folder
from lossmap_service.store.manifests import Manifests
from lossmap_service.store.uploads import Uploads

STOPPING = "request: the server is stopping. Try again shortly."

_EXPIRY_SECONDS = 60
"""Between looks for what is old enough to delete."""


class Service:
    """Everything behind the routes of a server that listens on `host`."""

    def __init__(self, settings: ServiceSettings, host: str) -> None:
        self.settings = settings
        self.folder = Folder(settings.data_dir, settings.max_storage_bytes)
        self.guard = Guard(settings, host)
        self.backend = get_backend(settings.backend)
        self.memory = Memory(settings.max_memory_bytes)
        self.lanes = Lanes(settings.max_queued_requests, settings.max_request_seconds)
        manifests = Manifests(self.folder)
        self.uploads = Uploads(self.folder, manifests, settings)
        self.metrics = Metrics(self._readings)
        records = Records(self.folder, manifests, self.uploads, settings)
        self.jobs = Runner(records, self.metrics, self.memory, self.place)
        self._stopping = threading.Event()

    def explain_backend(self) -> str:
        if self.settings.backend == "auto":
            return explain_auto()
        return f"LOSSMAP_BACKEND names {self.backend.name}, which runs on {self.backend.device}"

    def place(self) -> Execution:
        """Where the tiles of jobs and of large requests run."""
        self.check_device()
        if self.settings.scheduler is None:
            return Execution()
        from lossmap.engine.cluster import ClusterExecution

        return ClusterExecution(self.settings.scheduler)

    def check_device(self) -> None:
        if failure := self.backend.failure:
            raise UnavailableError(f"backend: the device has failed ({failure}). Restart the server.")

    def check_ready(self) -> None:
        self.check_device()
        if self._stopping.is_set():
            raise UnavailableError(STOPPING)

    def start(self) -> None:
        event("back end chosen", backend=self.backend.name, reason=self.explain_backend())
        self.jobs.start()
        if (days := self.settings.retention_days) is not None:
            threading.Thread(target=self._expire, args=(days * 86400,), name="retention", daemon=True).start()

    def stop(self) -> None:
        """Begin to stop: no longer ready, and no job runs."""
        self._stopping.set()
        self.jobs.stop()

    def close(self) -> None:
        self.stop()
        self.jobs.join(2)
        self.folder.close()

    def _expire(self, seconds: float) -> None:
        while not self._stopping.wait(min(_EXPIRY_SECONDS, seconds)):
            before = time.time() - seconds
            try:
                for id in self.jobs.records.ended_before(before):
                    with suppress(NotFoundError):
                        self.jobs.delete(id)
                self.uploads.expire(before)
            except Exception as error:
                event("old jobs and uploads cannot be deleted", error)

    def _readings(self) -> Iterator[Metric]:
        lanes = GaugeMetricFamily("lossmap_queued_requests", "Requests that run or wait", labels=["lane"])
        for name, lane in self.lanes.by_name.items():
            lanes.add_metric([name], len(lane.line))
        jobs = GaugeMetricFamily("lossmap_jobs", "Jobs", labels=["status"])
        counts, backend = self.jobs.records.counts(), self.backend
        for status in get_args(JobStatus):
            jobs.add_metric([status], counts.get(status, 0))
        yield from (lanes, jobs)
        yield GaugeMetricFamily("lossmap_memory_held_bytes", "Memory that is claimed", self.memory.held)
        yield GaugeMetricFamily("lossmap_storage_bytes", "Uploads and jobs on disk", self.folder.used())
        yield GaugeMetricFamily("lossmap_gpu_memory_bytes", "Device memory in use", backend.memory_used())
        hits, misses, size = backend.kernel_cache()
        yield CounterMetricFamily("lossmap_compile_cache_hits", "Kernels found compiled", hits)
        yield CounterMetricFamily("lossmap_compile_cache_misses", "Kernels compiled", misses)
        yield GaugeMetricFamily("lossmap_compile_cache_kernels", "Kernels in the cache", size)
