"""Telling basins apart: from candidate points to distinct minima, and from every cell to its minimum."""

from dataclasses import dataclass
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.fitting.descent import RunSettings, Walkers, first_converged, has_converged
from lossmap_kernels.fitting.refit import Bounds, Fit, refit, rounding_floor
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.surfaces.profile import Starts, refit_cells
from lossmap_kernels.tiles import Tile, Tiling, cells_per_tile, cut, fill_extents, mesh, tile_shape
from lossmap_kernels.triangles import eliminate

BASIN_TOLERANCE = 1e-6
_STRETCH = 16
_BASIN_CELLS = 2048


def group_minima(objective: Objective, fit: Fit, free: Free, spans: Array) -> Array:
    """For each fit, the number of the best fit in the same basin, or −1 where its loss is not finite.

    Two share a basin where they have the same loss and either nothing higher lies between them, or the
    floor that they lie on has a flat direction, along which it may curve.
    """
    groups = np.full(len(fit.loss), -1)
    left = np.argsort(fit.loss, kind="stable")[: np.isfinite(fit.loss).sum()]
    closeness = 1e-8 if objective.kind.smooth else 1e-3
    while len(left):
        best, point = left[0], fit.points[:, left[:1]]
        floor = rounding_floor(point, objective.normal(point, objective.everything)[2])[0]
        slack = closeness * fit.loss[best] + (np.nan_to_num(1e4 * floor) if objective.kind.smooth else 0)
        same = (np.abs(fit.points[: len(spans), left] - point[: len(spans)]) <= 1e-4 * spans[:, None]).all(
            axis=0
        )
        level = ~same & (fit.loss[left] <= fit.loss[best] + slack)
        if level.any():
            between = [point + share * (fit.points[:, left[level]] - point) for share in (0.21, 0.5, 0.83)]
            highest = objective.losses(np.hstack(between)).reshape(3, -1).max(axis=0)
            same[level] = is_flat(objective, point, free)[0] or highest <= fit.loss[best] + 2 * slack
        same[0] = True
        groups[left[same]], left = best, left[~same]
    return groups


def is_flat(objective: Objective, points: Array, free: Free) -> Array:
    """Whether some change of the free parameters leaves the model as it is."""
    return eliminate(objective.triangles(points, free), len(free))[2].max(axis=1, initial=False)


@dataclass(frozen=True)
class BasinSweep:
    """A run from every cell: where it ended, and after how many steps."""

    objective: Objective
    axes: list[Array]
    spans: Array
    settings: RunSettings
    starts: Starts | None

    @property
    def backend(self) -> str:
        return self.objective.backend

    @property
    def layers(self) -> dict[str, str]:
        return {"steps": "int64"} | {f"end_{k}": "float64" for k in self.objective.everything}

    def tiling(self, seconds: float, workers: int) -> Tiling:
        """Every step of a tile costs some Python, so tiles are larger here than their time alone suggests."""
        shape = tuple(map(len, self.axes))
        least = min(_BASIN_CELLS, -(-prod(shape) // workers))
        return Tiling(
            shape, fill_extents(shape, max(least, cells_per_tile(prod(shape), seconds, workers, 1 << 14)))
        )

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        objective, settings, cells = self.objective, self.settings, mesh(cut(self.axes, tile))
        points = (
            refit_cells(objective, self.starts, cells).points if self.starts else objective.complete(cells)
        )
        walkers, tolerance = (
            Walkers(objective, settings, points, self.spans),
            settings.tolerance or BASIN_TOLERANCE,
        )
        # Where the model fits exactly the loss only tends to zero, so a run may stop well short of it.
        least = tolerance * walkers.loss
        ends, steps = np.full(points.shape, np.nan), np.zeros(points.shape[1], np.int64)
        going = np.arange(len(steps))

        def test(points: Array, loss: Array, runs: Array) -> Array:
            return has_converged(objective, points, np.maximum(loss, least[going[runs]]), tolerance)

        path, losses = walkers.points[None], walkers.loss[None]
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


def settle_ends(objective: Objective, ends: Array, spans: Array) -> tuple[Fit, Array]:
    """Polish one of each cluster of converged ends. Returns those, and each end's place among them or −1."""
    places, converged = np.full(ends.shape[1], -1), np.isfinite(ends).all(axis=0)
    rounded = np.round(ends[: len(spans), converged] / spans[:, None] * 500)
    _, firsts, places[converged] = np.unique(rounded, axis=1, return_index=True, return_inverse=True)
    starts = ends[:, converged][:, firsts]
    return refit(objective, starts, objective.everything, Bounds.none(objective.moving)), places
