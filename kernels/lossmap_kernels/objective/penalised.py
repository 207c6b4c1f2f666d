"""A loss over the rows, plus a penalty on the parameters alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import memory_of
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.backends.fusion import MOST_FUSED, fused
from lossmap_kernels.objective.bounds import Bounds, Free, without
from lossmap_kernels.objective.condensation import Condensation
from lossmap_kernels.objective.penalty_terms import Addition, Penalty
from lossmap_kernels.objective.prior import Guess, Prior
from lossmap_kernels.objective.protocol import Frame, Objective
from lossmap_kernels.objective.quadratic import reduced
from lossmap_kernels.objective.systems import System, roots, with_slope
from lossmap_kernels.objective.wrapper import Wrapper, handed_on
from lossmap_kernels.threads import once
from lossmap_kernels.triangles import upper_factor


@dataclass(eq=False, kw_only=True)
class Penalised(Wrapper):
    data: Objective
    penalty: Penalty

    inner = unpenalised = handed_on("data")
    constraints = handed_on("penalty.squares")
    reads_rows = handed_on("data.reads_rows")
    farthest = handed_on("data.farthest")
    is_exact = handed_on("data.is_exact")
    is_pointwise = handed_on("data.is_pointwise")
    is_certified = handed_on("data.is_certified")
    calls = handed_on("data.calls")
    prepare = handed_on("data.prepare")

    @classmethod
    def of(cls, data: Objective, penalty: Penalty) -> Penalised:
        is_smooth = data.kind.smooth and (penalty.rest is None or penalty.rest.kind.smooth)
        fields = data.rows, replace(data.kind, smooth=is_smooth), data.reference, data.backend, data.scale
        return cls(*fields, limits=data.limits, data=data, penalty=penalty)

    def around(self, inner: Objective) -> Objective:
        if inner is self.data:
            return self
        return replace(self, rows=inner.rows, backend=inner.backend, scale=inner.scale, data=inner)

    def losses(self, points: Array) -> Array:
        return self.data.losses(points) + self.penalty.losses(points)

    def scores(self, points: Array) -> dict[str, Array]:
        scores = self.data.scores(points)
        return scores | {"loss": scores["loss"] + self.penalty.losses(points)}

    def workplace(self, free: Free, wants_matrices: bool = False) -> str:
        is_fusable = self.penalty.rest is None and self.moving <= MOST_FUSED
        return self.data.workplace(free, wants_matrices) if is_fusable else super().workplace(free)

    @once
    def _addition(self) -> Callable[[Free, Backend], Addition]:
        """For points on a GPU it is one kernel."""
        penalty = self.penalty
        return cache(lambda free, memory: fused(Addition(penalty, free), memory))

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        whole = self._addition(free, memory_of(points)).to(points, *self.data.slopes(points, free))
        return whole.loss, whole.gradient

    def precise_gradient(self, point: Array, free: Free) -> Array:
        of_data = self.data.precise_gradient(point, free)[:, None]
        return self.penalty.whole_gradient(of_data, point[:, None], free)[:, 0]

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        loss, gradient, matrices = self.data.normal(points, free, exact)
        whole = self._addition(free, memory_of(points)).to(points, loss, gradient, matrices.T)
        rest = self.penalty.rest
        matrices = whole.matrices.T + rest.normal(points, free, exact)[2] if rest else whole.matrices.T
        return whole.loss, whole.gradient, matrices

    def system(self, points: Array, free: Free) -> tuple[Array, Array, System]:
        if not (self.penalty.is_separable and isinstance(points, np.ndarray)):
            return super().system(points, free)
        loss, gradient, system = self.data.system(points, free)
        system = system.plus(2 * np.sum(self.penalty.matrix[:, list(free)] ** 2, axis=0))
        return *Addition(self.penalty, free).to(points, loss, gradient)[:2], system

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        """The squares are further rows. The kinks add their value, in one more row, and their slope."""
        penalty, rows = self.penalty, list(free)
        squares = np.zeros((points.shape[1], len(penalty.offsets) + 1, len(free) + 1))
        squares[:, :-1, :-1], squares[:, :-1, -1] = penalty.matrix[:, rows], penalty.residuals(points).T
        squares[:, -1, -1] = np.sqrt(penalty.l1 @ np.abs(points))
        stack = [self.data.triangles(points, free, among), squares]
        gradient = penalty.l1[rows, None] * np.sign(points[rows])
        if penalty.rest:
            _, slope, hessians = penalty.rest.normal(points, free, exact=True)
            gradient += slope
            stack.append(np.pad(roots(hessians / 2), ((0, 0), (0, 0), (0, 1))))
        triangles = upper_factor(np.concatenate(stack, axis=1))
        return with_slope(triangles, gradient) if gradient.any() else triangles

    def kinks(self, point: Array, free: Free) -> Iterator[Array]:
        yield from self.data.kinks(point, free)
        l1, slope = self.penalty.l1[list(free)], self.penalty.gradient(point[:, None], free)
        yield np.vstack([point[list(free)], -l1 / self.scale, l1 / self.scale, np.eye(len(free))])[:, l1 > 0]
        yield np.vstack([0, 1, 1, slope / self.scale])  # The smooth part, as a row with no bend.

    def from_kinks(self, point: Array) -> Array:
        return np.concatenate([part.from_kinks(point) for part in (self.data, self.penalty.rest) if part])

    @property
    def kinked(self) -> Free:
        return tuple(np.flatnonzero(self.penalty.l1).tolist())

    def is_convex(self, free: Free) -> bool:
        return self.data.is_convex(free) and not {*free} & {*self.penalty.reads}

    def linear_subset(self, candidates: Sequence[int], given: Free = ()) -> Free:
        bent = {*self.kinked, *self.penalty.reads}
        return self.data.linear_subset([k for k in candidates if k not in bent], given)

    def is_solvable(self, free: Free) -> bool:
        """Triangles do not hold the value of the rest, which may be negative."""
        return super().is_solvable(free) and self.data.is_solvable(free) and not (free and self.penalty.rest)

    def prior(self, free: Free, bounds: Bounds, guess: Guess) -> Prior:
        prior = self.data.prior(free, bounds, guess)
        prior.penalty = self.penalty.losses
        return prior

    def on(self, backend: str) -> Objective:
        moved = self.around(self.data.on(backend))
        return moved if self.penalty.rest else reduced(moved)

    @property
    def is_analytic(self) -> bool:
        """The rest may be negative, and cancel the digits that a shortcut has kept."""
        return self.data.is_analytic and self.penalty.rest is None

    @property
    def has_steady_rows(self) -> bool:
        return self.data.has_steady_rows and self.penalty.rest is None

    @property
    def is_condensable(self) -> bool:
        return self.is_analytic and self.data.is_condensable

    def condensed(self, condensation: Condensation) -> Objective:
        return self.around(self.data.condensed(condensation))

    def only(self, score: str) -> Objective:
        return self.around(self.data.only(score)) if score == "loss" else self.data.only(score)

    def softened(self, width: float) -> Objective:
        rest = self.penalty.rest and self.penalty.rest.softened(width)
        return Penalised.of(self.data.softened(width), replace(self.penalty, rest=rest))

    def recentred(self, free: Free) -> Frame:
        touched = {*np.flatnonzero(self.penalty.matrix.any(axis=0)), *self.kinked, *self.penalty.reads}
        frame = self.data.recentred(without(free, touched))
        return frame._replace(objective=self.around(frame.objective))

    @property
    def refit_values(self) -> int:
        return self.data.refit_values if self.penalty.is_separable else super().refit_values

    def step_seconds(self, free: Free, points: int) -> float:
        return 3e-5 + self.data.step_seconds(free, points)

    def normal_seconds(self, free: Free, points: int) -> float:
        return 5e-5 + self.data.normal_seconds(free, points)

    def factor_seconds(self, free: Free, points: int) -> float:
        return 1e-4 + 2e-6 * points + self.data.factor_seconds(free, points)
