"""The update rules of `torch.optim`, each a pure function on arrays of any shape and namespace."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmap_kernels.arrays import DeviceArray

State = tuple[DeviceArray, ...]

_RATES = {"momentum": 1e-3, "nesterov": 1e-3, "adagrad": 1e-2, "rmsprop": 1e-2, "adam": 1e-3}
"""The defaults. Plain `gd` has none: without a rate it backtracks."""


@dataclass(frozen=True)
class Optimizer:
    name: str = "gd"
    learning_rate: float | None = None
    momentum: float = 0.9
    alpha: float = 0.99
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float | None = None

    @property
    def rate(self) -> float | None:
        return self.learning_rate or _RATES.get(self.name)

    def init(self, parameters: DeviceArray) -> State:
        """The state before the first step: zeros shaped like the parameters."""
        return tuple(parameters * 0 for _ in range({"gd": 0, "adam": 2}.get(self.name, 1)))

    def update(self, gradient: DeviceArray, state: State, step: Any) -> tuple[DeviceArray, State]:
        """The direction d of step number `step` (from 1), and the next state. Then θ ← θ − rate·d."""
        if self.name in ("momentum", "nesterov"):
            velocity = self.momentum * state[0] + gradient
            return velocity if self.name == "momentum" else gradient + self.momentum * velocity, (velocity,)
        if self.name == "adagrad":
            squares = state[0] + gradient * gradient
            return gradient / (squares**0.5 + self._eps(1e-10)), (squares,)
        if self.name == "rmsprop":
            squares = self.alpha * state[0] + (1 - self.alpha) * gradient * gradient
            return gradient / (squares**0.5 + self._eps(1e-8)), (squares,)
        if self.name == "adam":
            first, second = self.betas
            mean = first * state[0] + (1 - first) * gradient
            squares = second * state[1] + (1 - second) * gradient * gradient
            spread = (squares / (1 - second**step)) ** 0.5 + self._eps(1e-8)
            return mean / (1 - first**step) / spread, (mean, squares)
        return gradient, state

    def _eps(self, default: float) -> float:
        return default if self.eps is None else self.eps


@dataclass(frozen=True)
class RunSettings:
    """One run. Training counts its `steps` in epochs."""

    rule: Optimizer
    steps: int
    tolerance: float | None = None
    batch_size: int | None = None
    seed: int = 0


def armijo(before: Any, after: Any, promised: Any, enough: float, rounding: float) -> tuple[Any, Any]:
    """Whether a step gained `enough` of what the gradient promised, and whether a lower rate could.

    No gain would show below `rounding` times the loss.
    """
    return before - after >= enough * promised, (promised > rounding * abs(before)) & (promised < np.inf)
