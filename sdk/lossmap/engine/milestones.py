"""Progress and resuming for a stage of refits, which has neither tiles nor a known number of steps."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.sweep import Execution

_TICK_SECONDS = 0.2
"""A stage that is shorter shows no progress, and is not worth saving."""


def kept_fit(execution: Execution, stage: str, seconds: float, find: Callable[[], Fit]) -> Fit:
    """The fit that an earlier attempt found, or else a new one. `seconds` is its part of the estimate."""
    if state := execution.recall(stage):
        execution.advance(seconds)
        return Fit(*(state[name].copy() for name in Fit._fields))
    began = time.monotonic()
    with progressing(execution, seconds):
        fit = find()
    if time.monotonic() - began > _TICK_SECONDS:
        execution.remember(stage, fit._asdict, now=True)
    return fit


@contextmanager
def progressing(execution: Execution, seconds: float) -> Iterator[None]:
    """At the estimated pace, and ever slower, so that the end is not reached before the work's."""
    if seconds <= _TICK_SECONDS:
        yield
        execution.advance(seconds)
        return
    left, done = seconds, threading.Event()

    def tick() -> None:
        nonlocal left
        while not done.wait(_TICK_SECONDS):
            execution.advance(step := left * _TICK_SECONDS / (seconds + _TICK_SECONDS))
            left -= step

    ticker = threading.Thread(target=tick, name="lossmap-progress", daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
    execution.advance(left)
