"""Compiling in the background, by running a small request once more on the back end that compiles."""

import atexit
import logging
import os
import threading
from collections.abc import Callable

from lossmap_kernels.errors import CancelledError
from lossmap_kernels.threads import cancellable, one_thread

LATER = "later"
"""In place of a back end's name: `numpy` now, and a rehearsal afterwards."""

_PAUSE = 0.05
"""Writing a kernel holds the GIL, so a few requests in a row are let through first."""

_log = logging.getLogger("lossmap")
_running: dict[threading.Thread, threading.Event] = {}


def is_rehearsing() -> bool:
    return bool(_running)


def rehearse(work: Callable[[], object]) -> None:
    """Nothing waits for it, and nothing rests on its outcome."""
    stop = threading.Event()

    def run() -> None:
        try:
            if not stop.wait(_PAUSE):
                with cancellable(stop), one_thread():
                    work()
        except CancelledError:
            pass
        except Exception:  # The request that next needs these kernels will meet it, and report it.
            _log.debug("a rehearsal failed", exc_info=True)
        finally:
            del _running[thread]

    thread = threading.Thread(target=run, name="lossmap-rehearsal", daemon=True)
    _running[thread] = stop
    thread.start()


def end_rehearsals() -> None:
    """It waits for at most one kernel. A process must neither end nor fork with a thread in the compiler."""
    for thread, stop in list(_running.items()):
        stop.set()
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join()


atexit.register(end_rehearsals)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=end_rehearsals, after_in_child=_running.clear)
