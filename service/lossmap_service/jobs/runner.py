"""Starting, stopping and running jobs, each on a thread of its own."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

from lossmap import CancelledError, NotFoundError, UnavailableError
from lossmap.client.resources import Job
from lossmap.engine.computation import Computation
from lossmap_kernels.sweep import Execution
from lossmap_kernels.threads import cancellable
from lossmap_service.jobs.queue import Queue
from lossmap_service.jobs.records import Records
from lossmap_service.jobs.results import save_result
from lossmap_service.jobs.saving import SavingExecution
from lossmap_service.jobs.seats import Attempt, Seats
from lossmap_service.jobs.turns import Turns
from lossmap_service.logs import event
from lossmap_service.memory import Memory
from lossmap_service.metrics import Metrics
from lossmap_service.problems import RefusalError, problem_for

_RETRY_SECONDS = 2
"""The wait of a job whose cluster or device is away."""


@dataclass
class Runner:
    records: Records
    metrics: Metrics
    memory: Memory
    place: Callable[[], Execution]

    def __post_init__(self) -> None:
        self._queue = Queue(self.records)
        self._seats, self._turns = Seats(self.records.settings.max_running_jobs, self.memory), Turns()
        self._lock, self._tidying = threading.Lock(), threading.Lock()
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._wake, self._closing = threading.Event(), threading.Event()

    def start(self) -> None:
        self._queue.recover()
        self._spawn(self._serve)

    def _spawn(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name="jobs", daemon=True)
        thread.start()
        self._threads.add(thread)

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """Have the running jobs save their tiles and go back in the queue."""
        with self._lock:
            self._closing.set()
            for attempt in self._seats.taken.values():
                attempt.stop.set()
        self.wake()

    def join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in list(self._threads):
            thread.join(deadline - time.monotonic())

    def live(self, job: Job) -> Job:
        """A job's record, with what only its thread knows."""
        attempt = self._seats.taken.get(job.id)
        if attempt is None or job.status != "running":
            return job
        if attempt.error:
            return job.model_copy(update={"status": "failed", "error": attempt.error, "seconds_left": None})
        share = max(job.progress, attempt.progress.share)
        return job.model_copy(update={"progress": share, "seconds_left": attempt.progress.seconds_left})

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
            if attempt := self._seats.taken.get(id):
                attempt.stop.set()  # Its thread tidies up, once it has stopped writing.
                return
        self._tidy(id)

    def require_done(self, id: str) -> None:
        job = self.get(id)
        if job.error:
            raise RefusalError(409, "conflict", f"job: it failed, so it has no result. {job.error.detail}")
        if job.status != "done":
            remedy = "Submit it again" if job.status == "cancelled" else "Ask again when it is done"
            raise RefusalError(409, "conflict", f"job: it is {job.status}, so it has no result. {remedy}.")

    def _serve(self) -> None:
        while not self._closing.is_set():
            self._wake.clear()
            try:
                if not self._start_next():
                    self._wake.wait(0.25)
            except UnavailableError as error:
                event("jobs wait", reason=str(error))
                self._closing.wait(_RETRY_SECONDS)
            except Exception as error:
                event("the job queue cannot be updated", error)
                self._closing.wait(_RETRY_SECONDS)

    def _start_next(self) -> bool:
        """Only this thread seats jobs, and a job is claimed under the lock that cancelling takes."""
        with self._lock:
            if self._closing.is_set() or (job := self._seats.next(self._queue.due())) is None:
                return False
        place = self.place()
        with self._lock, ExitStack() as unless_started:
            if self._closing.is_set() or (attempt := self._seats.take(job)) is None:
                return False
            unless_started.callback(self._seats.leave, job.id)
            if self._queue.start(job.id):
                self._spawn(partial(self._run, attempt, place))
                unless_started.pop_all()
        return True

    def _run(self, attempt: Attempt, place: Execution) -> None:
        id = attempt.job.id
        event("job started", job=id)
        try:
            try:
                self._settle(attempt, place)
            finally:
                self._leave(id)
            with suppress(NotFoundError):
                event(f"job {self.records.get(id).status}", job=id)
        except Exception as error:
            event("the job queue cannot be updated", error)

    def _leave(self, id: str) -> None:
        with self._lock:
            self._seats.leave(id)
        self.wake()
        self._tidy(id)

    def _tidy(self, id: str) -> None:
        with self._tidying:  # A job may be deleted while its own thread is still tidying it.
            self.records.tidy(id)

    def _settle(self, attempt: Attempt, place: Execution) -> None:
        """Make the attempt, and record how it ended."""
        # A cluster's scheduler shares its workers itself, and every turn would send them the data again.
        turns = Turns() if self.records.settings.scheduler else self._turns
        try:
            with cancellable(attempt.stop), turns.joined_by(attempt.job.id):
                self._compute(attempt, place, turns)
        except CancelledError:  # Changes nothing unless it was the server that stopped it.
            self._queue.requeue(attempt.job.id, attempt.seconds_run)
        except UnavailableError as error:
            event("jobs wait", reason=str(error))
            self._queue.requeue(attempt.job.id, attempt.seconds_run, _RETRY_SECONDS)
        except Exception as error:
            self._fail(attempt, error)

    def _compute(self, attempt: Attempt, place: Execution, turns: Turns) -> None:
        records, id = self.records, attempt.job.id
        home, backend = records.home(id), records.row(id)["backend"]
        computation = Computation(records.request(id), records.uploads.sources(records.table(id)), backend)
        home.mkdir(parents=True, exist_ok=True)
        execution = SavingExecution(place, turns, records.folder, home, attempt.progress, self.metrics)
        attempt.progress.restart_clock()
        land = computation.run(execution)
        self.metrics.count_run(land.run)
        # The rows are mapped, so damage since they were opened would have reached the result.
        records.table(id)
        records.finish(id, save_result(land, home, execution.finished_layers()))

    def _fail(self, attempt: Attempt, error: Exception) -> None:
        attempt.error = problem_for(error)
        if attempt.error.status >= 500:
            event("error", error, job=attempt.job.id)
        while True:
            try:
                return self.records.end(attempt.job.id, "failed", attempt.error)
            except sqlite3.OperationalError:  # No room even for that, until the job's own files are gone.
                shutil.rmtree(self.records.home(attempt.job.id), ignore_errors=True)
                if self._closing.wait(0.2):
                    return None
