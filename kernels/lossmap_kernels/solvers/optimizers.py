"""The update rules of `torch.optim`, each a pure function on arrays of any shape and namespace."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lossmap_kernels.arrays import DeviceArray

State = tuple[DeviceArray, ...]

DEFAULT_RATES = {"momentum": 1e-3, "nesterov": 1e-3, "adagrad": 1e-2, "rmsprop": 1e-2, "adam": 1e-3}
"""Plain `gd` has none: without a rate it backtracks."""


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
        return self.learning_rate or DEFAULT_RATES.get(self.name)

    def init(self, parameters: DeviceArray) -> State:
        """The state before the first step: zeros shaped like the parameters."""
        return tuple(parameters * 0 for _ in range(_RULES[self.name][1]))

    def update(self, gradient: DeviceArray, state: State, step: Any) -> tuple[DeviceArray, State]:
        """The direction d of step number `step` (from 1), and the next state. Then θ ← θ − rate·d."""
        return _RULES[self.name][0](self, gradient, state, step)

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


def _gd(_: Optimizer, gradient: DeviceArray, state: State, step: int) -> tuple[DeviceArray, State]:
    """d = g"""
    return gradient, state


def _momentum(rule: Optimizer, gradient: DeviceArray, state: State, step: int) -> tuple[DeviceArray, State]:
    """v ← μv + g;  d = v"""
    velocity = rule.momentum * state[0] + gradient
    return velocity, (velocity,)


def _nesterov(rule: Optimizer, gradient: DeviceArray, state: State, step: int) -> tuple[DeviceArray, State]:
    """v ← μv + g;  d = g + μv"""
    velocity, state = _momentum(rule, gradient, state, step)
    return gradient + rule.momentum * velocity, state


def _adagrad(rule: Optimizer, gradient: DeviceArray, state: State, step: int) -> tuple[DeviceArray, State]:
    """s ← s + g²;  d = g / (√s + ε)"""
    squares = state[0] + gradient * gradient
    return gradient / (squares**0.5 + rule._eps(1e-10)), (squares,)


def _rmsprop(rule: Optimizer, gradient: DeviceArray, state: State, step: int) -> tuple[DeviceArray, State]:
    """s ← αs + (1 − α)g²;  d = g / (√s + ε)"""
    squares = rule.alpha * state[0] + (1 - rule.alpha) * gradient * gradient
    return gradient / (squares**0.5 + rule._eps(1e-8)), (squares,)


def _adam(rule: Optimizer, gradient: DeviceArray, state: State, step: int) -> tuple[DeviceArray, State]:
    """m ← β₁m + (1 − β₁)g;  s ← β₂s + (1 − β₂)g²;  d = m̂ / (√ŝ + ε), a hat dividing by 1 − βᵗ"""
    first, second = rule.betas
    mean = first * state[0] + (1 - first) * gradient
    squares = second * state[1] + (1 - second) * gradient * gradient
    spread = (squares / (1 - second**step)) ** 0.5 + rule._eps(1e-8)
    return mean / (1 - first**step) / spread, (mean, squares)


# Each rule, with the number of arrays in its state.
_RULES: dict[str, tuple[Callable[[Optimizer, DeviceArray, State, int], tuple[DeviceArray, State]], int]] = {
    "gd": (_gd, 0),
    "momentum": (_momentum, 1),
    "nesterov": (_nesterov, 1),
    "adagrad": (_adagrad, 1),
    "rmsprop": (_rmsprop, 1),
    "adam": (_adam, 2),
}
