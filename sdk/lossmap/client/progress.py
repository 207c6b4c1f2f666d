"""A progress bar for a job."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from lossmap.client.resources import Job


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Callable[[Job], None]]:
    """Gives a function that shows a job's state. With `wanted` None, only a terminal or notebook shows it."""
    if wanted is None:
        wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())

    def draw(line: str) -> None:
        if wanted:
            print(f"\r{line:70}", end="" if line else "\r", file=sys.stderr, flush=True)

    def show(job: Job) -> None:
        bar, left = "#" * round(30 * job.progress), timedelta(seconds=round(job.seconds_left or 0))
        draw(f"{job.status} [{bar:30}] {job.progress:.0%} {left} left")

    try:
        yield show
    finally:
        draw("")
