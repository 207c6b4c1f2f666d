"""Choosing the method that does the least work, and assembling a tile's layers from it."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.fitting.search import is_convex
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.surfaces.direct import Direct, Layout, best_layout
from lossmap_kernels.surfaces.profile import Starts, refit_cells
from lossmap_kernels.surfaces.shortcut import Shortcut
from lossmap_kernels.symbolic.calculus import linear_subset
from lossmap_kernels.symbolic.graph import Node
from lossmap_kernels.tiles import Tile, Tiling, cells_per_tile, cut, fill_extents, mesh, tile_shape

_NOTICEABLE = 1e-3
"""Below these seconds any shortcut is taken, so that small cases report what large ones do."""


@dataclass(frozen=True)
class Plan:
    """How to evaluate one objective over a grid of some shape."""

    method: str
    seconds: float
    """For one thread."""
    linear: Free = ()
    layout: Layout | None = None


def _terms(objective: Objective) -> tuple[Node, ...]:
    return (objective.loss.term,) if objective.loss.hit is None else (objective.loss.term, objective.loss.hit)


def plan(objective: Objective, shape: tuple[int, ...], dtype: str) -> Plan:
    cells, profiled = prod(shape), objective.everything[len(shape) :]
    per_cell = get_backend(objective.backend).seconds_per_cell * (1 + len(profiled))
    shortcut = None
    if objective.loss.residual is not None and (not profiled or objective.is_quadratic(profiled)):
        longest_first = sorted(range(len(shape)), key=lambda k: -shape[k])
        linear = tuple(sorted(linear_subset(objective.loss.residual, longest_first, profiled)))
        points = cells // prod(shape[k] for k in linear)
        seconds = objective.factor_seconds(profiled + linear, points) + cells * per_cell
        if len(linear) == len(shape):
            return Plan("quadratic", seconds, linear)
        if linear or profiled:
            shortcut = Plan("separable", seconds, linear)
    if profiled:
        iterations = 5 if is_convex(objective, profiled) else 14
        return shortcut or Plan("direct", iterations * objective.normal_seconds(profiled, cells))
    seconds, layout = best_layout(_terms(objective), shape, objective.rows, objective.backend, dtype)
    direct = Plan("direct", seconds + cells * per_cell, (), layout)
    return shortcut if shortcut and shortcut.seconds < max(direct.seconds, _NOTICEABLE) else direct


@dataclass(frozen=True)
class Surface:
    """The sweep of a loss over a grid, with the test loss and the accuracies where they apply."""

    train: Objective
    test: Objective | None
    axes: list[Array]
    dtype: str
    plans: tuple[Plan, ...]
    """For the training rows and, unless parameters are profiled, for any test rows."""
    starts: Starts | None = None

    @property
    def backend(self) -> str:
        return self.train.backend

    @cached_property
    def _parts(self) -> list[tuple[str, Objective]]:
        return [("", self.train)] + ([("test_", self.test)] if self.test else [])

    @cached_property
    def layers(self) -> dict[str, str]:
        measures = ("loss", "accuracy")[: len(_terms(self.train))]
        layers = {prefix + measure: self.dtype for prefix, _ in self._parts for measure in measures}
        layers |= {f"profiled_{k}": "float64" for k in range(self.train.moving - len(self.axes))}
        return layers | ({"unconverged": "bool"} if self.starts else {})

    def _method(self, objective: Objective, chosen: Plan) -> Direct | Shortcut:
        if chosen.layout:
            return Direct(objective, _terms(objective), self.axes, self.dtype, chosen.layout)
        return Shortcut(objective, self.axes, chosen.linear)

    def tiling(self, workers: int) -> Tiling:
        shape, backend = tuple(map(len, self.axes)), get_backend(self.backend)
        most = max(1, backend.tile_cells // (self.train.moving**2 if self.starts else len(self.layers)))
        seconds = sum(each.seconds for each in self.plans)
        if self.plans[0].method == "quadratic":  # The rows are factored once, however many tiles there are.
            seconds = prod(shape) * backend.seconds_per_cell
        cells = cells_per_tile(prod(shape), seconds, workers, most)
        if self.starts:
            return Tiling(shape, fill_extents(shape, cells))
        return Tiling(shape, self._method(self.train, self.plans[0]).extents(shape, cells, most))

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        profiled = self.train.moving > len(self.axes)
        layers = self._profile(tile) if profiled else self._slice(tile)
        return {name: layer.astype(self.layers[name], copy=False) for name, layer in layers.items()}

    def _slice(self, tile: Tile) -> dict[str, DeviceArray]:
        layers = {}
        for (prefix, objective), chosen in zip(self._parts, self.plans, strict=True):
            method = self._method(objective, chosen)
            if isinstance(method, Shortcut):
                layers[prefix + "loss"] = method.evaluate(tile)[0]
            else:
                layers |= _measures(prefix, objective, method.sums(tile))
        return layers

    def _profile(self, tile: Tile) -> dict[str, DeviceArray]:
        backend, shape, count = get_backend(self.backend), tile_shape(tile), len(self.axes)
        cells = mesh(cut(self.axes, tile))
        if self.starts:
            fit = refit_cells(self.train, self.starts, cells)
            layers = {"loss": fit.loss, "unconverged": ~fit.converged & np.isfinite(fit.loss)}
            points = fit.points
        else:
            loss, fitted = Shortcut(self.train, self.axes, self.plans[0].linear).evaluate(tile)
            layers = {"loss": backend.to_host(loss).ravel()}
            points = self.train.complete(cells, np.array([backend.to_host(each).ravel() for each in fitted]))
        undefined = ~(np.isfinite(layers["loss"]) & np.isfinite(points).all(axis=0))
        points[count:, undefined] = layers["loss"][undefined] = np.nan
        layers |= {f"profiled_{k}": row for k, row in enumerate(points[count:])}
        for prefix, objective in self._parts:
            if objective.loss.hit is not None:
                layers |= _measures(prefix, objective, objective.sums(_terms(objective), points))
            elif prefix:
                layers["test_loss"] = objective.losses(points)
        return {name: backend.xp.asarray(layer.reshape(shape)) for name, layer in layers.items()}


def _measures(prefix: str, objective: Objective, sums: DeviceArray) -> dict[str, DeviceArray]:
    """The loss and any accuracy, from their sums. Both are means where there is an accuracy."""
    sums *= objective.scale
    if len(sums) > 1:
        sums[1][~np.isfinite(sums[0])] = np.nan
    return {prefix + name: layer for name, layer in zip(("loss", "accuracy"), sums, strict=False)}
