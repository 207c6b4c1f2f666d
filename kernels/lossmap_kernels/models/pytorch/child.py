"""The process that `isolation` starts: it answers calls to one `Evaluator` at a time, within limits."""

import faulthandler
import json
import os
import pickle
import queue
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from lossmap_kernels.errors import LimitError, LossmapError
from lossmap_kernels.models.pytorch.isolation import AS_BEFORE, Limits

_BROKEN = 2


def _limit_memory(more: int | None) -> None:
    """Allocations fail once the process has grown by so many bytes. Only Linux counts them all."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        soft = hard if more is None else pages * resource.getpagesize() + more
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _listen(calls: queue.SimpleQueue[tuple[Any, ...]]) -> None:
    """The end of the input is the end of the parent, however busy this process is."""
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(_BROKEN)


def _answer(pipe: IO[bytes], value: Any) -> None:
    if isinstance(value, np.ndarray):
        pipe.write(json.dumps({"shape": value.shape, "itemsize": value.itemsize}).encode() + b"\n")
        pipe.write(np.ascontiguousarray(value).data)
    else:
        refusal = {"error": str(value)[:2000], "over_limit": isinstance(value, LimitError)}
        pipe.write(json.dumps(refusal if isinstance(value, Exception) else {"value": value}).encode() + b"\n")
    pipe.flush()


def serve(pipe: IO[bytes]) -> None:
    calls: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()
    from lossmap_kernels.models.pytorch.evaluator import Evaluator

    evaluator, limits, last = None, Limits(0, 0), None

    def tick() -> None:
        faulthandler.dump_traceback_later(limits.seconds, exit=True)

    while True:
        method, first, *rest = calls.get()
        value: Any = None
        try:
            if method == "load":
                evaluator, limits, last = None, rest[0], None
                evaluator = Evaluator(replace(first, before_batch=tick))
            else:
                last = last if isinstance(first, str) and first == AS_BEFORE else first
                _limit_memory(limits.bytes)
                tick()
                value = getattr(evaluator, method)(last, *rest)
        except LossmapError as error:
            value = type(error)(str(error))  # Without the traceback, which holds the activations.
        faulthandler.cancel_dump_traceback_later()
        _limit_memory(None)
        _answer(pipe, value)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    with suppress(OSError):  # If the machine runs out of memory, this process goes first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        serve(answers)
    except BaseException:
        traceback.print_exc()
        os._exit(_BROKEN)
