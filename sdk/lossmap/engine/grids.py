"""The values along each axis, and the limits on a grid's size."""

from collections.abc import Sequence
from math import isfinite, prod

import numpy as np

from lossmap.schema.request import Axis
from lossmap.settings import Settings
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError

# Points along an axis that gives no number, by the number of axes. Odd, so one lies at the centre.
_DEFAULT_POINTS = (201, 101, 31, 15, 9, 7, 5, 5)
_FEW_POINTS = (41, 21, 9, 5, 3, 3, 3, 3)


def grid_shape(axes: Sequence[Axis], surface: bool, settings: Settings, is_slow: bool) -> tuple[int, ...]:
    """The grid's shape, refused before anything is allocated if it is over a limit."""
    usual = (_FEW_POINTS if is_slow else _DEFAULT_POINTS)[len(axes) - 1]
    shape = tuple(len(axis.values) if axis.values else axis.num or usual for axis in axes)
    what, remedy = f"grid: {' × '.join(f'{size:,}' for size in shape)} is {{}} cells", "Use fewer points"
    instead = ", or set surface to false to get the argmin alone" if surface else ""
    settings.check("max_cells" if surface else "max_streamed_cells", prod(shape), what, remedy + instead)
    settings.check("max_axis_points", max(shape), "grid: an axis has {} points", remedy)
    return shape


def axis_values(axis: Axis) -> Array:
    """The points of an axis that has a range."""
    if axis.values is not None:
        return np.array(axis.values, dtype=np.float64)
    assert axis.start is not None and axis.stop is not None and axis.num is not None
    if not isfinite(axis.stop - axis.start):
        raise InputError(f"grid: the range of axis {axis.name!r} is too wide for float64. Narrow it.")
    return (np.geomspace if axis.scale == "log" else np.linspace)(axis.start, axis.stop, axis.num)
