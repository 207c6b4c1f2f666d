"""Fitting all of a network's weights, and keeping its way there."""

from array import array
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from math import isfinite

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import InputError
from lossmap_kernels.objective import Parts
from lossmap_kernels.objective.network import Trainable, scores_at
from lossmap_kernels.solvers.optimizers import RunSettings, armijo
from lossmap_kernels.threads import check_cancelled

_PATH_BYTES = 64 << 20
_PATH_POINTS = 1001
_BLOW_UP = 1e12
"""A loss that has grown by this factor has diverged, though it has yet to overflow."""


def batch_count(network: Trainable, run: RunSettings) -> int:
    """Steps in an epoch."""
    return -(-len(network.rows) // (run.batch_size or len(network.rows)))


def kept_epochs(network: Trainable, epochs: int) -> set[int]:
    """Those whose weights are kept: all if they fit, else the ends and some between, most early on."""
    room = min(_PATH_POINTS, max(3, _PATH_BYTES // network.vector_bytes))
    if epochs < room:
        return set(range(epochs + 1))
    skipped = (epochs + 1 - room) * np.linspace(0, 1, room) ** 2
    return set((np.arange(room) + skipped.round().astype(int)).tolist())


def epoch_seconds(network: Trainable, run: RunSettings) -> float:
    rows = min(len(network.rows), run.batch_size or len(network.rows))
    step = network.pass_seconds(rows, 3 if run.rule.rate else 6)
    step += network.vector_seconds({"gd": 3, "momentum": 5, "nesterov": 7}.get(run.rule.name, 20))
    return batch_count(network, run) * step


class Trainer:
    """A run that can be put aside after any step, and taken up again with the same outcome."""

    def __init__(self, network: Trainable, scored: Parts, start: Array, run: RunSettings) -> None:
        self._network, self._scored, self._run = network, scored, run
        self._backend, self._batches = get_backend(network.backend), batch_count(network, run)
        self._kept = kept_epochs(network, run.steps)
        # Each step makes a new array of weights, so that keeping them takes no copy.
        self._weights = self._best_weights = self._backend.xp.asarray(start, dtype=network.dtype)
        self._moments, self._rate = run.rule.init(self._weights), run.rule.rate or 1.0
        self.step, self._best_epoch, self.diverged = 0, 0, False
        self.path = {0: self._backend.to_host(self._weights)}
        """The weights after each kept epoch. It ends at the last one or, after diverging, at the best."""
        self.history = {name: array("d", [value]) for name, value in scores_at(scored, self._weights).items()}
        """Each score after 0, 1, … epochs, for as long as the run held."""
        if not isfinite(self.history["loss"][0]):
            raise InputError("model.train: the loss at the first weights is not finite. Rescale the data.")

    def take_steps(self) -> Iterator[None]:
        """Yields after each. A run that resumes shuffles for its past epochs too, to get the same batches."""
        epochs, steps = divmod(self.step, self._batches)
        for batch in islice(chain.from_iterable(islice(self._epochs(), epochs, None)), steps, None):
            self._step_on(batch)
            if self.step % self._batches == 0:
                self._end_epoch(self.step // self._batches)
            yield

    def _epochs(self) -> Iterator[Iterator[Trainable]]:
        network, random = self._network, np.random.RandomState([self._run.seed, 3])
        for _ in range(self._run.steps):
            if self.diverged:
                return
            check_cancelled()
            yield network.epoch(self._run.batch_size or len(network.rows), random.permutation)

    def _step_on(self, batch: Trainable) -> None:
        rule = self._run.rule
        self.step += 1
        direction, self._moments = rule.update(batch.gradient(self._weights), self._moments, self.step)
        if rule.rate is None:
            # The rate may double over an epoch: at every mini-batch it would chase their noise.
            rate = self._rate * 2 ** (1 / self._batches)
            self._weights, self._rate = _backtrack(batch, self._weights, direction, rate)
        else:
            self._weights = self._weights - self._rate * direction

    def _end_epoch(self, epoch: int) -> None:
        scores, losses = scores_at(self._scored, self._weights), self.history["loss"]
        if not scores["loss"] <= _BLOW_UP * max(1, losses[0]):
            self.diverged = True
            self.path = {kept: weights for kept, weights in self.path.items() if kept < self._best_epoch}
            self.path[self._best_epoch] = self._backend.to_host(self._best_weights)
            return
        for name, value in scores.items():
            self.history[name].append(value)
        if losses[epoch] < losses[self._best_epoch]:
            self._best_epoch, self._best_weights = epoch, self._weights
        if epoch in self._kept:
            self.path[epoch] = self._backend.to_host(self._weights)

    def state(self) -> dict[str, Array]:
        vectors = self._weights, self._best_weights, *self._moments
        return {
            "vectors": np.stack([self._backend.to_host(vector) for vector in vectors]),
            "counts": np.array([self.step, self._best_epoch, self.diverged]),
            "rate": np.array(self._rate),
            "epochs": np.array(list(self.path)),
            "path": np.stack(list(self.path.values())),
            "history": np.array(list(self.history.values())),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self._weights, self._best_weights, *moments = map(self._backend.xp.asarray, state["vectors"])
        self.step, self._best_epoch, diverged = state["counts"].tolist()
        self._moments, self._rate, self.diverged = tuple(moments), float(state["rate"]), bool(diverged)
        self.path = dict(zip(state["epochs"].tolist(), map(np.array, state["path"]), strict=True))
        for name, values in zip(self.history, state["history"], strict=True):
            self.history[name] = array("d", values.tobytes())


def _backtrack(
    batch: Trainable, weights: DeviceArray, gradient: DeviceArray, rate: float
) -> tuple[DeviceArray, float]:
    """The next weights, and the rate for the next step to start from."""
    rounding = float(np.finfo(weights.dtype).eps)
    before, steepness = batch.at(weights)[0], float(gradient @ gradient)
    while True:
        moved = weights - rate * gradient
        after = batch.at(moved)[0]
        is_good, is_hopeful = armijo(before, after, rate * steepness, 0.5, rounding)
        if is_good and after < before:
            return moved, rate
        if is_good or not is_hopeful:  # With no slope, or no step that helps, the rate must stop growing.
            return moved if is_good else weights, min(rate, 1.0)
        rate /= 2
