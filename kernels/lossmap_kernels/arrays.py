"""Names for the array types that cross module boundaries."""

import weakref
from collections.abc import Hashable
from ctypes import addressof, c_char
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array in host memory."""

DeviceArray: TypeAlias = Any
"""An array of a back end's namespace: CuPy's on a GPU, NumPy's elsewhere."""

EPSILON = float(np.finfo(np.float64).eps)

_lasting: dict[int, Hashable] = {}


def declare_lasting(array: Array, name: Hashable) -> None:
    """A promise that a contiguous array never changes, and that any other of this name has the same bytes.

    A GPU may then keep its copy for later requests. Being read-only is no such promise.
    """
    _lasting[id(array)] = name
    weakref.finalize(array, _lasting.pop, id(array), None)


def lasting_name(view: Array) -> Hashable | None:
    """What identifies the values of a lasting array, or of a view of one."""
    whole: Any = view
    while isinstance(whole, np.ndarray):
        if id(whole) in _lasting:
            start = view.ctypes.data - whole.ctypes.data
            return _lasting[id(whole)], start, view.shape, view.strides, view.dtype.str
        whole = whole.base
    return None


def address(array: Any) -> int:
    """Of a contiguous array's first value. Where ctypes can borrow it, that takes a fifth of the time."""
    return addressof(c_char.from_buffer(array)) if array.size and array.flags.writeable else array.ctypes.data


def dots(first: Array, second: Array) -> Array:
    """The dot product of each pair of columns."""
    return np.vecdot(first.T, second.T)


def extremes(values: Array) -> tuple[float, float]:
    """The least and the most. On an axis's few values this takes a third of the time of `min` and `max`."""
    return values.item(values.argmin()), values.item(values.argmax())


def fair_order(values: Array) -> Array:
    """Ascending, with ties in a seeded shuffle: a file's own order may follow the target."""
    order = np.argsort(values)
    if np.diff(values[order]).all():
        return order
    shuffled = np.random.default_rng(0).permutation(len(values))
    return shuffled[np.argsort(values[shuffled], kind="stable")]


def nudged(loss: Any, share: Any) -> Any:
    """Higher by a share of its size, whatever its sign."""
    return loss * (1 + share * np.sign(loss))


def or_worst(losses: Array) -> Array:
    """With infinity for whatever is not finite, so that it sorts last and loses every comparison."""
    return np.where(np.isfinite(losses), losses, np.inf)


def with_values(point: Array, k: int, values: Array) -> Array:
    """Copies of a point, with each of the values for one parameter."""
    points = np.repeat(point[:, None], len(values), axis=1)
    points[k] = values
    return points
