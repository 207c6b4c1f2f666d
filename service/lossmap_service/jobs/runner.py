"""The thread that runs jobs, oldest first and one at a time, each on every core."""

import shutil
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from lossmap import CancelledError, NotFoundError, UnavailableError
from lossmap.client.resources import Job, ProblemDocument
from lossmap.engine.computation import Computation
from lossmap_kernels.sweep import Execution
from lossmap_kernels.threads import cancellable
from lossmap_service.jobs.records import Records
from lossmap_service.jobs.results import save_result
from lossmap_service.jobs.saving import Progress, SavingExecution
from lossmap_service.logs import event
from lossmap_service.metrics import Metrics
from lossmap_service.problems import ConflictError, problem_for

_RETRY_SECONDS = 2
"""The wait of a job whose cluster or device is away."""


@dataclass
class _Running:
    id: str
    progress: Progress
    stop: threading.Event = field(default_factory=threading.Event)
    error: ProblemDocument | None = None
    """Shown to callers while a full disk keeps it out of the database."""


@dataclass
class Runner:
    records: Records
    metrics: Metrics
    place: Callable[[], Execution]

    def __post_init__(self) -> None:
        self._running: _Running | None = None
        self._lock = threading.Lock()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, name="jobs", daemon=True)

    def start(self) -> None:
        self.records.recover()
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """Have the running job save its tiles and go back in the queue."""
        with self._lock:
            self._closing.set()
            if self._running:
                self._running.stop.set()
        self.wake()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(seconds)

    def live(self, job: Job) -> Job:
        """A job's record, with what only the running thread knows."""
        running = self._running
        if running is None or running.id != job.id or job.status != "running":
            return job
        if running.error:
            return job.model_copy(update={"status": "failed", "error": running.error, "seconds_left": None})
        share = max(job.progress, running.progress.share)
        return job.model_copy(update={"progress": share, "seconds_left": running.progress.seconds_left})

    def get(self, id: str) -> Job:
        return self.live(self.records.get(id))

    def cancel(self, id: str) -> None:
        self._interrupt(id, lambda: self.records.end(id, "cancelled"))

    def delete(self, id: str) -> None:
        self._interrupt(id, lambda: self.records.delete(id))

    def _interrupt(self, id: str, change: Callable[[], None]) -> None:
        with self._lock:
            self.records.row(id)
            change()
            if self._running and self._running.id == id:
                self._running.stop.set()  # Its thread tidies up, once it has stopped writing.
                return
        self.records.tidy(id)

    def require_done(self, id: str) -> None:
        job = self.get(id)
        if job.error:
            raise ConflictError(f"job: it failed, so it has no result. {job.error.detail}")
        if job.status != "done":
            remedy = "Submit it again" if job.status == "cancelled" else "Ask again when it is done"
            raise ConflictError(f"job: it is {job.status}, so it has no result. {remedy}.")

    def _serve(self) -> None:
        while not self._closing.is_set():
            self._wake.clear()
            try:
                if not self._run_next():
                    self._wake.wait(0.5)
            except UnavailableError as error:
                event("jobs wait", reason=str(error))
                self._closing.wait(_RETRY_SECONDS)
            except Exception as error:
                event("the job queue cannot be updated", error)
                self._closing.wait(_RETRY_SECONDS)

    def _run_next(self) -> bool:
        if (id := self.records.next_due()) is None:
            return False
        place = self.place()
        with self._lock:
            if self._closing.is_set() or not self.records.start(id):
                return True
            running = self._running = _Running(id, Progress(self.records.get(id).estimate.seconds))
        event("job started", job=id)
        try:
            self._attempt(running, place)
        finally:
            with self._lock:
                self._running = None
        self.records.tidy(id)
        with suppress(NotFoundError):
            event(f"job {self.records.get(id).status}", job=id)
        return True

    def _attempt(self, running: _Running, place: Execution) -> None:
        try:
            with cancellable(running.stop):
                self._compute(running, place)
            self.records.end(running.id, "done")
        except CancelledError:
            self.records.requeue(running.id)  # Changes nothing unless it was the server that stopped it.
        except UnavailableError as error:
            event("jobs wait", reason=str(error))
            self.records.requeue(running.id, _RETRY_SECONDS)
        except Exception as error:
            self._fail(running, error)

    def _compute(self, running: _Running, place: Execution) -> None:
        records, id = self.records, running.id
        home, backend = records.home(id), records.row(id)["backend"]
        computation = Computation(records.request(id), records.uploads.sources(records.table(id)), backend)
        workers = records.pin_workers(id, place.workers)
        execution = SavingExecution(place, workers, records.folder, home, running.progress, self.metrics)
        running.progress.restart_clock()
        land = computation.run(execution)
        save_result(land, home, execution.files)
        self.metrics.count_run(land.run)

    def _fail(self, running: _Running, error: Exception) -> None:
        running.error = problem_for(error)
        if running.error.status >= 500:
            event("error", error, job=running.id)
        while True:
            try:
                return self.records.end(running.id, "failed", running.error)
            except sqlite3.OperationalError:  # No room even for that, until the job's own files are gone.
                shutil.rmtree(self.records.home(running.id), ignore_errors=True)
                if self._closing.wait(0.2):
                    return None
