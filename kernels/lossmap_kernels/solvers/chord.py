"""Newton's steps with one Hessian for every point, which saves most of the work in many parameters."""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.arrays import Array, dots
from lossmap_kernels.blas import one_blas_thread
from lossmap_kernels.objective import Free, Objective
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.threads import check_cancelled

_MANY = 10
_LIKENESS = 3
"""By how many times the loss may curve more or less than the one Hessian says, in any direction."""


@dataclass(frozen=True)
class Chord:
    free: Free
    root: Array
    """The inverse of the Hessian is rootᵀ·root."""

    @staticmethod
    def may_serve(objective: Objective, free: Free) -> bool:
        """For a smooth loss with one basin and no groups, whose free parameters have no bounds."""
        if not objective.kind.smooth or objective.kinked or objective.calls > 1:
            return False
        return objective.is_convex(free) and objective.bounds.unbounded(free) == free

    @classmethod
    def repays(cls, objective: Objective, free: Free) -> bool:
        """At every cell. In a few parameters, a Hessian costs little more than the gradient."""
        return objective.moving > _MANY and cls.may_serve(objective, free)

    @classmethod
    def at(cls, objective: Objective, point: Array, free: Free) -> "Chord | None":
        if not cls.may_serve(objective, free):
            return None
        hessian = objective.normal(point[:, None], free)[2][0]
        scales = hessian.diagonal() ** -0.5
        sizes, directions = np.linalg.eigh(np.nan_to_num(hessian * scales * scales[:, None], posinf=0))
        return cls(free, (directions / np.sqrt(sizes)).T * scales) if sizes[0] > 1e-10 else None

    def suits(self, objective: Objective, points: Array) -> bool:
        hessians = objective.normal(points, self.free)[2]
        ratios = np.linalg.eigvalsh(np.nan_to_num(self.root @ hessians @ self.root.T, posinf=0))
        return bool(ratios.min() > 1 / _LIKENESS and ratios.max() < _LIKENESS)

    def step(self, objective: Objective, points: Array) -> tuple[Array, Array, Array]:
        """The loss, where a step leads, and the most that the loss lies above its minimum."""
        with one_blas_thread():
            loss, gradient = objective.slopes(points, self.free)
            moved, whitened = points.copy(), self.root @ gradient
            moved[list(self.free)] -= self.root.T @ whitened
        return loss, moved, _LIKENESS / 2 * dots(whitened, whitened)

    def excess(self, errors: Array) -> float:
        """The most that a gradient with entries of these sizes can leave a loss above its minimum."""
        return float(_LIKENESS / 2 * (np.linalg.norm(self.root, axis=0) @ errors[list(self.free)]) ** 2)

    def refit(self, objective: Objective, points: Array, tolerance: float = 1e-12) -> Fit:
        """A run whose gains do not shrink fast is left unconverged."""
        fit = Fit(points.copy(), np.full(points.shape[1], np.nan), np.zeros(points.shape[1], bool))
        going, before = np.arange(points.shape[1]), np.full(points.shape[1], np.inf)
        while len(going):
            check_cancelled()
            fit.loss[going], moved, excess = self.step(objective, fit.points[:, going])
            fit.converged[going] = excess <= tolerance * np.abs(fit.loss[going])
            steps = fit.converged[going] | (excess < 0.5 * before)
            fit.points[:, going[steps]] = moved[:, steps]
            goes_on = steps & ~fit.converged[going]
            going, before = going[goes_on], excess[goes_on]
        return fit
