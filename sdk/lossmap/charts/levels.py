"""How loss becomes colour and height."""

from dataclasses import dataclass
from math import floor, log10

import numpy as np
from numpy.typing import ArrayLike

from lossmap.charts.captions import number
from lossmap_kernels.arrays import Array

BANDS = 18


def contour_levels(cells: Array) -> Array:
    """Ascending levels from the lowest cell to the highest, with round numbers between.

    Band k ends at the quantile (k / BANDS)². That spaces the rings of a bowl evenly, and spends as many on
    the valley whether the loss spans one decade or a hundred.
    """
    finite = np.sort(cells[np.isfinite(cells)])
    marks = finite[np.arange(BANDS + 1) ** 2 * (len(finite) - 1) // BANDS**2].tolist()
    levels = marks[:1]
    for mark in marks[1:]:
        # Ripples on a plateau, and rounding noise, get no contour of their own.
        if mark - levels[-1] > max(0.01 * (mark - levels[0]), 1e-13 * abs(mark)):
            levels.append(mark)
    if len(levels) == 1:
        return np.array([levels[0], levels[0] + (abs(levels[0]) or 1)])
    gaps = np.diff(levels)
    inner = map(_rounded, levels[1:-1], np.minimum(gaps[:-1], gaps[1:]) / 4)
    return np.array([levels[0], *inner, marks[-1]])


def _rounded(value: float, step: float) -> float:
    unit = 10.0 ** floor(log10(step))
    unit *= 5 if step >= 5 * unit else 1
    return float(f"{floor(value / unit + 0.5) * unit:.15g}")


def level_ticks(levels: Array) -> dict[int, str]:
    """The levels that a colour bar names, by their index."""
    ticks = range(1, len(levels) - 1, 2 if len(levels) > 10 else 1) or range(1)
    return {k: number(levels[k], 15 if k else 4) for k in ticks}


def band_position(cells: Array, levels: Array) -> Array:
    """The loss counted in bands: k at `levels[k]`. Between levels it follows the root of the excess loss,
    which is straight on the side of a bowl, so contours stay smooth on a coarse grid."""
    excess = np.sqrt(np.maximum(cells - levels[0], 0))
    return np.interp(excess, np.sqrt(levels - levels[0]), np.arange(len(levels)))


@dataclass(frozen=True)
class Height:
    """The range of a loss axis."""

    low: float
    high: float
    log: bool
    base: float = 0
    """What a log axis measures from: zero, or a little below a lowest loss that is negative."""

    def lift(self, loss: ArrayLike) -> Array:
        """The height at which a loss is drawn."""
        clipped = np.clip(loss, self.low, self.high)
        return self.log_excess(clipped) if self.log else clipped

    def log_excess(self, loss: ArrayLike) -> Array:
        return np.log10(np.maximum(np.subtract(loss, self.base), 1e-300))

    def ticks(self) -> list[float]:
        """Round losses, about evenly spaced on a log axis that has a `base`."""
        bottom, top = self.lift([self.low, self.high])
        excesses = 10 ** (bottom + (top - bottom) * np.linspace(0.04, 0.96, 6))
        ticks = {_rounded(self.base + excess, excess / 2) for excess in excesses.tolist()}
        return sorted(tick for tick in ticks if self.low <= tick <= self.high)

    def relief(self, cells: Array) -> Array:
        """Heights from 0 to 1."""
        bottom, top = self.lift([self.low, self.high])
        return np.nan_to_num((self.lift(cells) - bottom) / (top - bottom))


def height_scale(losses: Array) -> Height:
    """Linear while that shows the valley; else logarithmic, stopping short of any blow-up."""
    finite = np.sort(losses[np.isfinite(losses)])
    low, high = float(finite[0]), float(finite[-1])
    above = finite[finite > low]
    if not len(above):
        return Height(low, low + (abs(low) or 1), False)
    lower, middle = float(above[len(above) // 10]), float(above[len(above) // 2])
    if high - low <= 30 * (middle - low) and high - low <= 1e4 * (lower - low):
        return Height(low, high, False)
    if low < 0:
        base = low - max((lower - low) / 30, -1e-12 * low)
        return Height(low, min(high, low + (middle - base) * 1e8), True, base)
    # An exact fit leaves a loss of zero or of rounding noise. It is drawn well below the rest, and no lower.
    bottom = max(low, min(float(above[0]) / 100, lower * 1e-6))
    return Height(bottom, min(high, middle * 1e8), True)


def steps_scale(losses: Array, sound: Array, all_diverged: bool) -> Height:
    """For descents. The `sound` losses set it, and a diverged run leaves through the top or the bottom."""
    losses, sound = losses[np.isfinite(losses)], sound[np.isfinite(sound)]
    room = 99 * np.abs(sound).max() * all_diverged
    low, high = float(max(losses.min(), sound.min() - room)), float(min(losses.max(), sound.max() + room))
    if high - low <= 19 * abs(low):
        return Height(low, high if high > low else low + (abs(low) or 1), False)
    if low < 0:
        return Height(low, high, True, low - max(-low / 10, high * 1e-16))
    return Height(max(losses[losses > 0].min(initial=high / 20), high * 1e-16), high, True)


def lowest_quarter(relief: Array) -> tuple[int, int]:
    """Its half of each axis. A camera looks in over it, so that no wall hides the valley."""
    means = [[part.mean() for part in np.array_split(half, 2, axis=1)] for half in np.array_split(relief, 2)]
    return divmod(int(np.round(means, 3).argmin()), 2)  # Rounded, so that noise breaks no tie.
