"""Finding the back ends that work on this machine."""

import logging
import threading
from importlib import import_module

import numpy as np

from lossmap_kernels.arrays import DeviceArray
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.errors import InputError, LossmapError
from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.threads import cancellable

NAMES = ("cuda", "cpu", "numpy")
"""In the order that `auto` prefers them."""

_log = logging.getLogger("lossmap")
_lock = fork_safe_lock()
_probed: dict[str, Backend | str] = {}


def _start(name: str) -> Backend | str:
    try:
        with cancellable(threading.Event()):  # The verdict outlives the request that happens to ask first.
            return import_module(f"{__name__}.{name}").start()
    except Exception as error:  # Drivers and compilers fail in ways that share no base class.
        kind = "" if isinstance(error, LossmapError) else f"{type(error).__name__}: "
        reason = kind + " ".join(str(error).split())[:300]
        _log.info("the %s back end is not available (%s)", name, reason)
        return reason


def probe(name: str) -> Backend | str:
    """The named back end once it has run a trial kernel, or else the reason why it cannot."""
    if name not in _probed:
        with _lock:
            _probed[name] = _probed.get(name) or _start(name)
    return _probed[name]


def is_started(name: str) -> bool:
    """Whether `probe` would answer at once."""
    return name in _probed


def get_backend(name: str = "auto") -> Backend:
    """The named back end; for `auto`, the fastest that works."""
    if name == "auto":
        return next(found for found in map(probe, NAMES) if isinstance(found, Backend))
    found = _probed.get(name) or probe(name)
    if isinstance(found, str):
        raise InputError(f"backend: {name!r} is not available here ({found}). Use 'auto'.")
    return found


def memory_of(array: DeviceArray) -> Backend:
    """A back end whose arrays are of this kind."""
    return get_backend("numpy" if isinstance(array, np.ndarray) else "cuda")


def explain_auto() -> str:
    """Which back end `auto` takes, and why."""
    chosen = get_backend()
    passed = [f"{name} is not available ({probe(name)})" for name in NAMES[: NAMES.index(chosen.name)]]
    return "; ".join([*passed, f"{chosen.name} runs on {chosen.device}"])
