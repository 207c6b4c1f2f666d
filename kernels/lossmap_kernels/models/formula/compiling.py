"""Whether a request repays compiling its kernels."""

import threading
from collections import OrderedDict

from lossmap_kernels.symbolic.graph import Node, walk

COMPILE_SECONDS = 0.025
"""About what one kernel takes to compile, and what every further 50 nodes of a formula add."""

_TINY_SECONDS = 3e-4
_REMEMBERED = 1024

_spent: OrderedDict[Node, float] = OrderedDict()
_lock = threading.Lock()


def repays(formula: Node, numpy_seconds: float, kernels: int) -> bool:
    """True once NumPy would have spent as long on this formula, over all its requests, as compiling takes.

    So a lone small request pays for no compile, and a stream of them costs at most twice the least it could.
    """
    with _lock:
        spent = _spent[formula] = _spent.pop(formula, 0) + numpy_seconds
        if len(_spent) > _REMEMBERED:
            _spent.popitem(last=False)
    if numpy_seconds <= _TINY_SECONDS:
        return False
    return spent > kernels * COMPILE_SECONDS * max(1, len(walk([formula])) / 50)
