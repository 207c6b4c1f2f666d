"""Names for the array types that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array in host memory."""

DeviceArray: TypeAlias = Any
"""An array of a back end's namespace: CuPy's on a GPU, NumPy's elsewhere."""

EPSILON = float(np.finfo(np.float64).eps)


def dots(first: Array, second: Array) -> Array:
    """The dot product of each pair of columns."""
    return np.vecdot(first.T, second.T)
