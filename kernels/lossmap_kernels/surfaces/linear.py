"""The `quadratic` and `separable` methods, for a squared loss that is linear in some parameters.

At each point of the other axes the rows shrink to one small triangle R. The loss at any step d of the
linear parameters from their reference is then ‖R·(d, 1)‖²: never negative, and free of the rows.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.tiles import Method, cells_per_tile, fill_extents, mesh
from lossmap_kernels.triangles import eliminate


@dataclass(eq=False)
class LinearMethod(Method):
    objective: Objective
    linear: Free
    """The axes that enter linearly. Any profiled parameters do too."""
    is_direct: bool = False
    """Whether it was asked to take the rows at every cell."""

    @property
    def name(self) -> str:
        if self.is_direct:
            return "direct"
        return "quadratic" if len(self.linear) == len(self.shape) else "separable"

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        """The loss, and each profiled parameter's value."""
        objective, xp = self.objective, get_backend(self.objective.backend).xp
        reference, profiled = objective.reference, objective.everything[len(axes) :]
        held = [reference[k : k + 1] if k in self.linear else along for k, along in enumerate(axes)]
        others = tuple(map(len, held))
        among = prod(size for k, size in enumerate(self.shape) if k not in self.linear)
        triangles = objective.triangles(objective.complete(mesh(held)), profiled + self.linear, among)
        steps = [
            xp.asarray(axes[k] - reference[k]).reshape(-1, *[1] * (len(axes) - k - 1)) for k in self.linear
        ]

        def spread_out(matrices: Array) -> DeviceArray:
            entries_first = np.ascontiguousarray(matrices.transpose(1, 2, 0))
            return xp.asarray(entries_first).reshape(*matrices.shape[1:], *others)

        def times_steps(row: DeviceArray, first: int) -> DeviceArray:
            total = row[-1]
            for k in range(first, len(steps))[::-1]:
                total = total + row[k] * steps[k]
            return total

        fitted = {}
        if profiled:
            coefficients, triangles, _ = eliminate(triangles, len(profiled))
            for place, row in enumerate(spread_out(coefficients)):
                fitted[f"profiled_{place}"] = float(reference[profiled[place]]) - times_steps(row, 0)
        rows, loss = spread_out(triangles), 0.0
        for k in range(len(rows))[::-1]:  # From the bottom up, so that only the last row fills the tile.
            term = times_steps(rows[k], k)
            term *= term
            term += loss
            loss = term
        return {"loss": loss, **fitted}

    def extents(self, seconds: float, workers: int, most: int) -> tuple[int, ...]:
        """Whole linear axes where they fit, so that few points are factored twice."""
        shape = self.shape
        others = [k for k in range(len(shape))[::-1] if k not in self.linear]
        if not others:  # The rows are factored once, however many tiles there are.
            seconds = prod(shape) * get_backend(self.objective.backend).seconds_per_cell
        cells = cells_per_tile(prod(shape), seconds, workers, most)
        if not others:  # A squarer tile shares more of the work on its last axis.
            last = fill_extents(shape[-1:], min(cells, max(4096, cells // prod(shape[:-1]))))
            return *fill_extents(shape[:-1], cells // last[0]), *last
        inner = shape[-1] if shape[-1] < 64 else 32  # Keeps NumPy's inner loops long.
        least = inner if others[0] == len(shape) - 1 else 1
        linear = fill_extents(shape, most // least, self.linear[::-1])
        points = min(max(least, cells // prod(linear)), most // (self.objective.moving + 1) ** 2 + 1)
        return tuple(map(max, linear, fill_extents(shape, points, others)))
