"""The frequencies that rows hold, however unevenly they are spaced. All are in radians for each unit."""

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.objective.rows import scattered

_GAPS = 20_000
_CYCLES_A_ROW = 64
_MOST_CYCLES = (1 << 21) - 2
"""Over the span of the rows. One more would double the bins."""
_UNEVEN_CYCLES = (1 << 15) - 2
"""The most that are tried beyond the Nyquist frequency of sparse, uneven rows."""
_MOST_PADDED = 1 << 24


def nyquist(ascending: Array) -> float:
    """The fastest wave that rows at these places can follow. Uneven rows do as well as their closer ones."""
    gaps = np.diff(ascending)
    gaps = gaps[gaps > 0]
    gaps = gaps[scattered(len(gaps), _GAPS)]
    return float(np.pi / np.quantile(gaps, 0.1)) if len(gaps) else np.inf


def fastest_wave(ascending: Array) -> float:
    """The fastest that is looked for. Only on a lattice does a wave beyond Nyquist's have a slower twin."""
    limit, span = nyquist(ascending), ascending[-1] - ascending[0]
    steps = np.diff(ascending) * limit / np.pi
    is_lattice = np.abs(steps - np.rint(steps)).max(initial=0) < 0.05
    a_cycle, rows = 2 * np.pi / span, len(ascending)
    limit = min(limit, min(_CYCLES_A_ROW * rows, _MOST_CYCLES) * a_cycle)
    return float(limit if is_lattice else max(limit, min(4 * _CYCLES_A_ROW * rows, _UNEVEN_CYCLES) * a_cycle))


def find_peaks(
    ascending: Array, values: Array, weights: Array, band: tuple[float, float], least: float
) -> Array:
    """Within a band, from the highest down to the `least` share of it. Rows are put in fine bins."""
    span = ascending[-1] - ascending[0]
    if not 0 < span < np.inf:
        return np.ones(1)
    first, last = (int(end * span / (2 * np.pi)) for end in band)
    cycles, shares = last + 1, (ascending - ascending[0]) / span
    bins = 1 << (4 * cycles).bit_length()
    padding = min(4, _MOST_PADDED // bins)
    claim_memory(16 * padding * bins, "data", "Give the frequency a range")
    binned = np.bincount(np.rint(shares * bins).astype(int), _without_trend(shares, values, weights))
    heights = np.abs(np.fft.rfft(binned.astype(np.float32), padding * bins)[: padding * cycles + 2])
    heights[: padding * first] = 0

    before, here, after = heights[:-2], heights[1:-1], heights[2:]
    tops = np.flatnonzero((here > before) & (here >= after) & (here >= least * here.max()))
    if not len(tops):
        return np.array([np.pi / 2 / span])
    before, here, after = (each[tops].astype(float) for each in (before, here, after))
    shifts = (after - before) / (2 * (2 * here - before - after))  # To the top of a parabola.
    turns = (1 + tops + shifts) / padding
    here = (here + shifts * (after - before) / 4) / np.sinc(turns / bins)  # Bins blur the faster waves.
    return 2 * np.pi * turns[np.argsort(-here, kind="stable")] / span


def _without_trend(places: Array, values: Array, weights: Array) -> Array:
    """Times their weights, and at most 1. A trend would drown the slow waves."""
    places = places - np.average(places, weights=weights)
    weighted = np.nan_to_num(weights * (values - np.average(values, weights=weights)))
    weighted -= weights * places * (places @ weighted) / (weights @ places**2)
    return weighted / (np.abs(weighted).max() or 1)
