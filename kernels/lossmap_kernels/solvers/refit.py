"""Damped Gauss-Newton (Levenberg-Marquardt) from many points at once."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray, or_worst
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.backends.fusion import MOST_FUSED, fused, on_host, only
from lossmap_kernels.objective import Bounds, Free, Objective
from lossmap_kernels.objective.systems import System, upward
from lossmap_kernels.solvers.marquardt import Box, Marquardt, Newton, Runs, Standing
from lossmap_kernels.threads import check_cancelled, once

Hessians = Callable[[Objective, Array, Free], tuple[Array, Array, System]]


class Fit(NamedTuple):
    points: Array
    loss: Array
    converged: Array

    def of(self, chosen: Any) -> "Fit":
        return Fit(*(part[..., chosen] for part in self))

    def put(self, chosen: Array, other: "Fit") -> None:
        for own, new in zip(self, other, strict=True):
            own[..., chosen] = new

    @property
    def lowest(self) -> "Fit":
        return self.of([or_worst(self.loss).argmin()])

    @classmethod
    def at(cls, points: Array, loss: Array | float) -> "Fit":
        """Of points that are known to be at rest."""
        count = points.shape[1]
        return cls(points, np.broadcast_to(loss, count).copy(), np.ones(count, bool))


def join(*fits: Fit) -> Fit:
    return Fit(*(np.concatenate(parts, axis=-1) for parts in zip(*fits, strict=True)))


def rounding_noise(loss: Array | float, floor: Array | float) -> Any:
    """How far rounding alone can move a computed loss, given its `System.rounding_floor`."""
    return 1e-14 * np.abs(loss) + np.sqrt(floor * np.abs(loss)) + floor


def refitting_backend(objective: Objective, free: Free) -> Backend:
    """Where a refit keeps its state."""
    return get_backend(objective.workplace(free, wants_matrices=True) if len(free) <= MOST_FUSED else "numpy")


class _Projection:
    """It moves the linear parameters of some points to their least-squares values, in place."""

    def __init__(self, objective: Objective, linear: Free, backend: Backend) -> None:
        self._objective, self._linear, self._backend = objective, linear, backend
        self._newton: Newton | None = None

    @once
    def _rows(self) -> DeviceArray:
        return self._backend.xp.asarray(self._linear)

    def __call__(self, points: DeviceArray) -> None:
        if self._linear:
            points[self._rows] = 0
            _, gradient, system = self._objective.system(points, self._linear)
            self._newton = self._newton or fused(Newton(system.form), self._backend)
            points[self._rows] = self._newton.step(gradient, system.matrices.T)


def solve_linear(objective: Objective, points: Array, linear: Free) -> None:
    """Move the linear parameters of the points to their least-squares values."""
    if not linear:
        return
    backend = refitting_backend(objective, linear)
    with backend.session():
        _Projection(objective, linear, backend)(solved := backend.xp.asarray(points))
        points[:] = backend.to_host(solved)


def refit(
    objective: Objective,
    points: Array,
    free: Free,
    bounds: Bounds | None = None,
    *,
    iterations: int = 200,
    tolerance: float = 1e-12,
    is_warm: bool = False,
    by_newton: Hessians | None = None,
) -> Fit:
    """Minimise over `free` from each point, until a full step would gain under `tolerance` × loss.

    Parameters that enter linearly are solved for anew after every step (variable projection), which
    straightens the curved valleys of sums of exponentials. From warm starts, which are near their
    minima, steps are bold from the first. Steps `by_newton` take the whole Hessian, found in that way.
    """
    bounds = bounds or objective.bounds
    unbounded = bounds.unbounded(free)
    if (linear := objective.linear_subset(unbounded)) == free:
        points = points.copy()
        if free:
            points[list(free)] = 0
            points[list(free)] = objective.newton(points, free)[0]
        loss = objective.losses(points)
        return Fit(points, loss, np.isfinite(loss))
    objective, inward, outward = objective.recentred(unbounded)
    points, rows = inward(points), list(free)
    points[rows] = np.clip(points[rows], bounds.low[rows, None], bounds.high[rows, None])
    backend = get_backend("numpy") if by_newton else refitting_backend(objective, free)
    with backend.session():
        refits = _Refits(objective, points, free, linear, backend, by_newton)
        fit = refits.run(_box(objective, free, bounds), tolerance, iterations, is_warm)
    points = outward(fit.points)
    return Fit(points, np.where(np.isfinite(points).all(axis=0), fit.loss, np.nan), fit.converged)


def differenced(objective: Objective, points: Array, free: Free) -> tuple[Array, Array, System]:
    """Hessians turned upwards, from differences, whose last digits do not depend on the other points."""
    loss, gradient, hessians = Objective.normal(objective, points, free)
    return loss, gradient, System(hessians)


def derived(objective: Objective, points: Array, free: Free) -> tuple[Array, Array, System]:
    """Hessians turned upwards, for a loss that bends too sharply for differences."""
    loss, gradient, hessians = objective.normal(points, free, exact=True)
    return loss, gradient, System(upward(hessians, gradient, points[list(free)]))


def _box(objective: Objective, free: Free, bounds: Bounds) -> Box | None:
    rows, kinked = list(free), set(objective.kinked)
    if bounds.unbounded(free) == free and kinked.isdisjoint(free):
        return None
    return Box(bounds.low[rows, None], bounds.high[rows, None], np.array([[k in kinked] for k in free]))


def _checks(backend: Backend, is_warm: bool) -> Iterator[int]:
    """The iterations at which to see who has finished. On a GPU that means waiting, so they thin out."""
    if backend.xp is np:
        return count()
    return chain((0, 1, 2) if is_warm else (), (4, 8), count(16, 8))


class _Refits:
    """The fits that are still going. Their points and their state are in the back end's memory."""

    def __init__(
        self,
        objective: Objective,
        points: Array,
        free: Free,
        linear: Free,
        backend: Backend,
        by_newton: Hessians | None,
    ) -> None:
        self.objective, self.free, self.linear, self.backend = objective, free, linear, backend
        self.system = partial(by_newton, objective) if by_newton else objective.system
        self.project, self.rows = _Projection(objective, linear, backend), backend.xp.asarray(free)
        self.numbers, self.points = np.arange(points.shape[1]), backend.xp.array(points, order="C")
        self.fit = Fit(points, np.empty(len(self.numbers)), np.empty(len(self.numbers), bool))

    def run(self, box: Box | None, tolerance: float, iterations: int, is_warm: bool) -> Fit:
        form, first = self._evaluate()
        damped = np.array([k not in self.linear for k in self.free], float)[:, None]
        dampings = (1e-11, 1e-6) if is_warm else (1e-3, 0.0)  # Boldness ends with the first step that fails.
        rules = Marquardt(form, box, damped, float(tolerance), float(self.objective.rounding), *dampings)
        rules, checks = fused(rules, self.backend), _checks(self.backend, is_warm)
        runs, due = rules.begin(*first), next(checks)
        for iteration in range(iterations):
            check_cancelled()
            runs = rules.propose(runs)
            runs = rules.take_slight_steps(runs) if is_warm else runs
            if iteration == due:
                runs, due = self._without_finished(runs), next(checks)
                if not len(self.numbers):
                    return self.fit
            self.points[self.rows] = runs.proposal.trial
            runs = rules.judge(runs, *self._evaluate()[1])
        self._record(on_host(runs.standing))
        return self.fit

    def _evaluate(self) -> tuple[Any, tuple[DeviceArray, ...]]:
        """The form of the systems, and the free parameters with the loss and its derivatives there."""
        self.project(self.points)
        loss, gradient, system = self.system(self.points, self.free)
        return system.form, (self.points.take(self.rows, 0), loss, gradient, system.matrices.T)

    def _record(self, standing: Standing) -> None:
        self.fit.points[np.array(self.free)[:, None], self.numbers] = standing.at
        self.fit.loss[self.numbers], self.fit.converged[self.numbers] = standing.loss, standing.converged

    def _without_finished(self, runs: Runs) -> Runs:
        if not np.count_nonzero(self.backend.to_host(runs.standing.finished)):
            return runs
        self._record(standing := on_host(runs.standing))
        going = (~standing.finished).nonzero()[0]
        self.numbers = self.numbers[going]
        if not len(going):
            return runs
        going = self.backend.xp.asarray(going)
        self.points = self.points.take(going, 1)
        return only(runs, going)
