"""The record of each job, and every change of its state."""

import secrets
import shutil
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lossmap import InputError, Landscape, NotFoundError
from lossmap.client.resources import Job, JobStatus, ProblemDocument
from lossmap.engine.computation import Computation
from lossmap.schema.reply import Estimate
from lossmap.schema.request import Request
from lossmap.tables import Table, open_table, save_table
from lossmap.tables.table import NO_DATA
from lossmap_service.jobs.results import is_plausible_result, open_result
from lossmap_service.problems import RefusalError
from lossmap_service.settings import ServiceSettings
from lossmap_service.store.disk import make_durable, size_of
from lossmap_service.store.folder import Folder
from lossmap_service.store.manifests import Manifest, Manifests, seal
from lossmap_service.store.uploads import Uploads

OPEN = "status IN ('queued', 'running')"

_ADD = """
INSERT INTO jobs
    (id, status, request, estimate, backend, idempotency_key, fingerprint, bytes, memory, created)
    VALUES (?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?)
"""


class Retry(NamedTuple):
    """What tells a repeated submission from a new one."""

    key: str
    fingerprint: str


@dataclass
class Records:
    folder: Folder
    manifests: Manifests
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
        if request.dataset is not None and not own.exists() and self.manifests.get(own) is None:
            return self.uploads.table(request.dataset)
        if not self.manifests.is_sound(own, lambda: open_table(own).rows > 0):
            raise _damaged(id, "data")
        return open_table(own)

    def result(self, id: str) -> Landscape:
        """Of a job that is done."""
        home = self.home(id)
        if self.manifests.is_sound(home, lambda: is_plausible_result(home)):
            with suppress(FileNotFoundError):
                return open_result(home)
        self.row(id)  # It may just have been deleted.
        raise _damaged(id, "result")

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
        self, request: Request, table: Table | None, computation: Computation, retry: Retry | None
    ) -> str:
        """Queue a job, with its own copy of a table that is no stored data set."""
        id, estimate = secrets.token_hex(12), computation.estimate
        self._check_room(estimate.bytes)
        text = request.model_dump_json(exclude={"data"}, exclude_unset=True)
        memory = estimate.bytes + computation.working_bytes + self.uploads.weights_bytes(request)
        with self.folder.draft() as draft:
            if table is not None:
                save_table(table, draft / "table")
            manifest = None if table is None else seal(draft / "table")
            make_durable(draft)
            size = size_of(draft) + estimate.bytes
            with self.folder.lock:
                if earlier := self.earlier(retry):
                    return earlier
                self._check_room(size)
                with self.folder.placing(draft, self.home(id)) as database:
                    work = text, estimate.model_dump_json(), computation.backend
                    database.execute(_ADD, (id, *work, *(retry or (None, None)), size, memory, time.time()))
                    self.uploads.link(request, id, with_dataset=table is None)
                    if manifest is not None:
                        self.manifests.record(self.home(id) / "table", manifest)
        return id

    def _check_room(self, size: int) -> None:
        self.folder.check_room(size)
        most = self.settings.max_queued_jobs
        if self.folder.query(f"SELECT count(*) FROM jobs WHERE {OPEN}")[0][0] >= most:
            cause = f"{most:,} jobs are waiting (LOSSMAP_MAX_QUEUED_JOBS)"
            raise RefusalError(429, "busy", f"job: {cause}. Try again when some have ended.")

    def finish(self, id: str, result: Manifest) -> None:
        with self.folder.transaction():
            if self.folder.query(f"SELECT 1 FROM jobs WHERE id = ? AND {OPEN}", id):
                self.manifests.record(self.home(id), result)
        self.end(id, "done")

    def end(self, id: str, status: JobStatus, error: ProblemDocument | None = None) -> None:
        """The first ending stands: a job that is cancelled as it finishes stays cancelled."""
        change = "UPDATE jobs SET status = ?, error = ?, finished = ?, progress = max(progress, ?)"
        ending = status, error and error.model_dump_json(), time.time(), status == "done"
        self.folder.change(f"{change} WHERE id = ? AND {OPEN}", *ending, id)

    def tidy(self, id: str) -> None:
        """Remove what a job that has ended, or been deleted, no longer needs."""
        home = self.home(id)
        match [row["status"] for row in self.folder.query("SELECT status FROM jobs WHERE id = ?", id)]:
            case []:
                self.folder.clear(home)
            case ["done"]:
                self._keep_only_result(home)
                self._note_tidy(id)
            case ["failed" | "cancelled"]:
                shutil.rmtree(home, ignore_errors=True)
                self._note_tidy(id)

    def _keep_only_result(self, home: Path) -> None:
        if result := self.manifests.get(home):
            for path in home.glob("*"):
                if path.is_file() and path.name not in result:
                    path.unlink(missing_ok=True)

    def _note_tidy(self, id: str) -> None:
        self.folder.change("DELETE FROM tiles WHERE job = ?", id)
        tidied = "UPDATE jobs SET bytes = ?, state_bytes = 0, tidy = 1 WHERE id = ?"
        self.folder.change(tidied, size_of(self.home(id)), id)
        self.folder.keep_reserve()

    def delete(self, id: str) -> None:
        self.folder.change("DELETE FROM jobs WHERE id = ?", id)

    def ended_before(self, moment: float) -> list[str]:
        return [row["id"] for row in self.folder.query("SELECT id FROM jobs WHERE finished < ?", moment)]


def _damaged(id: str, part: str) -> RefusalError:
    cause = f"the server's copy of the {part} of job {id} is damaged"
    return RefusalError(409, "damaged", f"job: {cause}. Delete the job and submit it again.")


def _job(row: sqlite3.Row) -> Job:
    estimate = Estimate.model_validate_json(row["estimate"])
    return Job(
        **{name: row[name] for name in ("id", "status", "progress", "created", "started", "finished")},
        estimate=estimate,
        seconds_left=None if row["finished"] else estimate.seconds * (1 - row["progress"]),
        error=row["error"] and ProblemDocument.model_validate_json(row["error"]),
    )
