"""The methods that need no certificate, since they leave nothing out."""

from dataclasses import dataclass
from math import prod

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective import Objective
from lossmap_kernels.surfaces.linear import LinearMethod
from lossmap_kernels.tiles import Method, mesh

_PASSES = 3
"""Over a tile, that `separable` takes beyond those of any method, with what it costs to begin one."""


@dataclass(eq=False)
class CellByCell(Method):
    objective: Objective

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        scores = self.objective.scores(mesh(axes))
        return {name: layer.reshape(*map(len, axes)) for name, layer in scores.items()}


def direct_method(objective: Objective, shape: tuple[int, ...], dtype: str) -> Method:
    own = objective.grid_method(shape, dtype)
    return own or CellByCell(shape, objective.step_seconds((), prod(shape)), objective)


def exact_method(
    objective: Objective, shape: tuple[int, ...], dtype: str, is_direct: bool = False, slight: float = 0
) -> Method:
    """Any profiled parameters must enter linearly. A linear method within `slight` seconds is preferred."""
    profiled = objective.everything[len(shape) :]
    longest_first = sorted(range(0 if is_direct else len(shape)), key=lambda k: -shape[k])
    linear = tuple(sorted(objective.linear_subset(longest_first, profiled)))
    if not (linear or profiled):
        return direct_method(objective, shape, dtype)
    points = prod(size for k, size in enumerate(shape) if k not in linear)
    seconds = objective.factor_seconds(profiled + linear, points)
    if not profiled and len(linear) < len(shape):
        seconds += _PASSES * prod(shape) * get_backend(objective.backend).seconds_per_cell
        direct = direct_method(objective, shape, dtype)
        if max(direct.seconds, slight) <= seconds:
            return direct
    return LinearMethod(shape, seconds, objective, linear, is_direct)
