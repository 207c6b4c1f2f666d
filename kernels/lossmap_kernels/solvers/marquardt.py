"""The arithmetic of Levenberg-Marquardt between two passes over the rows, for `fused` to compile."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.fusion import among, repeat
from lossmap_kernels.objective.systems import SOLVING_ERROR, System

_MOST_BLOCKS = 6
"""How often a step is solved again, with the parameters that it took past a bound held there."""
_MOST_DAMPING = 1e30


class Standing(NamedTuple):
    at: Array
    """The free parameters."""
    loss: Array
    finished: Array
    """Such a run stays as it is, so it need not be taken out at once."""
    converged: Array


class Proposal(NamedTuple):
    trial: Array
    promised: Array
    is_small: Array
    has_arrived: Array
    is_near: Array
    """Near enough to count as converged, should it get no further."""


class Runs(NamedTuple):
    standing: Standing
    gradient: Array
    matrices: Array
    """Transposed, so that the runs come last."""
    scales: Array
    damping: Array
    growth: Array
    stalls: Array
    proposal: Proposal


class Box(NamedTuple):
    """Of the free parameters, as columns."""

    low: Array
    high: Array
    kinked: Array

    def room(self, at: Array, gradient: Array) -> tuple[Array, Array]:
        """The bounds of one step, which may reach a kink but not pass it, and leaves one only downhill."""
        side = np.where(at == 0, -gradient, at)
        low = np.where(self.kinked & (side >= 0), np.maximum(self.low, 0), self.low)
        return low, np.where(self.kinked & (side <= 0), np.minimum(self.high, 0), self.high)


class Marquardt(NamedTuple):
    form: Callable[[Array], System]
    box: Box | None
    damped: Array
    """1 for each free parameter, or 0 if it is solved for after every step."""
    tolerance: float
    rounding: float
    first_damping: float
    damping_after_failure: float
    """The least, once a step has failed for the first time."""

    @property
    def _coarseness(self) -> Array:
        """The error of each parameter, in roundings. No step can mend what solving for one leaves."""
        solved = 1 - self.damped
        return self.damped + solved * solved.sum(axis=0) * SOLVING_ERROR

    def begin(self, at: Array, loss: Array, gradient: Array, matrices: Array) -> Runs:
        zeros, is_usable = np.zeros_like(loss), self._is_usable(loss, gradient, matrices)
        no = zeros > 0
        standing, proposal = Standing(at, loss, ~is_usable, no), Proposal(at, zeros, no, no, no)
        scales, damping = np.zeros_like(gradient), zeros + self.first_damping
        return Runs(standing, gradient, matrices, scales, damping, zeros + 2, zeros, proposal)

    def propose(self, runs: Runs) -> Runs:
        """A step from every point, and whether it shows the point to be at its minimum."""
        (at, loss, _, _), system = runs.standing, self.form(runs.matrices.T)
        # As in MINPACK, a parameter keeps its largest scale, so it cannot run off as its effect fades.
        scales = np.maximum(runs.scales, system.diagonal)
        trial, promised = self._step(at, runs.gradient, system, runs.damping * scales * self.damped)
        size, floor = np.abs(loss), system.rounding_floor(at * self._coarseness) + self.rounding
        enough = self.tolerance * size + floor
        is_small = np.abs(promised) <= enough
        # Damping alone may have made the step small, or be about to.
        may_end = is_small | (runs.damping * runs.growth > _MOST_DAMPING)
        left = among(may_end, self._undamped_gain, at, runs.gradient, runs.matrices)
        # Rounding can be well above the floor, as in the phase of a wave over Julian dates.
        is_near = left <= 1e-6 * size + 1e12 * floor
        proposal = Proposal(trial, promised, is_small, is_small & (left <= enough), is_near)
        return runs._replace(scales=scales, proposal=proposal)

    def take_slight_steps(self, runs: Runs) -> Runs:
        """A last step that hardly moves is not worth a pass over the rows."""
        (at, loss, finished, converged), trial = runs.standing, runs.proposal.trial
        ends = (
            runs.proposal.has_arrived & ~finished & (np.abs(trial - at) <= 1e-5 * np.abs(trial)).all(axis=0)
        )
        return runs._replace(
            standing=Standing(np.where(ends, trial, at), loss, finished | ends, converged | ends)
        )

    def judge(self, runs: Runs, trial: Array, loss: Array, gradient: Array, matrices: Array) -> Runs:
        """Take the steps that gain. A run finishes by arriving, or by stalling twice."""
        before, (_, promised, is_small, has_arrived, is_near) = runs.standing, runs.proposal
        is_going = ~before.finished
        better = is_going & (loss < before.loss) & self._is_usable(loss, gradient, matrices)
        fit = 2 * (before.loss - loss) / promised - 1
        trust = np.minimum(np.maximum(1 - fit * fit * fit, 0.1), 2)  # Nielsen's rule.
        damping, failed = runs.damping * np.where(better & (promised > 0), trust, runs.growth), ~better
        damping = np.maximum(damping, self.damping_after_failure * (failed & (runs.stalls == 0)))
        # Where even a tiny step fails, start once more from a bold one. Failing again, give up.
        stalled = failed & (is_small | (damping > _MOST_DAMPING))
        is_stuck = stalled & (runs.stalls > 0)
        standing = Standing(
            np.where(better, trial, before.at),
            np.where(better, loss, before.loss),
            before.finished | has_arrived | is_stuck,
            before.converged | (is_going & (has_arrived | (is_stuck & is_near))),
        )
        return Runs(
            standing,
            np.where(better, gradient, runs.gradient),
            np.where(better, matrices, runs.matrices),
            runs.scales,
            np.where(stalled, 1e-12, damping),
            np.where(stalled, 16, np.where(better, 2, 2 * runs.growth)),
            runs.stalls + stalled,
            runs.proposal,
        )

    def _is_usable(self, loss: Array, gradient: Array, matrices: Array) -> Array:
        return np.isfinite(loss + (gradient + self.form(matrices.T).diagonal).sum(axis=0))

    def _undamped_gain(self, at: Array, gradient: Array, matrices: Array) -> Array:
        return np.abs(self._step(at, gradient, self.form(matrices.T), 0)[1])

    def _step(
        self, at: Array, gradient: Array, system: System, damping: Array | float
    ) -> tuple[Array, Array]:
        """Where a step within the bounds leads, and the gain that it promises."""
        if self.box is None:
            step = system.step(gradient, damping)
            return at + step, _gain(gradient, system, step)
        low, high = self.box.room(at, gradient)

        def solve_with(held: Array, ends: Array) -> tuple[Any, Array, Array]:
            forced = np.where(held, ends - at, 0)
            wanted = np.where(held, ends, at + system.step(gradient + system.times(forced), damping, held))
            blocked = (wanted < low) | (wanted > high)
            return blocked.any(axis=0), held | blocked, np.minimum(np.maximum(wanted, low), high)

        is_pressed = ((at <= low) & (gradient >= 0)) | ((at >= high) & (gradient <= 0))
        ends = repeat(solve_with, _MOST_BLOCKS, is_pressed, at)[1]
        return ends, _gain(gradient, system, ends - at)


def _gain(gradient: Array, system: System, step: Array) -> Array:
    return -np.einsum("km,km->m", step, gradient + 0.5 * system.times(step))


class Newton(NamedTuple):
    """For the parameters that enter linearly."""

    form: Callable[[Array], System]

    def step(self, gradient: Array, matrices: Array) -> Array:
        return self.form(matrices.T).step(gradient)
