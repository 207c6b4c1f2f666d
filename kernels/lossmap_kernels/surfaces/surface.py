"""The sweep of a loss over a grid, with the test loss and the accuracies where they apply."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.protocol import as_scores
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.surfaces.knots import KnotWork
from lossmap_kernels.surfaces.refitting import Refitting
from lossmap_kernels.sweep import Execution
from lossmap_kernels.threads import once
from lossmap_kernels.tiles import STEADY_WORKERS, Method, Tile, Tiling, cut, mesh


@dataclass(frozen=True)
class Surface:
    grid: Grid
    parts: Parts
    dtype: str
    methods: tuple[Method, ...]
    """For the training rows and, unless parameters are profiled, for any test rows."""

    @property
    def backend(self) -> str:
        return self.parts.train.backend

    @once
    def layers(self) -> dict[str, str]:
        layers = dict.fromkeys(self.parts.score_names, self.dtype)
        layers |= {f"profiled_{k}": "float64" for k in range(len(self.grid.profiled))}
        return layers | ({"unconverged": "bool"} if isinstance(self.methods[0], Refitting) else {})

    @property
    def name(self) -> str:
        """Of the method for the training rows."""
        return self.methods[0].name if self.parts.train.is_exact else self.parts.train.shortcut

    def is_exact(self, prefix: str) -> bool:
        """Whether one part's losses have every digit."""
        method = dict(zip(self.parts.by_prefix, self.methods, strict=False)).get(prefix)
        return self.parts.by_prefix[prefix].is_exact and (method is None or method.is_exact)

    def prepare(self, execution: Execution, seconds: float) -> float:
        """Do what the tiles share. Of the `seconds` that the whole is estimated at, returns those left."""
        for objective in self.parts.by_prefix.values():
            objective.prepare()
        pace = seconds / (sum(method.seconds for method in self.methods) or 1)
        for prefix, method in zip(self.parts.by_prefix, self.methods, strict=False):
            method.build(work := KnotWork(execution, prefix + "knots", pace))
            seconds = max(seconds - work.seconds, 0)
        return seconds

    def tiling(self, workers: int) -> Tiling:
        if not (self.grid.is_pointwise and all(method.is_exact for method in self.methods)):
            workers = STEADY_WORKERS
        backend, seconds = get_backend(self.backend), sum(method.seconds for method in self.methods)
        most = max(1, backend.tile_cells // len(self.layers))
        return Tiling(self.grid.shape, self.methods[0].extents(seconds, backend.sharers(workers), most))

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        axes = cut(self.grid.axes, tile)
        layers = self._profile(axes) if self.grid.profiled else self._slice(axes)
        return {name: layer.astype(self.layers[name], copy=False) for name, layer in layers.items()}

    def _slice(self, axes: list[Array]) -> dict[str, DeviceArray]:
        methods = zip(self.parts.by_prefix, self.methods, strict=True)
        return {
            prefix + name: layer
            for prefix, method in methods
            for name, layer in method.evaluate(axes).items()
        }

    def _profile(self, axes: list[Array]) -> dict[str, DeviceArray]:
        to_host, train, method = get_backend(self.backend).to_host, self.parts.train, self.methods[0]
        layers = {name: to_host(layer).ravel() for name, layer in method.evaluate(axes).items()}
        names = [f"profiled_{k}" for k in range(len(self.grid.profiled))]
        points = train.complete(mesh(axes), np.array([layers[name] for name in names]))
        if not (train.is_exact or isinstance(method, Refitting)):  # The certificate is of single points.
            layers["loss"] = train.losses(points)
        loss = layers["loss"]
        undefined = ~(np.isfinite(loss) & np.isfinite(points).all(axis=0))
        points[len(axes) :, undefined] = loss[undefined] = np.nan
        layers |= dict(zip(names, points[len(axes) :], strict=True))
        for prefix, objective in self.parts.by_prefix.items():
            if prefix + "loss" not in layers:
                layers |= {prefix + name: layer for name, layer in objective.scores(points).items()}
            elif "accuracy" in objective.score_names:
                layers |= as_scores([loss, objective.only("accuracy").losses(points)])
        return {name: layer.reshape(*map(len, axes)) for name, layer in layers.items()}
