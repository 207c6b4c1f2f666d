"""A progress bar for a job or a computation."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Callable[[str, float, float | None], None]]:
    """Gives a function that shows a status, the share done and the seconds left.

    With `wanted` None, only a terminal or a notebook shows it.
    """
    if wanted is None:
        wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())

    def draw(line: str) -> None:
        if wanted:
            print(f"\r{line:70}", end="" if line else "\r", file=sys.stderr, flush=True)

    def show(status: str, share: float, seconds_left: float | None) -> None:
        left = "" if seconds_left is None else f" {timedelta(seconds=round(seconds_left))} left"
        draw(f"{status} [{'#' * round(30 * share):30}] {share:.0%}{left}")

    try:
        yield show
    finally:
        draw("")
