"""The record of each job, and every change of its state."""

import secrets
import shutil
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lossmap import InputError, NotFoundError
from lossmap.client.resources import Job, JobStatus, ProblemDocument
from lossmap.schema.reply import Estimate
from lossmap.schema.request import Request
from lossmap.tables import Table, open_table, save_table
from lossmap.tables.table import NO_DATA
from lossmap_service.jobs.results import discard_unused_layers
from lossmap_service.problems import BusyError, problem
from lossmap_service.settings import ServiceSettings
from lossmap_service.store.folder import Folder, seal, size_of
from lossmap_service.store.uploads import Uploads

OPEN = "status IN ('queued', 'running')"


class Retry(NamedTuple):
    """What tells a repeated submission from a new one."""

    key: str
    fingerprint: str


@dataclass
class Records:
    folder: Folder
    uploads: Uploads
    settings: ServiceSettings

    def home(self, id: str) -> Path:
        return self.folder.path / "jobs" / id

    def row(self, id: str) -> sqlite3.Row:
        for row in self.folder.query("SELECT * FROM jobs WHERE id = ?", id):
            return row
        raise NotFoundError(f"job: there is none with the id {id[:80]!r}. GET /v1/jobs lists them.")

    def get(self, id: str) -> Job:
        return _job(self.row(id))

    def request(self, id: str) -> Request:
        return Request.model_validate_json(self.row(id)["request"])

    def table(self, id: str) -> Table:
        """The data of a job: its own copy, or the data set that it names."""
        request, own = self.request(id), self.home(id) / "table"
        if request.objective is not None:
            return NO_DATA
        return open_table(own) if own.exists() else self.uploads.table(request.dataset or "")

    def newest(self, limit: int, offset: int, status: JobStatus | None) -> list[Job]:
        page = "SELECT * FROM jobs WHERE status = coalesce(?, status) ORDER BY rowid DESC LIMIT ? OFFSET ?"
        return [_job(row) for row in self.folder.query(page, status, limit, offset)]

    def counts(self) -> dict[str, int]:
        return {row[0]: row[1] for row in self.folder.query("SELECT status, count(*) FROM jobs GROUP BY 1")}

    def earlier(self, retry: Retry | None) -> str | None:
        """The job that this submission has already made."""
        if retry is not None:
            for row in self.folder.query("SELECT * FROM jobs WHERE idempotency_key = ?", retry.key):
                if row["fingerprint"] != retry.fingerprint:
                    raise InputError("Idempotency-Key: it was used for another request. Choose a new key.")
                return row["id"]
        return None

    def add(
        self, request: Request, table: Table | None, estimate: Estimate, backend: str, retry: Retry | None
    ) -> str:
        """Queue a job, with its own copy of a table that is no stored data set."""
        id = secrets.token_hex(12)
        self._check_room(estimate.bytes)
        text = request.model_dump_json(exclude={"data"}, exclude_unset=True)
        with self.folder.draft() as draft:
            if table is not None:
                save_table(table, draft / "table")
            size = seal(draft) + estimate.bytes
            with self.folder.transaction() as database:
                if earlier := self.earlier(retry):
                    return earlier
                self._check_room(size)
                # From here on they cannot be deleted, but since the request was checked they could be.
                self.uploads.require(request, dataset=table is None)
                self.folder.place(draft, self.home(id))
                key, fingerprint = retry or (None, None)
                database.execute(
                    "INSERT INTO jobs (id, status, request, estimate, backend, idempotency_key, fingerprint,"
                    " bytes, created) VALUES (?, 'queued', ?, ?, ?, ?, ?, ?, ?)",
                    (id, text, estimate.model_dump_json(), backend, key, fingerprint, size, time.time()),
                )
        return id

    def _check_room(self, size: int) -> None:
        self.folder.check_room(size)
        most = self.settings.max_queued_jobs
        if self.folder.query(f"SELECT count(*) FROM jobs WHERE {OPEN}")[0][0] >= most:
            remedy = "Try again when some have ended."
            raise BusyError(f"job: {most:,} jobs are waiting (LOSSMAP_MAX_QUEUED_JOBS). {remedy}")

    def next_due(self) -> str | None:
        due = f"SELECT id FROM jobs WHERE {OPEN} AND not_before <= ? ORDER BY rowid LIMIT 1"
        return next((row["id"] for row in self.folder.query(due, time.time())), None)

    def start(self, id: str) -> bool:
        """Mark a job as running, unless it has ended meanwhile. The attempt counts until it saves a tile."""
        change = "UPDATE jobs SET status = 'running', attempts = attempts + 1, started = coalesce(started, ?)"
        return bool(self.folder.change(f"{change} WHERE id = ? AND {OPEN}", time.time(), id))

    def pin_workers(self, id: str, workers: int) -> int:
        """The number of workers that the job's tiles were first cut for."""
        self.folder.change("UPDATE jobs SET workers = ? WHERE id = ? AND workers IS NULL", workers, id)
        return self.row(id)["workers"]

    def requeue(self, id: str, delay: float = 0) -> None:
        """Put back a job that was stopped through no fault of its own."""
        change = "UPDATE jobs SET status = 'queued', attempts = max(0, attempts - 1), not_before = ?"
        self.folder.change(f"{change} WHERE id = ? AND status = 'running'", time.time() + delay, id)

    def end(self, id: str, status: JobStatus, error: ProblemDocument | None = None) -> None:
        """The first ending stands: a job that is cancelled as it finishes stays cancelled."""
        change = "UPDATE jobs SET status = ?, error = ?, finished = ?, progress = max(progress, ?)"
        ending = status, error and error.model_dump_json(), time.time(), status == "done"
        self.folder.change(f"{change} WHERE id = ? AND {OPEN}", *ending, id)

    def tidy(self, id: str) -> None:
        """Remove what a job that has ended, or been deleted, no longer needs."""
        home = self.home(id)
        found = [row["status"] for row in self.folder.query("SELECT status FROM jobs WHERE id = ?", id)]
        if found in (["queued"], ["running"]):
            return
        if found == ["done"]:
            discard_unused_layers(home)
        else:
            shutil.rmtree(home, ignore_errors=True)
        size = size_of(home)
        self.folder.change("DELETE FROM tiles WHERE job = ?", id)
        self.folder.change("UPDATE jobs SET bytes = ?, tidy = 1 WHERE id = ?", size, id)
        self.folder.keep_reserve()

    def delete(self, id: str) -> None:
        self.folder.change("DELETE FROM jobs WHERE id = ?", id)

    def ended_before(self, moment: float) -> list[str]:
        return [row["id"] for row in self.folder.query("SELECT id FROM jobs WHERE finished < ?", moment)]

    def recover(self) -> None:
        """At start: deal with the job that was running when the last process died."""
        for id, attempts in self.folder.query("SELECT id, attempts FROM jobs WHERE status = 'running'"):
            if attempts >= self.settings.max_job_attempts:
                detail = (
                    f"job: the server's process died {attempts} times in a row while running it "
                    "(LOSSMAP_MAX_JOB_ATTEMPTS), perhaps for lack of memory. Use fewer rows or cells."
                )
                self.end(id, "failed", problem(500, "crashed", detail))
            else:
                # A suspect waits longer each time. Other jobs get their turn, and a run of deaths from some
                # other cause does not use up its attempts.
                delay = 0 if attempts < 2 else 2 ** min(attempts - 1, 6)
                requeue = "UPDATE jobs SET status = 'queued', not_before = ? WHERE id = ?"
                self.folder.change(requeue, time.time() + delay, id)
        for row in self.folder.query(f"SELECT id FROM jobs WHERE NOT tidy AND NOT {OPEN}"):
            self.tidy(row["id"])


def _job(row: sqlite3.Row) -> Job:
    estimate = Estimate.model_validate_json(row["estimate"])
    return Job(
        **{name: row[name] for name in ("id", "status", "progress", "created", "started", "finished")},
        estimate=estimate,
        seconds_left=None if row["finished"] else estimate.seconds * (1 - row["progress"]),
        error=row["error"] and ProblemDocument.model_validate_json(row["error"]),
    )
