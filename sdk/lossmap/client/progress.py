"""A progress bar for a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from lossmap.client.resources import Job


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Callable[[Job], None]]:
    """Gives a function that shows a job's state. With `wanted` None, only a terminal or notebook shows it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    console = Console(stderr=True, force_terminal=wanted or None)
    shown = console.is_terminal or console.is_jupyter if wanted is None else wanted
    if not shown:
        yield lambda job: None
        return
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[left]}")
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task("queued", total=1, left="")

        def show(job: Job) -> None:
            left = f"{timedelta(seconds=round(job.seconds_left or 0))} left"
            bar.update(task, description=job.status, completed=job.progress, left=left, refresh=True)

        yield show
