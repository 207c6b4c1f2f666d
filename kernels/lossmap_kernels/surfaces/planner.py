"""Choosing the method that does the least work."""

from dataclasses import dataclass
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend, memory_of
from lossmap_kernels.objective import Objective
from lossmap_kernels.objective.certificate import TOLERANCES
from lossmap_kernels.objective.penalised import Penalised
from lossmap_kernels.objective.penalty_terms import Penalty
from lossmap_kernels.objective.wrapper import handed_on
from lossmap_kernels.solvers.profile import profile_seconds
from lossmap_kernels.surfaces.division import divide, is_worth_a_look
from lossmap_kernels.surfaces.exact import CellByCell, direct_method, exact_method
from lossmap_kernels.surfaces.pieces import Pieces
from lossmap_kernels.surfaces.polynomial_profile import polynomial_seconds
from lossmap_kernels.surfaces.prospects import Prospect
from lossmap_kernels.surfaces.refitting import Refitting
from lossmap_kernels.tiles import Method, mesh

_NOTICEABLE = 1e-3
"""Below these seconds any linear method is taken, so that small cases report what large ones do."""


@dataclass(eq=False)
class WithPenalty(Method):
    data: Method
    penalty: Penalty

    is_exact = handed_on("data.is_exact")
    name = handed_on("data.name")
    kernel_seconds = handed_on("data.kernel_seconds")
    build = handed_on("data.build")
    extents = handed_on("data.extents")

    def evaluate(self, axes: list[Array]) -> dict[str, DeviceArray]:
        layers, added = self.data.evaluate(axes), self.penalty.losses(mesh(axes))
        layers["loss"] = layers["loss"] + memory_of(layers["loss"]).xp.asarray(added.reshape(*map(len, axes)))
        return layers


class Planner:
    """For one loss on one grid. What it has certified holds on every back end."""

    def __init__(
        self, shape: tuple[int, ...], axes: list[Array] | None, dtype: str, is_direct: bool = False
    ) -> None:
        """Without the values along the axes, there is nothing to certify."""
        self.shape, self.axes, self.dtype, self.is_direct = shape, axes, dtype, is_direct
        self._prospect: Prospect | None = None

    def method(self, objective: Objective) -> Method:
        objective = objective.unreduced if self.is_direct else objective
        return self._method(objective, may_certify=not self.is_direct)

    def _method(self, objective: Objective, may_certify: bool) -> Method:
        shape, cells, profiled = self.shape, prod(self.shape), objective.everything[len(self.shape) :]
        if isinstance(objective, Penalised) and not profiled:
            data = self._method(objective.data, may_certify and objective.penalty.rest is None)
            return WithPenalty(shape, data.seconds + 2e-8 * cells, data, objective.penalty)
        if profiled and not objective.is_solvable(profiled):
            return self._refitting(objective)
        if not (objective.is_exact or profiled):  # Its certificate is of single points.
            return CellByCell(shape, objective.step_seconds((), cells), objective)
        method = exact_method(objective, shape, self.dtype, self.is_direct, _NOTICEABLE)
        may_certify &= not profiled and (objective.is_analytic or objective.has_steady_rows)
        if may_certify and is_worth_a_look(objective, method.seconds):
            method = self._in_pieces(objective, method) or method
        method.seconds += cells * get_backend(objective.backend).seconds_per_cell * (1 + len(profiled))
        return method

    def _refitting(self, objective: Objective) -> Method:
        by_cell = profile_seconds(objective, self.shape)
        by_knots = None if self.is_direct else polynomial_seconds(objective, self.shape)
        if by_knots is not None and by_knots < by_cell:
            return Refitting(self.shape, by_knots, objective, may_interpolate=True)
        return Refitting(self.shape, by_cell, objective)

    def _in_pieces(self, objective: Objective, exact: Method) -> Method | None:
        if self.axes is None:
            return None
        loss, tolerance, accuracy = objective.only("loss"), TOLERANCES[self.dtype], None
        if self._prospect is None:
            self._prospect = Prospect(loss.on("numpy"), [*map(_distinct, self.axes)], tolerance)
        with np.errstate(all="ignore"):
            ways = divide(loss, self._prospect, self.dtype)
        if "accuracy" in objective.score_names:
            accuracy = direct_method(objective.only("accuracy"), self.shape, self.dtype)
        seconds = sum(way.seconds for way in ways) + (accuracy.seconds if accuracy else 0)
        if all(way.is_exact for way in ways) or seconds > exact.seconds:
            return None
        return Pieces(self.shape, seconds, loss, ways, self.dtype, tolerance, accuracy, exact.seconds)


def _distinct(values: Array) -> Array:
    """Ascending. An axis nearly always is already, and a long one takes milliseconds to sort."""
    return values if (values[1:] > values[:-1]).all() else np.unique(values)
