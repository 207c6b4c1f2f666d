"""A loss over many rows, taken over a few weighted ones wherever that is certain to change nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends import get_backend
from lossmap_kernels.objective.bounds import Bounds, Free
from lossmap_kernels.objective.condensation import Condensation
from lossmap_kernels.objective.protocol import Frame, Objective, as_scores
from lossmap_kernels.objective.wrapper import Wrapper, handed_on

_Arrays = Sequence[Array]
_ByFew = Callable[[Array], tuple[_Arrays, Array]]


@dataclass(eq=False, kw_only=True)
class Condensed(Wrapper):
    """Each point goes to the few rows or to the real ones, whatever other points come with it."""

    real: Objective
    """It may be condensed too, for another box."""
    few: Objective
    offset: float
    """What the few rows' loss lacks: the scatter that no smooth model follows."""
    box: Bounds
    floor: float
    """The few rows are certified for the points of the box whose loss is this far from zero."""
    curvatures: Array
    """And their gradient where the loss curves this much in each parameter, so that its error is slight."""
    outward: Callable[[Array], Array] = np.asarray
    """To the coordinates of the box."""

    is_exact = False
    is_analytic = True
    shortcut = handed_on("few.shortcut")
    is_pointwise = handed_on("few.is_pointwise")
    inner = handed_on("real")
    only = handed_on("real.only")
    rounding = handed_on("real.rounding")

    @classmethod
    def of(cls, real: Objective, few: Objective, **certified: Any) -> Condensed:
        return cls(*real.basics, limits=real.limits, real=real, few=few, **certified)

    def _routed(self, points: Array, by_few: _ByFew, by_real: Callable[[Array], _Arrays]) -> _Arrays:
        """Both give arrays with the points last. `by_few` also says for which of them it is certified."""
        is_held = self.box.hold(self.outward(points))
        if not is_held.any():
            return by_real(points)
        parts, is_certified = by_few(points if is_held.all() else points[:, is_held])
        if is_held.all() and is_certified.all():
            return parts
        is_held[is_held] = is_certified
        wholes = [np.empty((*part.shape[:-1], len(is_held))) for part in parts]
        for whole, part, real in zip(wholes, parts, by_real(points[:, ~is_held]), strict=True):
            whole[..., is_held], whole[..., ~is_held] = part[..., is_certified], real
        return wholes

    def _vouches(self, loss: Array, diagonals: Array, free: Free) -> Array:
        return (np.abs(loss) >= self.floor) & np.all(np.abs(diagonals) >= self.curvatures[list(free)], axis=1)

    def losses(self, points: Array) -> Array:
        def by_few(points: Array) -> tuple[_Arrays, Array]:
            loss = self.few.losses(points) + self.offset
            return [loss], np.abs(loss) >= self.floor

        return self._routed(points, by_few, lambda points: [self.real.losses(points)])[0]

    def scores(self, points: Array) -> dict[str, Array]:
        counts = [self.real.only(name).losses(points) for name in self.score_names[1:]]
        return as_scores([self.losses(points), *counts])

    def _few_normal(self, points: Array, free: Free, exact: bool = False) -> tuple[_Arrays, Array]:
        loss, gradient, matrices = self.few.normal(points, free, exact)
        loss = loss + self.offset
        return [loss, gradient, matrices.T], self._vouches(loss, matrices.diagonal(0, 1, 2), free)

    def slopes(self, points: Array, free: Free) -> tuple[Array, Array]:
        def by_few(points: Array) -> tuple[_Arrays, Array]:
            parts, is_certified = self._few_normal(points, free)
            return parts[:2], is_certified

        loss, gradient = self._routed(points, by_few, partial(self.real.slopes, free=free))
        return loss, gradient

    def normal(self, points: Array, free: Free, exact: bool = False) -> tuple[Array, Array, Array]:
        def by_real(points: Array) -> _Arrays:
            loss, gradient, matrices = self.real.normal(points, free, exact)
            return loss, gradient, matrices.T

        loss, gradient, matrices = self._routed(
            points, partial(self._few_normal, free=free, exact=exact), by_real
        )
        return loss, gradient, np.ascontiguousarray(matrices.T)

    def triangles(self, points: Array, free: Free, among: int = 0) -> Array:
        among = among or points.shape[1]

        def by_few(points: Array) -> tuple[_Arrays, Array]:
            triangles = self.few.triangles(points, free, among)
            squares = np.einsum("mjk,mjk->mk", triangles, triangles)
            if self.kind.likelihood == "normal":
                triangles[:, -1, -1] = np.sqrt(np.maximum(triangles[:, -1, -1] ** 2 + self.offset, 0))
            loss = squares[:, -1] if self.kind.likelihood == "normal" else self.few.losses(points)
            return [triangles.T], self._vouches(loss + self.offset, 2 * squares[:, :-1], free)

        found = self._routed(points, by_few, lambda points: [self.real.triangles(points, free, among).T])
        return np.ascontiguousarray(found[0].T)

    def recentred(self, free: Free) -> Frame:
        """The few rows lie within the real ones, so the same change of coordinates serves both."""
        frame = self.real.recentred(free)
        if frame.objective is self.real or self.outward is not np.asarray:
            return super().recentred(free)
        few = self.few.recentred(free).objective
        return frame._replace(objective=replace(self, real=frame.objective, few=few, outward=frame.outward))

    def softened(self, width: float) -> Objective:
        real = self.real.softened(width)
        return replace(self, kind=real.kind, real=real, few=self.few.softened(width))

    def on(self, backend: str) -> Objective:
        if backend == self.backend:
            return self
        return replace(self, backend=backend, real=self.real.on(backend), few=self.few.on(backend))

    def condensed(self, condensation: Condensation) -> Objective:
        """For one more box."""
        return replace(cast(Condensed, self.real.condensed(condensation)), real=self)

    def is_certified(self, points: Array) -> bool:
        left = points[:, ~self.box.hold(points)]
        return not left.size or self.real.is_certified(left)

    def step_seconds(self, free: Free, points: int) -> float:
        return 2e-5 + self.few.step_seconds(free, points)

    def normal_seconds(self, free: Free, points: int) -> float:
        seconds = 2e-5 + self.few.normal_seconds(free, points)
        # Each point is routed on the host, and solved for there.
        if self.workplace(free) != self.few.workplace(free):
            seconds += get_backend("numpy").solving_seconds(len(free), points)
        return seconds

    def factor_seconds(self, free: Free, points: int) -> float:
        return 2e-5 + self.few.factor_seconds(free, points)
