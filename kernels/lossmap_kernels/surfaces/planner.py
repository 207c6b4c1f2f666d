"""Choosing the method that does the least work."""

from dataclasses import dataclass
from math import prod

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.penalised import Penalised, Penalty
from lossmap_kernels.surfaces.shortcut import Shortcut
from lossmap_kernels.tiles import Method, mesh

_NOTICEABLE = 1e-3
"""Below these seconds any shortcut is taken, so that small cases report what large ones do."""


@dataclass(eq=False)
class CellByCell(Method):
    objective: Objective

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        xp, scores = get_backend(self.objective.backend).xp, self.objective.scores(mesh(axes))
        return {name: xp.asarray(layer.reshape(*map(len, axes))) for name, layer in scores.items()}


@dataclass(eq=False)
class WithPenalty(Method):
    data: Method
    penalty: Penalty
    backend: str

    @property
    def name(self) -> str:
        return self.data.name

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        layers, added = self.data.evaluate(axes), self.penalty.losses(mesh(axes))
        layers["loss"] = layers["loss"] + get_backend(self.backend).xp.asarray(added.reshape(*map(len, axes)))
        return layers

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        return self.data.extents(seconds, workers, most)


def choose_method(objective: Objective, shape: tuple[int, ...], dtype: str) -> Method:
    cells, profiled = prod(shape), objective.everything[len(shape) :]
    if isinstance(objective, Penalised) and not profiled:
        data = choose_method(objective.data, shape, dtype)
        return WithPenalty(shape, data.seconds + 2e-8 * cells, data, objective.penalty, objective.backend)
    if profiled and not objective.is_solvable(profiled):
        iterations = 5 if objective.is_convex(profiled) else 14
        return CellByCell(shape, iterations * objective.normal_seconds(profiled, cells), objective)
    storing = cells * get_backend(objective.backend).seconds_per_cell * (1 + len(profiled))
    longest_first = sorted(range(len(shape)), key=lambda k: -shape[k])
    shortcut = None
    linear = tuple(sorted(objective.linear_subset(longest_first, profiled)))
    if linear or profiled:
        seconds = objective.factor_seconds(profiled + linear, cells // prod(shape[k] for k in linear))
        shortcut = Shortcut(shape, seconds + storing, objective, linear)
        if profiled or len(linear) == len(shape):
            return shortcut
    direct = objective.grid_method(shape, dtype)
    direct = direct or CellByCell(shape, objective.step_seconds((), cells), objective)
    direct.seconds += storing
    return shortcut if shortcut and shortcut.seconds < max(direct.seconds, _NOTICEABLE) else direct
