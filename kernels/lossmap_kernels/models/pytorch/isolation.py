"""Evaluating a graph from outside in a child process, where a crash or a runaway harms nothing else.

Calls go to the child pickled, since this process made them. Answers come back as JSON and raw arrays.
"""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.errors import InputError, LimitError, LossmapError
from lossmap_kernels.models.pytorch.workload import Workload
from lossmap_kernels.threads import check_cancelled

TIMED_OUT = 1
"""The status with which Python's watchdog ends a process."""
AS_BEFORE = "as before"
"""Stands for the first argument of the last call, which is large and seldom changes."""

_MOST_IDLE = 2
_IDLE_SECONDS = 120
"""A child is kept this long for the next call, since importing PyTorch takes seconds."""


class Limits(NamedTuple):
    bytes: int
    """Beyond PyTorch itself and the data."""
    seconds: float
    """For one batch."""


class _Child:
    def __init__(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("LOSSMAP_")}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        command = [sys.executable, "-P", "-m", "lossmap_kernels.models.pytorch.child"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # A session of its own, so that Ctrl-C stops the server, which saves its job, and not the child.
        self.process = subprocess.Popen(command, env=environment, start_new_session=True, **pipes)
        self.owner: Callable[[], object] = lambda: None
        """Whose workload it holds."""
        self.expiry: threading.Timer | None = None
        self._answers: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="replay", daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as pipe, suppress(ValueError, TypeError, MemoryError):
            while answer := json.loads(pipe.readline(1 << 16)):
                if "shape" in answer:
                    values = answer["value"] = np.empty(answer["shape"], f"f{answer['itemsize']:d}")
                    if pipe.readinto(values.reshape(-1).view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
                        break
                self._answers.put(answer)
                answer = values = None  # type: ignore[assignment]
        self._answers.put(None)

    def ask(self, *call: Any) -> dict[str, Any] | None:
        """None if it has died."""
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):
            pickle.dump(call, self.process.stdin, protocol=5)
            self.process.stdin.flush()
        while True:
            with suppress(queue.Empty):
                return self._answers.get(timeout=0.05)
            check_cancelled()

    def end(self, patience: float = 0) -> int:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.stdin.close()  # type: ignore[union-attr]
        return self.process.wait()


_idle: list[_Child] = []
_choosing = threading.Lock()


def _take(owner: object) -> _Child:
    """The idle child that holds this owner's workload; else one that is done with; else a new one, or any."""
    with _choosing:
        living = [child for child in _idle if child.process.poll() is None]
        suited = [child for holder in (owner, None) for child in living if child.owner() is holder]
        if child := next(iter(suited or living[: len(living) >= _MOST_IDLE]), None):
            _idle.remove(child)
            child.expiry.cancel()  # type: ignore[union-attr]
    return child or _Child()


def _give_back(child: _Child) -> None:
    child.expiry = threading.Timer(_IDLE_SECONDS, _retire, [child])
    child.expiry.daemon = True
    with _choosing:
        _idle.append(child)
        child.expiry.start()
        spare = _idle[:-_MOST_IDLE]
    for each in spare:
        _retire(each)


def _retire(child: _Child) -> None:
    with _choosing:
        if child not in _idle:
            return
        _idle.remove(child)
    child.end()


class Isolated:
    """An `Evaluator` in a child process."""

    def __init__(self, workload: Workload, limits: Limits) -> None:
        self._workload, self._limits, self._lock = workload, limits, threading.Lock()
        self._last: object = None

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, first: object, *rest: object) -> Any:
        with self._lock:
            child = _take(self)
            try:
                answer: dict[str, Any] | None = {}
                if child.owner() is not self:
                    child.owner, self._last = lambda: None, None
                    answer = child.ask("load", self._workload, self._limits)
                if answer is not None and "error" not in answer:
                    child.owner = weakref.ref(self)
                    answer = child.ask(method, AS_BEFORE if first is self._last else first, *rest)
                    self._last = first
            except BaseException:
                child.end()
                raise
            if answer is None:
                raise self._death(child.end(patience=2))
            _give_back(child)
        if "error" in answer:
            raise (LimitError if answer["over_limit"] else InputError)(str(answer["error"]))
        return answer["value"]

    def _death(self, status: int) -> LossmapError:
        if status == TIMED_OUT:
            return LimitError(
                f"model.graph: one batch took over {self._limits.seconds:g} s (LOSSMAP_MAX_BATCH_SECONDS), "
                "so its replay was stopped. Use a smaller network or shorter rows."
            )
        if status > 0:
            return LossmapError(f"The process that replays graphs failed ({status}). See the server's log.")
        return InputError(
            f"model.graph: the process that replayed it crashed ({signal.strsignal(-status)}). Check the "
            "module with lossmap.compute, and that the server has the memory for it."
        )
