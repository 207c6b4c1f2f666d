"""A run from every cell: where it ended, and after how many steps."""

from dataclasses import dataclass
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.solvers.convergence import first_converged, has_converged
from lossmap_kernels.solvers.descent import Walkers
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.refit import Fit, refit
from lossmap_kernels.tiles import (
    STEADY_WORKERS,
    Tile,
    Tiling,
    cells_per_tile,
    cut,
    fill_extents,
    mesh,
    tile_shape,
)

_TOLERANCE = 1e-6
_STRETCH = 16
_LEAST_CELLS = 2048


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
        cells, workers = prod(self.grid.shape), workers if self.grid.is_pointwise else STEADY_WORKERS
        size = max(min(_LEAST_CELLS, -(-cells // workers)), cells_per_tile(cells, seconds, workers, 1 << 14))
        return Tiling(self.grid.shape, fill_extents(self.grid.shape, size))

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        settings, points = self.settings, self.grid.points_at(mesh(cut(self.grid.axes, tile)))
        walkers, tolerance = Walkers(self.grid, settings, points), settings.tolerance or _TOLERANCE
        # Where the model fits exactly the loss only tends to zero, so a run may stop well short of it.
        least = tolerance * walkers.at.loss
        ends, steps = np.full(points.shape, np.nan), np.zeros(points.shape[1], np.int64)
        going = np.arange(len(steps))

        def test(points: Array, loss: Array, runs: Array) -> Array:
            return has_converged(self.grid.objective, points, np.maximum(loss, least[going[runs]]), tolerance)

        path, losses = walkers.at.points[None], walkers.at.loss[None]
        while True:
            found = first_converged(path, losses, test)
            done, lost = found < len(path), ~np.isfinite(losses).all(axis=0)
            steps[going] = walkers.step
            steps[going[done]] += found[done] + 1 - len(path)
            ends[:, going[done]] = path[found[done], :, done].T
            going = going[~done & ~lost]
            if not len(going) or walkers.step == settings.steps:
                break
            walkers.keep(~done & ~lost)
            path, losses = walkers.advance(min(_STRETCH, settings.steps - walkers.step))
        xp = get_backend(self.backend).xp
        layers = zip(self.layers, (steps, *ends), strict=True)
        return {name: xp.asarray(layer.reshape(tile_shape(tile))) for name, layer in layers}


def settle_ends(grid: Grid, ends: Array) -> tuple[Fit, Array]:
    """Polish one of each cluster of converged ends. Returns those, and each end's place among them or −1."""
    places, converged = np.full(ends.shape[1], -1), np.isfinite(ends).all(axis=0)
    rounded = np.round(ends[: len(grid.axes), converged] / grid.spans[:, None] * 500)
    _, firsts, places[converged] = np.unique(rounded, axis=1, return_index=True, return_inverse=True)
    return refit(grid.objective, ends[:, converged][:, firsts], grid.objective.everything), places
