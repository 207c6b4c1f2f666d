"""The methods that need no certificate, since they leave nothing out."""

from dataclasses import dataclass
from math import prod

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.objective import Objective
from lossmap_kernels.surfaces.linear import LinearMethod
from lossmap_kernels.tiles import Method, mesh


@dataclass(eq=False)
class CellByCell(Method):
    objective: Objective

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        scores = self.objective.scores(mesh(axes))
        return {name: layer.reshape(*map(len, axes)) for name, layer in scores.items()}


def direct_method(objective: Objective, shape: tuple[int, ...], dtype: str) -> Method:
    own = objective.grid_method(shape, dtype)
    return own or CellByCell(shape, objective.step_seconds((), prod(shape)), objective)


def linear_method(
    objective: Objective, shape: tuple[int, ...], is_direct: bool = False
) -> LinearMethod | None:
    """If any profiled parameters enter linearly, and there are some or some axes do."""
    profiled = objective.everything[len(shape) :]
    longest_first = sorted(range(0 if is_direct else len(shape)), key=lambda k: -shape[k])
    linear = tuple(sorted(objective.linear_subset(longest_first, profiled)))
    if not (linear or profiled):
        return None
    points = prod(size for k, size in enumerate(shape) if k not in linear)
    return LinearMethod(
        shape, objective.factor_seconds(profiled + linear, points), objective, linear, is_direct
    )


def exact_method(objective: Objective, shape: tuple[int, ...], dtype: str) -> Method:
    """The quicker of the two, for a slice."""
    direct, linear = direct_method(objective, shape, dtype), linear_method(objective, shape)
    return linear if linear and linear.seconds < direct.seconds else direct
