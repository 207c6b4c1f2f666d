"""Where a parameter's values are drawn along an axis."""

from dataclasses import dataclass
from math import floor, log10

import numpy as np
from numpy.typing import ArrayLike

from lossmap.charts.captions import number
from lossmap_kernels.arrays import Array

FAR = 1e30
"""Renderers multiply coordinates, some in single precision, so none may be beyond this or its inverse."""
NARROW = 1e-9
"""Ticks cannot tell apart the ends of a range that is narrower than this share of its size."""


@dataclass(frozen=True)
class Ruler:
    """A value is its own place, unless the range is too vast, tiny or narrow for a renderer.

    Such a range is drawn on a linear axis of (value − origin) / unit, or else of exponents.
    """

    log: bool = False
    origin: float = 0
    unit: float = 1
    exponents: bool = False
    """The places are log10(value / unit), where `unit` is the values' sign."""

    def place(self, values: ArrayLike) -> Array:
        with np.errstate(all="ignore"):
            scaled = np.subtract(values, self.origin) / self.unit
            return np.log10(scaled) if self.exponents else scaled

    def label(self, name: str) -> str:
        if self.exponents:
            return f"log10({'−' * (self.unit < 0)}{name})"
        if self.origin:
            origin = repr(abs(self.origin)).removesuffix(".0").replace("+", "").replace("-", "−")
            name = f"({name} {'−' if self.origin > 0 else '+'} {origin})"
        return name if self.unit == 1 else f"{name} / {number(self.unit)}"


def ruler(low: float, high: float, log: bool) -> Ruler:
    least, size = sorted((abs(low), abs(high)))
    if high - low < NARROW * size:
        return Ruler(origin=low, unit=_power_below(high - low))
    if log and (size > FAR or least < 1 / FAR):
        return Ruler(unit=1 if low > 0 else -1, exponents=True)
    return Ruler(log) if 1 / FAR <= size <= FAR else Ruler(unit=_power_below(size))


def _power_below(size: float) -> float:
    return float(f"1e{max(floor(log10(size)), -307)}") if size else 1
