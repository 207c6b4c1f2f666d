"""The path that one run of an optimiser leaves, a stretch of steps at a time."""

from collections.abc import Mapping

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.solvers.convergence import bisect, has_converged
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.stepping import Place
from lossmap_kernels.solvers.walkers import Walkers

MAX_PATH_POINTS = 2000

_SHORTEST, _LONGEST = 8, 256
"""Of a stretch."""


class Trail:
    """Rows of step, loss and point. A long one is thinned to every 2ᵏ-th step."""

    def __init__(self, grid: Grid, settings: RunSettings, affordable: float) -> None:
        """A stretch has about so many steps at most."""
        self.grid, self.settings, self.walkers = grid, settings, Walkers(grid, settings, is_alone=True)
        self.stride, self.is_finite, self.has_converged = 1, True, False
        self._longest = int(min(max(affordable, _SHORTEST), _LONGEST))

    def begin(self, start: Array) -> None:
        self.kept = self.last = _as_rows(self.walkers.begin(start[:, None]))
        self.is_finite = bool(np.isfinite(self.last[0, 1]))

    def state(self) -> dict[str, Array]:
        flags = np.array([self.stride, self.is_finite, self.has_converged])
        return self.walkers.state() | {"kept": self.kept, "last": self.last, "flags": flags}

    def resume(self, state: Mapping[str, Array]) -> None:
        self.walkers.resume(state)
        self.kept, self.last = state["kept"], state["last"]
        self.stride, self.is_finite, self.has_converged = state["flags"].tolist()

    @property
    def step(self) -> int:
        return int(self.last[0, 0])

    @property
    def goes_on(self) -> bool:
        return self.is_finite and not self.has_converged and self.step < self.settings.steps

    def _are_converged(self, points: Array, loss: Array, _: Array | None = None) -> Array:
        return has_converged(self.grid.objective, points, loss, self.settings.tolerance or 0)

    def take_stretch(self) -> None:
        rows = self._next_rows()
        if not np.isfinite(rows).all():
            self.is_finite, rows = False, rows[: np.isfinite(rows).all(axis=1).argmin()]
        elif self.settings.tolerance:
            end = self._first_converged(rows)
            self.has_converged, rows = end < len(rows), rows[: end + 1]
        self.last = rows[-1:] if len(rows) else self.last
        self.kept = np.concatenate([self.kept, rows[rows[:, 0] % self.stride == 0]])
        while len(self.kept) >= MAX_PATH_POINTS:
            self.kept, self.stride = self.kept[::2], 2 * self.stride

    def _next_rows(self) -> Array:
        """One for each step of a stretch, or a few more where that saves asking again."""
        if self.walkers.is_in_closed_form:
            length, least_tries = 1, _LONGEST
        else:
            length = min(self._longest, max(16, min(self.step, 64)) if self.settings.tolerance else _LONGEST)
            least_tries = 1 if self.walkers.backend.xp is np else _SHORTEST
        rows, goal = self.last, min(self.step + length, self.settings.steps)
        while (missing := goal - int(rows[-1, 0])) > 0:
            rows = np.concatenate([rows, _as_rows(self.walkers.advance(max(missing, least_tries)))])
        steps = rows[:, 0]
        return rows[1:][(steps[1:] > steps[:-1]) & (steps[1:] <= self.settings.steps)]

    def _first_converged(self, rows: Array) -> int:
        if self.walkers.is_in_closed_form:  # All cost no more than one.
            return int(np.append(self._are_converged(rows[:, 2:].T, rows[:, 1]), True).argmax())
        if not self._are_converged(rows[-1:, 2:].T, rows[-1:, 1])[0]:
            return len(rows)
        return int(bisect(rows[:, 2:, None], rows[:, 1:2], np.arange(1), self._are_converged)[0])

    def rows(self) -> Array:
        """With both ends."""
        return self.kept if self.kept[-1, 0] == self.step else np.concatenate([self.kept, self.last])


def _as_rows(places: Place) -> Array:
    return np.concatenate([places.step, places.loss, places.points[:, :, 0]], axis=1)
