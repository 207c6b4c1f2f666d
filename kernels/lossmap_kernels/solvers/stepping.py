"""The arithmetic of an optimiser between two passes over the rows, for `fused` to compile."""

from typing import NamedTuple

import numpy as np

from lossmap_kernels.arrays import EPSILON, Array, dots
from lossmap_kernels.objective.bounds import Bounds
from lossmap_kernels.objective.squares import Squares
from lossmap_kernels.solvers.optimizers import Optimizer, State, armijo

_GROWTH, _CUT = 0.8, 0.4
"""What the rate is divided by after a step, and multiplied by after a try that fails."""


class Place(NamedTuple):
    step: Array
    loss: Array
    points: Array


class Walk(NamedTuple):
    place: Place
    gradient: Array
    rates: Array
    memory: State
    trial: Array
    """Where the loss is wanted next."""


class Stepping(NamedTuple):
    """Each pass is one *try* of every run. With a rate that is a step. Without, a run that gains too little
    tries again at a lower rate while the others go on, so that no pass waits for a decision on the host."""

    rule: Optimizer
    rate: float | None
    reach: Array
    """For each axis, the longest step of backtracking."""
    bounds: Bounds | None
    closed_form: Squares | None

    def begin(self, points: Array, loss: Array, gradient: Array) -> Walk:
        zeros, gradient = np.zeros_like(loss), self._unblocked(gradient, points)
        rates = self._first_rates(zeros + 1e200, gradient) if self.rate is None else zeros + self.rate
        return self._aimed(Place(zeros, loss, points), gradient, rates, self.rule.init(gradient))

    def resume(self, gradient: Array, rates: Array, memory: Array, trial: Array, *place: Array) -> Walk:
        """From a saved walk's arrays, with those of its memory stacked."""
        return Walk(Place(*place), gradient, rates, tuple(memory), trial)

    def land(self, walk: Walk, points: Array, loss: Array, gradient: Array) -> Walk:
        """Given the trial's points with any profiled parameters refitted, and what was found there."""
        before, gradient = walk.place, self._unblocked(gradient, points)
        if self.rate is not None:
            return self._aimed(Place(before.step + 1, loss, points), gradient, walk.rates, walk.memory)
        promised = walk.rates * dots(walk.gradient, walk.gradient)
        is_good, is_hopeful = armijo(before.loss, loss, promised, enough=0.1, rounding=EPSILON)
        has_stepped = is_good | ~is_hopeful  # A run that no rate can help steps on the spot.
        loss, points = np.where(is_good, loss, before.loss), np.where(is_good, points, before.points)
        gradient = np.where(is_good, gradient, walk.gradient)
        rates = np.where(has_stepped, self._first_rates(walk.rates, gradient), _CUT * walk.rates)
        return self._aimed(Place(before.step + has_stepped, loss, points), gradient, rates, walk.memory)

    def try_in_closed_form(self, walk: Walk) -> Walk:
        assert self.closed_form
        return self.land(walk, walk.trial, *self.closed_form.slopes(walk.trial))

    def _first_rates(self, last: Array, gradient: Array) -> Array:
        return 1 / np.maximum(_GROWTH / last, np.maximum.reduce(np.abs(gradient) / self.reach))

    def _unblocked(self, gradient: Array, points: Array) -> Array:
        axes = tuple(range(len(gradient)))
        return gradient if self.bounds is None else self.bounds.unblocked(gradient, points, axes)

    def _aimed(self, place: Place, gradient: Array, rates: Array, memory: State) -> Walk:
        # Runs with a memory never fall out of step.
        direction, memory = self.rule.update(gradient, memory, place.step[:1] + 1)
        trial = place.points[: len(gradient)] - rates * direction
        if len(trial) < len(place.points):
            trial = np.concatenate([trial, place.points[len(trial) :]])
        if self.bounds is not None:
            trial = np.clip(trial.T, *self.bounds).T
        return Walk(place, gradient, rates, memory, trial)
