"""Whether a request repays compiling its kernels, and whether it should wait for them."""

from collections.abc import Hashable
from typing import Literal

from cachetools import LRUCache

from lossmap_kernels.backends import is_started
from lossmap_kernels.backends.rehearsal import LATER, end_rehearsals, is_rehearsing
from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.symbolic.graph import Node, walk

COMPILE_SECONDS = 0.016
"""About what one kernel takes to compile on the host, and what every further 50 nodes of a formula add."""

_TINY_SECONDS = 3e-4
_CALLS = 4
"""How many people make with one formula."""
_LOADING_SECONDS = 0.05
"""Of the compiler. Many a process makes one request, so that alone must repay them."""
_SLIGHT, _PATIENCE = 0.03, 4
"""As multiples of compiling: NumPy's time that is not worth a rehearsal, and the most that it gets in all."""

_totals: LRUCache[Hashable, float] = LRUCache(2048)
_stages: LRUCache[Node, Literal["rehearsed", "compiled"]] = LRUCache(1024)
_lock = fork_safe_lock()


def compile_seconds(operations: int, kernels: int, each: float = 0) -> float:
    """`each` is what a small kernel was seen to take, if not on the host. No operations need no compiling."""
    return kernels * (each or COMPILE_SECONDS) * max(operations > 0, operations / 50)


def total_gain(what: Hashable, gain: float) -> float:
    """What something that costs once would by now have gained in this process, this much included."""
    with _lock:
        _totals[what] = total = _totals.get(what, 0) + gain
    return total


def is_compiled(formula: Node) -> bool:
    with _lock:
        return _stages.get(formula) == "compiled"


def backend_for(formula: Node, numpy_seconds: float, kernels: int) -> str:
    """A request waits for the compiler if a few like it repay that. Else a rehearsal follows it.

    One that comes before the rehearsal has ended is from a loop, so it waits too unless it is very small.
    """
    if numpy_seconds <= _TINY_SECONDS:
        return "numpy"
    cost = compile_seconds(len(walk([formula])), kernels)
    share, spent = numpy_seconds / cost, total_gain(formula, numpy_seconds) / cost
    enough = cost / _CALLS if is_started("cpu") else cost + _LOADING_SECONDS
    repays = numpy_seconds > enough or spent > _PATIENCE
    with _lock:
        stage = _stages.get(formula)
        is_due = stage == "rehearsed" and (share > _SLIGHT or not is_rehearsing())
        if not (stage == "compiled" or is_due or repays):
            if stage or spent <= _SLIGHT or is_rehearsing():
                return "numpy"
            _stages[formula] = "rehearsed"
            return LATER
        _stages[formula] = "compiled"
    if stage == "rehearsed":
        end_rehearsals()  # Or both would compile the same kernels.
    return "auto"
