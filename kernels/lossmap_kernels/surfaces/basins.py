"""A run from every cell: where it ended, and after how many steps."""

from dataclasses import dataclass
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.solvers.convergence import bisect, has_converged
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.refit import Fit, refit
from lossmap_kernels.solvers.stepping import Place
from lossmap_kernels.solvers.walkers import Walkers, walking_backend
from lossmap_kernels.tiles import STEADY_WORKERS, Tile, Tiling, cut, fill_extents, mesh, tile_shape

_TOLERANCE = 1e-6
_STRETCH = 16
_LEAST_CELLS = 2048
_MOST_CELLS = 1 << 17
"""The host holds two stretches of each."""


@dataclass(frozen=True)
class BasinSweep:
    grid: Grid
    settings: RunSettings

    @property
    def backend(self) -> str:
        return self.grid.objective.backend

    @property
    def layers(self) -> dict[str, str]:
        return {"steps": "int64"} | {f"end_{k}": "float64" for k in self.grid.objective.everything}

    def tiling(self, seconds: float, workers: int) -> Tiling:
        """Every step of a tile costs some Python, so tiles are larger here than their time alone suggests."""
        grid, cells = self.grid, prod(self.grid.shape)
        workers = get_backend(self.backend).sharers(workers if grid.is_pointwise else STEADY_WORKERS)
        place = walking_backend(grid.objective, len(grid.axes), self.settings, is_alone=False)
        most = min(place.tile_cells // _STRETCH, _MOST_CELLS)
        size = place.runs_per_tile(cells, seconds, workers, most, len(grid.objective.rows))
        size = max(size, min(_LEAST_CELLS, -(-cells // workers)))
        return Tiling(grid.shape, fill_extents(grid.shape, size))

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        points = self.grid.points_at(mesh(cut(self.grid.axes, tile)))
        layers = zip(self.layers, _Race(self.grid, self.settings, points).finish(), strict=True)
        return {name: layer.reshape(tile_shape(tile)) for name, layer in layers}


class _Race:
    """Runs drop out after each stretch. Where in its last one each arrived is found for all at the end."""

    def __init__(self, grid: Grid, settings: RunSettings, points: Array) -> None:
        self.objective, self.most_steps = grid.objective, settings.steps
        self.tolerance, self.walkers = settings.tolerance or _TOLERANCE, Walkers(grid, settings)
        self.start = self.walkers.begin(points)
        # Where the model fits exactly the loss only tends to zero, so a run may stop well short of it.
        self.least = self.tolerance * self.start.loss[0]
        self.steps, self.ends = np.zeros(points.shape[1], np.int64), np.full(points.shape, np.nan)

    def _test(self, points: Array, loss: Array, runs: Array) -> Array:
        return has_converged(self.objective, points, np.maximum(loss, self.least[runs]), self.tolerance)

    def finish(self) -> tuple[Array, ...]:
        """The steps of each run, and each parameter at its end, which is NaN unless it converged."""
        length, runs, stretch = min(_STRETCH, self.most_steps), np.arange(len(self.steps)), self.start
        lasts, has_arrived = (
            Place(*(np.repeat(part, length, 0) for part in stretch)),
            np.zeros(len(runs), bool),
        )
        while True:
            stretch = self._within_steps(stretch)
            has_arrived[runs] = is_done = self._test(stretch.points[-1], stretch.loss[-1], runs)
            for last, part in zip(lasts, stretch, strict=True):
                last[..., runs[is_done]] = part[..., is_done]
            self.steps[runs] = stretch.step[-1]
            goes_on = ~is_done & np.isfinite(stretch.loss).all(axis=0) & (stretch.step[-1] < self.most_steps)
            if not len(runs := runs[goes_on]):
                break
            if not goes_on.all():
                self.walkers.keep(goes_on.nonzero()[0])
            stretch = self.walkers.advance(length)
        runs = has_arrived.nonzero()[0]
        found = bisect(lasts.points[..., runs], lasts.loss[:, runs], runs, self._test)
        self.steps[runs], self.ends[:, runs] = lasts.step[found, runs], lasts.points[found, :, runs].T
        return self.steps, *self.ends

    def _within_steps(self, stretch: Place) -> Place:
        """A run that has gone beyond its steps is put back where they ran out."""
        if stretch.step[-1].max() > self.most_steps:
            for place, step in enumerate(stretch.step[1:], start=1):
                is_beyond = step > self.most_steps
                for part in stretch:
                    part[place] = np.where(is_beyond, part[place - 1], part[place])
        return stretch


def settle_ends(grid: Grid, ends: Array) -> tuple[Fit, Array]:
    """Polish one of each cluster of converged ends. Returns those, and each end's place among them or −1."""
    places, converged = np.full(ends.shape[1], -1), np.isfinite(ends).all(axis=0)
    rounded = np.round(ends[: len(grid.axes), converged] / grid.spans[:, None] * 500)
    _, firsts, places[converged] = np.unique(rounded, axis=1, return_index=True, return_inverse=True)
    return refit(grid.objective, ends[:, converged][:, firsts], grid.objective.everything), places
