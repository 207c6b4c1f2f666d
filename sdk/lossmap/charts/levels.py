"""How loss becomes colour and height."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np
from numpy.typing import ArrayLike

from lossmap.charts.captions import number
from lossmap.charts.rulers import FAR, NARROW
from lossmap.charts.tracks import Track
from lossmap.charts.views import View
from lossmap_kernels.arrays import Array

BANDS = 18
_BEYOND = 1e3
_NOISE = 1e-13
_HUGE = 1e300
"""Greater losses are drawn as this, so that differences and margins do not overflow."""


def contour_levels(cells: Array) -> Array:
    """Ascending levels from the lowest cell to the highest, with round numbers between.

    Band k ends at the quantile (k / BANDS)². That spaces the rings of a bowl evenly, and spends as many on
    the valley whether the loss spans one decade or a hundred.
    """
    finite = np.sort(_finite(cells.ravel()))
    marks = finite[np.arange(BANDS + 1) ** 2 * (len(finite) - 1) // BANDS**2].tolist()
    levels = marks[:1]
    for mark in marks[1:]:
        # Ripples on a plateau, and rounding noise, get no contour of their own.
        if mark - levels[-1] > max(0.01 * (mark - levels[0]), _NOISE * abs(mark), 1 / _HUGE):
            levels.append(mark)
    if len(levels) == 1:
        return np.array([levels[0], levels[0] + _span(levels[0])])
    gaps = np.diff(levels)
    inner = map(_rounded, levels[1:-1], np.minimum(gaps[:-1], gaps[1:]) / 4)
    return np.array([levels[0], *inner, marks[-1]])


def _unit(step: float) -> float:
    """The largest of 1, 2, 5, 10… that is within a step."""
    power = float(f"1e{floor(log10(step))}")
    return power * next((times for times in (5, 2) if step >= times * power), 1)


def _rounded(value: float, step: float) -> float:
    unit = _unit(step)
    return float(f"{floor(value / unit + 0.5) * unit:.15g}")


def level_ticks(levels: Array) -> dict[int, str]:
    """The levels that a colour bar names, by their index."""
    ticks = range(1, len(levels) - 1, 2 if len(levels) > 10 else 1) or range(1)
    return {k: number(levels[k], 15 if k else 4) for k in ticks}


def band_position(cells: Array, levels: Array) -> Array:
    """The loss counted in bands: k at `levels[k]`. Between levels it follows the root of the excess loss,
    which is straight on the side of a bowl, so contours stay smooth on a coarse grid."""
    excess = np.sqrt(np.clip(cells, levels[0], levels[-1]) - levels[0])
    return np.interp(excess, np.sqrt(levels - levels[0]), np.arange(len(levels)))


@dataclass(frozen=True)
class Height:
    """The range of a loss axis."""

    low: float
    high: float
    log: bool
    base: float = 0
    """What a log axis measures from: zero, or a little below a lowest loss that is negative."""

    @property
    def is_extreme(self) -> bool:
        """Whether the losses are too vast, tiny or close for a renderer, which is then given `shares`."""
        size = max(abs(self.low), abs(self.high))
        least = self.low - self.base if self.log else size
        return least < 1 / FAR or size > FAR or self.high - self.low < NARROW * size

    def lift(self, loss: ArrayLike) -> Array:
        """The loss, or on a log axis the logarithm of its excess."""
        return np.log10(np.maximum(np.subtract(loss, self.base), 1e-308)) if self.log else np.asarray(loss)

    def shares(self, loss: ArrayLike) -> Array:
        """From 0 at `low` to 1 at `high`. What lies beyond is kept near enough to be clipped."""
        bottom, top = self.lift([self.low, self.high])
        with np.errstate(over="ignore"):
            return np.clip((self.lift(loss) - bottom) / (top - bottom), 0 if self.log else -_BEYOND, _BEYOND)

    def place(self, loss: ArrayLike) -> Array:
        """Where a loss is drawn on a flat chart. Zero sits on the floor of a log axis."""
        if self.is_extreme:
            return self.shares(loss)
        far = _BEYOND * (self.high - self.low)
        return np.clip(loss, self.low if self.log else self.low - far, self.high + far)

    def relief(self, loss: ArrayLike) -> Array:
        """The height in three dimensions, from 0 to 1."""
        return self.shares(loss).clip(0, 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Round losses, about evenly spaced, and their texts."""
        if self.log:
            bottom, top = self.lift([self.low, self.high]).tolist()
            if top - bottom > 3 and not self.base:
                losses = [
                    float(f"1e{k}") for k in range(ceil(bottom), floor(top) + 1, ceil((top - bottom) / 6))
                ]
            else:
                excesses = (10 ** np.linspace(bottom, top, 13)[1::2]).tolist()
                losses = [_rounded(self.base + excess, excess / 2) for excess in excesses]
        else:
            unit = _unit((self.high - self.low) / 3.5)
            losses = [
                _rounded(k * unit, unit) for k in range(ceil(self.low / unit), floor(self.high / unit) + 1)
            ]
        return [(loss, number(loss, 15)) for loss in sorted(set(losses)) if self.low <= loss <= self.high]


def height_scale(losses: Array) -> Height:
    """Linear while that shows the valley; else logarithmic, stopping short of any blow-up."""
    finite = np.sort(_finite(losses.ravel()))
    low, high = float(finite[0]), float(finite[-1])
    above = finite[finite > low]
    if high - low <= _NOISE * abs(low) + 1 / _HUGE:
        return _linear(low, high)
    lower, middle = float(above[len(above) // 10]), float(above[len(above) // 2])
    if high - low <= 30 * (middle - low) and high - low <= 1e4 * (lower - low):
        return Height(low, high, False)
    if low < 0:
        base = low - max((lower - low) / 30, -1e-12 * low)
        return Height(low, min(high, low + (middle - base) * 1e8), True, base)
    # An exact fit leaves a loss of zero or of rounding noise. It is drawn well below the rest, and no lower.
    bottom = max(low, min(float(above[0]) / 100, lower * 1e-6))
    return Height(bottom, min(high, middle * 1e8), True)


def curve_scale(views: Sequence[View]) -> Height:
    """It reaches down to the optimum, which may lie well below the cells."""
    best = views[0].land.optimum or views[0].land.argmin
    return height_scale(np.concatenate([[best.loss], *(view.cells for view in views)]))


def steps_scale(best: float, tracks: Sequence[Track]) -> Height:
    """It holds the best loss and every start. A run that blows up leaves through the top or the bottom."""
    every = [t.loss if t.test_loss is None else np.append(t.loss, t.test_loss) for t in tracks]
    sound = [own for t, own in zip(tracks, every, strict=True) if t.status != "diverged"]
    starts = [series[:1] for t in tracks for series in (t.loss, t.test_loss) if series is not None]
    held = _finite([best], *starts)
    shown = _finite(held, *(sound or every))
    room = 99 * float(np.abs(held).max())
    high = min(float(shown.max()), float(held.max()) + room) if room else float(shown.max())
    low = float(shown.min()) if sound else max(float(shown.min()), float(held.min()) - room)
    if high - low <= 19 * abs(low):
        return _linear(low, high)
    if low < 0:
        return Height(low, high, True, 1.1 * low)
    return Height(float(shown[shown > 0].min(initial=high / 20)), high, True)


def _finite(*parts: ArrayLike) -> Array:
    losses = np.concatenate(parts, dtype=float)
    return losses[np.isfinite(losses)].clip(-_HUGE, _HUGE)


def _linear(low: float, high: float) -> Height:
    """Losses that differ only by rounding are drawn level."""
    return Height(low, high if high - low > _NOISE * abs(low) + 1 / _HUGE else low + _span(low), False)


def _span(loss: float) -> float:
    """A range for a surface that is level."""
    return abs(loss) if abs(loss) > 1 / _HUGE else 1


def lowest_quarter(relief: Array) -> tuple[int, int]:
    """Its half of each axis. A camera looks in over it, so that no wall hides the valley."""
    halves = np.array_split(np.nan_to_num(relief), 2)
    means = [[part.mean() for part in np.array_split(half, 2, axis=1)] for half in halves]
    return divmod(int(np.round(means, 3).argmin()), 2)  # Rounded, so that noise breaks no tie.
