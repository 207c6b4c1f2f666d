"""Fitting all of a network's weights, and keeping its way there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import isfinite
from typing import Any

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


class Trainer:
    """A run that can be put aside after any step, and taken up again with the same outcome."""

    def __init__(self, network: Trainable, scored: Parts, start: Array, run: RunSettings) -> None:
        self._scored = scored
        self._stepper, self._log = _Stepper(network, start, run), _Log(network, run.steps)
        self.steps = run.steps * self._stepper.batches

    def take_steps(self) -> Iterator[None]:
        """Yields after each."""
        stepper, log = self._stepper, self._log
        while not log.has_ended:
            if stepper.step < log.done * stepper.batches:
                yield from stepper.rest_of_epoch()
            else:
                log.add(stepper.weights, self._scored.at(stepper.weights))

    @property
    def step(self) -> int:
        return self._stepper.step

    def outcome(self) -> Trained:
        return self._log.outcome()

    def state(self) -> dict[str, Array]:
        return self._stepper.state() | self._log.state()

    def restore(self, state: Mapping[str, Array]) -> None:
        self._stepper.restore(state)
        self._log.restore(state)


class _Stepper:
    """The optimiser's side: the weights, each time a new array, and all that decides the next step."""

    def __init__(self, whole: Trainable, start: Array, run: RunSettings) -> None:
        self._whole, self._run, self._backend = whole, run, get_backend(whole.backend)
        self.batches, self.step = batch_count(whole, run), 0
        self.weights = self._backend.xp.asarray(start, dtype=whole.dtype)
        self._moments, self._rate = run.rule.init(self.weights), run.rule.rate or 1.0
        self._random = np.random.RandomState([run.seed, 3])
        self._before_shuffle: Any = None

    def rest_of_epoch(self) -> Iterator[None]:
        rule, whole = self._run.rule, self._whole
        # The rate may double over an epoch: at every mini-batch it would chase their noise.
        growth = 2 ** (1 / self.batches)
        batches = whole.epoch(self._run.batch_size or len(whole.rows), self._shuffle)
        for batch in islice(batches, self.step % self.batches, None):
            self.step += 1
            direction, self._moments = rule.update(batch.gradient(self.weights), self._moments, self.step)
            if rule.rate is None:
                point = self.weights[:, None]
                self.weights, self._rate = _backtrack(batch, point, direction, self._rate * growth)
            else:
                self.weights = self.weights - self._rate * direction
            yield

    def _shuffle(self, rows: int) -> Array:
        self._before_shuffle = self._random.get_state()
        return self._random.permutation(rows)

    def state(self) -> dict[str, Array]:
        """Within an epoch, it has the generator that will deal the same batches again."""
        _, keys, place, *_ = self._before_shuffle if self.step % self.batches else self._random.get_state()
        vectors = {"weights": self.weights} | {f"moment_{k}": each for k, each in enumerate(self._moments)}
        others = {"step": self.step, "rate": self._rate, "random_keys": keys, "random_place": place}
        state = {name: self._backend.to_host(vector) for name, vector in vectors.items()}
        return state | {name: np.asarray(value) for name, value in others.items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        to_device = self._backend.xp.asarray
        self.step, self._rate = int(state["step"]), float(state["rate"])
        self.weights = to_device(state["weights"])
        self._moments = tuple(to_device(state[f"moment_{k}"]) for k in range(len(self._moments)))
        self._before_shuffle = ("MT19937", state["random_keys"], int(state["random_place"]))
        self._random.set_state(self._before_shuffle)


class _Log:
    """What is kept of the weights and their scores, before training and after each epoch."""

    def __init__(self, network: Trainable, epochs: int) -> None:
        self._epochs, self._kept = epochs, kept_epochs(network, epochs)
        self._backend = get_backend(network.backend)
        self._path: dict[int, Array] = {}
        self._history: dict[str, Array] = {}
        self._best: tuple[int, DeviceArray] = (0, None)
        self.done, self._diverged = 0, False

    @property
    def has_ended(self) -> bool:
        return self._diverged or self.done > self._epochs

    def add(self, weights: DeviceArray, scores: Mapping[str, float]) -> None:
        epoch, loss = self.done, scores["loss"]
        if not epoch:
            if not isfinite(loss):
                raise InputError(
                    "model.train: the loss at the first weights is not finite. Rescale the data."
                )
            self._history = {name: np.empty(self._epochs + 1) for name in scores}
        elif not loss <= _BLOW_UP * max(1, self._history["loss"][0]):
            self._diverged = True
            return
        for name, value in scores.items():
            self._history[name][epoch] = value
        if not epoch or loss < self._history["loss"][self._best[0]]:
            self._best = (epoch, weights)
        if epoch in self._kept:
            self._path[epoch] = self._backend.to_host(weights)
        self.done += 1

    def outcome(self) -> Trained:
        path, (best, weights) = self._path, self._best
        if self._diverged:
            path = {epoch: point for epoch, point in path.items() if epoch < best}
            path[best] = self._backend.to_host(weights)
        history = {name: values[: self.done] for name, values in self._history.items()}
        return Trained(path, history, self._diverged)

    def state(self) -> dict[str, Array]:
        return {
            "diverged": np.array(self._diverged),
            "best_epoch": np.array(self._best[0]),
            "best_weights": self._backend.to_host(self._best[1]),
            "path": np.stack(list(self._path.values())),
            "scores": np.array(list(self._history)),
            "history": np.stack([values[: self.done] for values in self._history.values()]),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        self._diverged, self.done = bool(state["diverged"]), state["history"].shape[1]
        self._best = int(state["best_epoch"]), self._backend.xp.asarray(state["best_weights"])
        self._path = dict(zip(sorted(self._kept), map(np.array, state["path"]), strict=False))
        history = np.pad(state["history"], [(0, 0), (0, self._epochs + 1 - self.done)])
        self._history = dict(zip(state["scores"].tolist(), history, strict=True))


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
