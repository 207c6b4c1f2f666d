"""The jobs that have not ended, and the count of their attempts."""

import time
from typing import NamedTuple

from lossmap_service.jobs.records import OPEN, Records
from lossmap_service.problems import problem

_REQUEUE = """
UPDATE jobs SET status = 'queued', attempts = max(0, attempts - 1), seconds_run = ?, not_before = ?
    WHERE id = ? AND status = 'running'
"""


class OpenJob(NamedTuple):
    """What decides when a job runs."""

    id: str
    attempts: int
    """Since it last saved anything new."""
    memory: int
    seconds_run: float
    estimated_seconds: float


class Queue:
    def __init__(self, records: Records) -> None:
        self._records, self._folder = records, records.folder

    def due(self) -> list[OpenJob]:
        """Oldest first, with those that are running."""
        fields = "id, attempts, memory, seconds_run, json_extract(estimate, '$.seconds')"
        due = f"SELECT {fields} FROM jobs WHERE {OPEN} AND not_before <= ? ORDER BY rowid"
        return [OpenJob(*row) for row in self._folder.query(due, time.time())]

    def start(self, id: str) -> bool:
        """Mark a job as running, unless it has ended. The attempt counts until it saves new work."""
        change = "UPDATE jobs SET status = 'running', attempts = attempts + 1, started = coalesce(started, ?)"
        return bool(self._folder.change(f"{change} WHERE id = ? AND {OPEN}", time.time(), id))

    def requeue(self, id: str, seconds_run: float, delay: float = 0) -> None:
        """Put back a job that was stopped through no fault of its own."""
        self._folder.change(_REQUEUE, seconds_run, time.time() + delay, id)

    def recover(self) -> None:
        """At start: deal with the jobs that were running when the last process died."""
        running = self._folder.query("SELECT id, attempts FROM jobs WHERE status = 'running'")
        # Beside others, a job may have saved nothing only because it was waiting for its turn.
        most = self._records.settings.max_job_attempts * (1 if len(running) == 1 else 2)
        for id, attempts in running:
            if attempts >= most:
                detail = (
                    f"job: the server's process died {attempts} times in a row while running it "
                    "(LOSSMAP_MAX_JOB_ATTEMPTS), perhaps for lack of memory. Use fewer rows or cells."
                )
                self._records.end(id, "failed", problem(500, "crashed", detail))
            else:
                # A suspect waits longer each time. Other jobs get their turn, and a run of deaths from some
                # other cause does not use up its attempts.
                delay = 0 if attempts < 2 else 2 ** min(attempts - 1, 6)
                requeue = "UPDATE jobs SET status = 'queued', not_before = ? WHERE id = ?"
                self._folder.change(requeue, time.time() + delay, id)
        for row in self._folder.query(f"SELECT id FROM jobs WHERE NOT tidy AND NOT {OPEN}"):
            self._records.tidy(row["id"])
