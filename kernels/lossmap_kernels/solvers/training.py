"""Fitting all of a network's weights, and keeping its way there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isfinite

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import Trainable
from lossmap_kernels.solvers.line_search import Backtracking, Footing
from lossmap_kernels.solvers.optimizers import RunSettings

_PATH_BYTES = 64 << 20
_PATH_POINTS = 1001
_BLOW_UP = 1e12
"""A loss that has grown by this factor has diverged, though it has yet to overflow."""


def batch_count(network: Trainable, run: RunSettings) -> int:
    """Steps in an epoch."""
    return -(-len(network.rows) // (run.batch_size or len(network.rows)))


def kept_epochs(network: Trainable, epochs: int) -> set[int]:
    """Those whose weights are kept: all if they fit, else the ends and some between, most early on."""
    room = min(_PATH_POINTS, max(3, _PATH_BYTES // (network.moving * network.itemsize)))
    if epochs < room:
        return set(range(epochs + 1))
    skipped = (epochs + 1 - room) * np.linspace(0, 1, room) ** 2
    return set((np.arange(room) + skipped.round().astype(int)).tolist())


def epoch_seconds(network: Trainable, run: RunSettings) -> float:
    rows = min(len(network.rows), run.batch_size or len(network.rows))
    step = network.pass_seconds(rows, 3 if run.rule.rate else 6)
    step += network.vector_seconds({"gd": 3, "momentum": 5, "nesterov": 7}.get(run.rule.name, 20))
    return batch_count(network, run) * step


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


def train(
    network: Trainable, scored: Parts, start: Array, run: RunSettings, advance: Callable[[float], None]
) -> Trained:
    """`advance` is told the share of the work that each step stood for."""
    backend, epochs, kept = get_backend(network.backend), run.steps, kept_epochs(network, run.steps)
    first = backend.xp.asarray(start, dtype=network.dtype)
    step_share = 1 / max(1, epochs * batch_count(network, run))
    path: dict[int, Array] = {}
    history: dict[str, Array] = {}
    best, done = (0, first), 0
    for epoch, weights in enumerate(_epochs(network, first, run, lambda: advance(step_share))):
        scores = scored.at(weights)
        if not epoch:
            if not isfinite(scores["loss"]):
                raise InputError(
                    "model.train: the loss at the first weights is not finite. Rescale the data."
                )
            history = {name: np.empty(epochs + 1) for name in scores}
        elif not scores["loss"] <= _BLOW_UP * max(1, history["loss"][0]):
            path = {number: point for number, point in path.items() if number < best[0]}
            path[best[0]] = backend.to_host(best[1])
            advance((epochs - epoch) / epochs)
            break
        for name, value in scores.items():
            history[name][epoch] = value
        if scores["loss"] < history["loss"][best[0]]:
            best = (epoch, weights)
        if epoch in kept:
            path[epoch] = backend.to_host(weights)
        done += 1
    return Trained(path, {name: values[:done] for name, values in history.items()}, done <= epochs)


def _epochs(
    whole: Trainable, weights: DeviceArray, run: RunSettings, stepped: Callable[[], None]
) -> Iterator[DeviceArray]:
    """The weights before training and after each epoch, each a new array."""
    rule, shuffle = run.rule, np.random.RandomState([run.seed, 3]).permutation
    state, rate, step = rule.init(weights), rule.rate or 1.0, 0
    # The rate may double over an epoch: at every mini-batch it would chase their noise.
    growth = 2 ** (1 / batch_count(whole, run))
    yield weights
    for _ in range(run.steps):
        for batch in whole.epoch(run.batch_size or len(whole.rows), shuffle):
            step += 1
            direction, state = rule.update(batch.gradient(weights), state, step)
            if rule.rate is None:
                weights, rate = _backtrack(batch, weights[:, None], direction, rate * growth)
            else:
                weights = weights - rate * direction
            stepped()
        yield weights


def _backtrack(
    batch: Trainable, point: DeviceArray, gradient: DeviceArray, rate: float
) -> tuple[DeviceArray, float]:
    def attempt(start: Footing) -> Footing:
        moved = point - float(start.rates[0]) * gradient[:, None]
        return start._replace(points=moved, loss=batch.losses(moved))

    search = Backtracking(enough=0.5, cut=0.5, rounding=float(np.finfo(point.dtype).eps))
    start = Footing(point, batch.losses(point), gradient, np.array([rate]))
    end = search.step(attempt, start, np.array([float(gradient @ gradient)]))
    # Where no step helps, or there is no slope, the rate must not go on growing.
    rate = float(end.rates[0])
    return end.points[:, 0], rate if end.loss[0] < start.loss[0] else min(rate, 1.0)
