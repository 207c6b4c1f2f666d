"""What the two CPU back ends share: cutting a call into pieces for the cores."""

from abc import ABC, abstractmethod
from functools import reduce
from math import ceil

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.program import Program
from lossmap_kernels.threads import idle_threads, spread
from lossmap_kernels.tiles import MAX_SECONDS, MIN_SECONDS

ROW_CHUNK = 1 << 16
"""Rows are summed in chunks of this size, and the chunks in order, however many threads there are."""

_POINT_STEP = 64


class HostKernel(ABC):
    least_share = MIN_SECONDS
    """The least work that repays handing it to another thread."""

    def __init__(self, program: Program, rows: int, seconds_per_work: float) -> None:
        self.program, self.rows = program, rows
        self._seconds_per_point = program.costs[program.full] * min(rows, ROW_CHUNK) * seconds_per_work

    @abstractmethod
    def piece(self, outer: Array, inner: Array, start: int, stop: int) -> Array:
        """The sums over rows `start` to `stop`."""

    def __call__(self, outer: Array, inner: Array) -> Array:
        seconds = self._seconds_per_point * outer.shape[1] * inner.shape[1]
        if seconds < self.least_share and self.rows <= ROW_CHUNK:
            return self.piece(outer, inner, 0, self.rows)
        starts = range(0, self.rows, ROW_CHUNK)
        threads = min(1 + idle_threads(), int(seconds * len(starts) / self.least_share))
        cuts = ceil(max(seconds / MAX_SECONDS, threads / len(starts), 1))
        if cuts == len(starts) == 1:
            return self.piece(outer, inner, 0, self.rows)
        by_outer = outer.shape[1] > 1
        points = (outer if by_outer else inner).shape[1]
        step = 1 if by_outer or self.program.tall else _POINT_STEP
        width = step * max(1, ceil(points / (step * cuts)))
        firsts = range(0, max(points, 1), width)
        parts: dict[tuple[int, int], Array] = {}

        def work(place: tuple[int, int]) -> None:
            first, start = place
            span = slice(first, first + width)
            points = (outer[:, span], inner) if by_outer else (outer, inner[:, span])
            parts[place] = self.piece(*points, start, min(start + ROW_CHUNK, self.rows))

        spread(work, [(first, start) for start in starts for first in firsts], threads=threads)
        with np.errstate(all="ignore"):
            totals = [reduce(np.add, [parts[first, start] for start in starts]) for first in firsts]
        return np.concatenate(totals, axis=1 if by_outer else 2)
