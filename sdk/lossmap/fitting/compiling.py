"""Whether a request repays compiling its kernels."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

COMPILE_SECONDS = 0.025
"""About what one kernel takes to compile."""

_TINY_SECONDS = 3e-4
_REMEMBERED = 1024

_spent: OrderedDict[Hashable, float] = OrderedDict()
_lock = threading.Lock()


def repays(formula: Hashable, numpy_seconds: float, kernels: int) -> bool:
    """True once NumPy would have spent as long on this formula, over all its requests, as compiling takes.

    So a lone small request pays for no compile, and a stream of them costs at most twice the least it could.
    """
    with _lock:
        spent = _spent.get(formula, 0)
    return numpy_seconds > _TINY_SECONDS and spent + numpy_seconds > kernels * COMPILE_SECONDS


def charge(formula: Hashable, numpy_seconds: float) -> None:
    with _lock:
        _spent[formula] = _spent.pop(formula, 0) + numpy_seconds
        if len(_spent) > _REMEMBERED:
            _spent.popitem(last=False)
