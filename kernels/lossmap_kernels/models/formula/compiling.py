"""Whether a request repays compiling its kernels, and whether it should wait for them."""

from collections.abc import Hashable
from dataclasses import dataclass

from cachetools import LRUCache

from lossmap_kernels.backends.rehearsal import LATER, end_rehearsals, is_rehearsing
from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.symbolic.graph import Node, walk

COMPILE_SECONDS = 0.025
"""About what one kernel takes to compile on the host, and what every further 50 nodes of a formula add."""

_TINY_SECONDS = 3e-4
_SOON, _LONG, _PATIENCE = 0.05, 0.5, 8
"""As multiples of compiling: NumPy's time before a rehearsal, for one request during it, and for all."""


@dataclass
class _Record:
    spent: float = 0
    is_rehearsed: bool = False
    is_compiled: bool = False


_records: LRUCache[Node, _Record] = LRUCache(1024)
_gains: LRUCache[Hashable, float] = LRUCache(1024)
_lock = fork_safe_lock()


def compile_seconds(operations: int, kernels: int, each: float = 0) -> float:
    """`each` is what a small kernel was seen to take, if not on the host. No operations need no compiling."""
    return kernels * (each or COMPILE_SECONDS) * max(operations > 0, operations / 50)


def has_repaid(what: Hashable, gain: float, cost: float) -> bool:
    """Whether something that costs once would by now have gained more than that, in this process."""
    with _lock:
        _gains[what] = _gains.get(what, 0) + gain
        return _gains[what] >= cost


def backend_for(formula: Node, numpy_seconds: float, kernels: int) -> str:
    """A request waits for the compiler if that alone repays it. Else a rehearsal follows it.

    Only a request that would take NumPy a good part of the compile does not stay there while that goes on.
    """
    if numpy_seconds <= _TINY_SECONDS:
        return "numpy"
    cost = compile_seconds(len(walk([formula])), kernels)
    with _lock:
        record = _records.setdefault(formula, _Record())
        record.spent += numpy_seconds
        is_due = record.is_rehearsed and (numpy_seconds > _LONG * cost or not is_rehearsing())
        takes_over = is_due and not record.is_compiled
        record.is_compiled |= is_due or numpy_seconds > cost or record.spent > _PATIENCE * cost
        if not record.is_compiled:
            if record.is_rehearsed or record.spent <= _SOON * cost or is_rehearsing():
                return "numpy"
            record.is_rehearsed = True
            return LATER
    if takes_over:
        end_rehearsals()  # Or both would compile the same kernels.
    return "auto"
