"""Which jobs run now, within the limits on their number and on memory.

The oldest job is the host, and always has a seat. The others are guests, which claim their memory as requests
do. A free seat goes to the job that has run least. If there is none, the latest guest gives way to a job that
has run less than half as long. So nothing rests on an estimate, and little work is ever done twice.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from lossmap import UnavailableError
from lossmap.client.resources import ProblemDocument
from lossmap.progress import Progress
from lossmap_service.jobs.queue import OpenJob
from lossmap_service.memory import Claim, Memory

_LEAST_SECONDS = 1
"""For which a guest keeps its seat."""


@dataclass
class Attempt:
    """A job, from when it takes a seat until its thread ends."""

    job: OpenJob
    progress: Progress
    claim: Claim
    is_guest: bool
    began: float = field(default_factory=time.monotonic)
    stop: threading.Event = field(default_factory=threading.Event)
    error: ProblemDocument | None = None
    """Shown to callers while a full disk keeps it out of the database."""

    @property
    def seconds_run(self) -> float:
        return self.job.seconds_run + time.monotonic() - self.began


class Seats:
    """Its caller holds a lock."""

    def __init__(self, most: int, memory: Memory) -> None:
        self._most, self._memory = most, memory
        self._guests_bytes = memory.limit // 2  # The rest is for requests.
        self.taken: dict[str, Attempt] = {}

    def next(self, jobs: Sequence[OpenJob]) -> OpenJob | None:
        """Of the jobs that are due, oldest first, one that may start now. It may tell a guest to give way."""
        waiting = self._waiting(jobs)
        if not self._has_host:
            oldest = next((job for job in jobs if job.id in self.taken or job.id in waiting), None)
            if oldest is None or oldest.id in waiting:
                return oldest
            self.taken[oldest.id].is_guest = False
            self.taken[oldest.id].claim.release()
        possible = (job for job in waiting.values() if job.memory <= self._guests_bytes)
        first = min(possible, key=lambda job: (job.seconds_run, job.estimated_seconds), default=None)
        if first is None or self._has_room(first):
            return first
        guests = [attempt for attempt in self.taken.values() if attempt.is_guest]
        if guests and guests[-1].seconds_run > 2 * first.seconds_run + _LEAST_SECONDS:
            guests[-1].stop.set()
        return None

    @property
    def _has_host(self) -> bool:
        return not all(attempt.is_guest for attempt in self.taken.values())

    def _waiting(self, jobs: Sequence[OpenJob]) -> dict[str, OpenJob]:
        """Jobs that ran when the process died are tried one at a time, so that the blame falls rightly."""
        is_trying = any(job.attempts > 1 for job in jobs if job.id in self.taken)
        return {job.id: job for job in jobs if job.id not in self.taken and not (is_trying and job.attempts)}

    def _has_room(self, job: OpenJob) -> bool:
        claimed = sum(attempt.claim.size for attempt in self.taken.values())
        return len(self.taken) < self._most and claimed + job.memory <= self._guests_bytes

    def take(self, job: OpenJob) -> Attempt | None:
        """None while requests hold the memory."""
        is_guest = self._has_host
        attempt = Attempt(job, Progress(job.estimated_seconds), Claim(self._memory), is_guest)
        try:
            attempt.claim.add(job.memory * is_guest, "job", "Wait")
        except UnavailableError:
            return None
        self.taken[job.id] = attempt
        return attempt

    def leave(self, id: str) -> None:
        self.taken.pop(id).claim.release()
