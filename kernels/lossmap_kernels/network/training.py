"""Fitting all of a network's weights, and keeping its way there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isfinite

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import InputError
from lossmap_kernels.network.objective import Objective, Scorer
from lossmap_kernels.optimizers import Optimizer

_PATH_BYTES = 64 << 20
_PATH_POINTS = 1001
_BLOW_UP = 1e12
"""A loss that has grown by this factor has diverged, though it has yet to overflow."""


@dataclass(frozen=True)
class Schedule:
    optimizer: Optimizer
    epochs: int
    batch_size: int | None = None
    seed: int = 0

    def batches(self, rows: int) -> int:
        """Steps in an epoch."""
        return -(-rows // (self.batch_size or rows))

    def kept_epochs(self, vector_bytes: int) -> set[int]:
        """Those whose weights are kept: all if they fit, else the ends and some between, most early on."""
        room = min(_PATH_POINTS, max(3, _PATH_BYTES // vector_bytes))
        if self.epochs < room:
            return set(range(self.epochs + 1))
        skipped = (self.epochs + 1 - room) * np.linspace(0, 1, room) ** 2
        return set((np.arange(room) + skipped.round().astype(int)).tolist())


@dataclass(frozen=True)
class Trained:
    path: dict[int, Array]
    """The weights after each kept epoch. It ends at the last one or, after diverging, at the best."""
    history: dict[str, Array]
    """Each score after 0, 1, … epochs, for as long as the run held."""
    diverged: bool

    @property
    def weights(self) -> Array:
        return self.path[max(self.path)]


def train(scorer: Scorer, start: Array, schedule: Schedule, advance: Callable[[float], None]) -> Trained:
    """`advance` is told the share of the work that each step stood for."""
    problem, rows = scorer.train.problem, len(scorer.train.rows)
    backend, kept = get_backend(problem.backend), schedule.kept_epochs(problem.vector_bytes)
    first = backend.xp.asarray(start, dtype=problem.dtype)
    step_share = 1 / max(1, schedule.epochs * schedule.batches(rows))
    path: dict[int, Array] = {}
    history: dict[str, Array] = {}
    best, done = (0, first), 0
    for epoch, weights in enumerate(_epochs(scorer.train, first, schedule, lambda: advance(step_share))):
        scores = scorer(weights)
        if not epoch:
            if not isfinite(scores["loss"]):
                raise InputError(
                    "model.train: the loss at the first weights is not finite. Rescale the data."
                )
            history = {name: np.empty(schedule.epochs + 1) for name in scores}
        elif not scores["loss"] <= _BLOW_UP * max(1, history["loss"][0]):
            path = {number: point for number, point in path.items() if number < best[0]}
            path[best[0]] = backend.to_host(best[1])
            advance((schedule.epochs - epoch) / schedule.epochs)
            break
        for name, value in scores.items():
            history[name][epoch] = value
        if scores["loss"] < history["loss"][best[0]]:
            best = (epoch, weights)
        if epoch in kept:
            path[epoch] = backend.to_host(weights)
        done += 1
    return Trained(path, {name: values[:done] for name, values in history.items()}, done <= schedule.epochs)


def _epochs(
    whole: Objective, weights: DeviceArray, schedule: Schedule, stepped: Callable[[], None]
) -> Iterator[DeviceArray]:
    """The weights before training and after each epoch, each a new array."""
    rule, rows = schedule.optimizer, len(whole.rows)
    batches, shuffler = schedule.batches(rows), np.random.RandomState([schedule.seed, 3])
    state, rate, step = rule.init(weights), rule.rate or 1.0, 0
    yield weights
    for _ in range(schedule.epochs):
        for objective in _mini_batches(whole, shuffler, schedule.batch_size or rows):
            step += 1
            direction, state = rule.update(objective.gradient(weights), state, step)
            if rule.rate is None:
                # The rate may double over an epoch: at every mini-batch it would chase their noise.
                weights, rate = _backtrack(objective, weights, direction, rate * 2 ** (1 / batches))
            else:
                weights = weights - rate * direction
            stepped()
        yield weights


def _mini_batches(whole: Objective, shuffler: np.random.RandomState, size: int) -> Iterator[Objective]:
    if size >= len(whole.rows):
        yield whole
        return
    order = shuffler.permutation(len(whole.rows))
    for start in range(0, len(order), size):
        yield whole.sample(order[start : start + size])


def _backtrack(
    objective: Objective, weights: DeviceArray, gradient: DeviceArray, rate: float
) -> tuple[DeviceArray, float]:
    """Halve the rate until a step gains half of what the gradient promises (Armijo's rule)."""
    loss, promise = objective.scores(weights)["loss"], float(gradient @ gradient)
    rounding = float(np.finfo(weights.dtype).eps) * loss
    while rounding < rate * promise < np.inf:
        moved = weights - rate * gradient
        if objective.scores(moved)["loss"] <= loss - rate * promise / 2:
            return moved, rate
        rate /= 2
    return weights, min(rate, 1.0)
