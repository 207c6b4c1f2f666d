"""Each activation with its first two derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from math import pi, sqrt
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray

Derivative = Callable[[Any, DeviceArray, DeviceArray], DeviceArray]


@dataclass(frozen=True)
class Activation:
    apply: Callable[[Any, DeviceArray], DeviceArray]
    """(xp, z) → h, written over z."""
    slope: Derivative | None
    """(xp, z, h) → dh/dz; None where that is 1."""
    bend: Derivative | None
    """(xp, z, h) → d²h/dz²; None where that is 0."""
    seconds: tuple[float, float]
    """What `apply` costs a core for one value, in float32 and in float64."""


@lru_cache(maxsize=16)
def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.zeros(shape, dtype)


def relu(xp: Any, z: DeviceArray) -> DeviceArray:
    # NumPy's maximum is vectorised only between two arrays: against a scalar it takes five times as long.
    return xp.maximum(z, _zeros(z.shape[-2:], z.dtype) if xp is np else 0, out=z)


def sigmoid(xp: Any, z: DeviceArray) -> DeviceArray:
    xp.exp(xp.negative(z, out=z), out=z)
    z += 1
    return xp.divide(1, z, out=z)


def softmax(xp: Any, z: DeviceArray) -> DeviceArray:
    """Over the units, written over z."""
    z -= z.max(axis=-2, keepdims=True)
    xp.exp(z, out=z)
    z /= z.sum(axis=-2, keepdims=True)
    return z


def _density(xp: Any, z: DeviceArray) -> DeviceArray:
    density = z * z
    density *= -0.5
    xp.exp(density, out=density)
    density *= 1 / sqrt(2 * pi)
    return density


def _normal_cdf(xp: Any, z: DeviceArray) -> DeviceArray:
    if xp is not np or z.dtype != np.float32:
        return import_module("scipy.special" if xp is np else "cupyx.scipy.special").ndtr(z)
    # SciPy's is scalar code in float64. Abramowitz and Stegun 26.2.17 is within 7.5e-8, and vectorises.
    t = np.abs(z)
    t *= 0.2316419
    t += 1
    np.divide(1, t, out=t)
    tail = t * 1.330274429
    for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.319381530):
        tail += coefficient
        tail *= t
    tail *= _density(np, z)
    np.copyto(t, z > 0)
    tail -= t
    return np.abs(tail, out=tail)


def _gelu(xp: Any, z: DeviceArray) -> DeviceArray:
    z *= _normal_cdf(xp, z)
    return z


ACTIVATIONS = {
    "linear": Activation(lambda xp, z: z, None, None, (0, 0)),
    "relu": Activation(relu, lambda xp, z, h: z > 0, None, (1e-10, 2e-10)),
    "sigmoid": Activation(
        sigmoid, lambda xp, z, h: h * (1 - h), lambda xp, z, h: h * (1 - h) * (1 - 2 * h), (6e-10, 1.2e-9)
    ),
    "tanh": Activation(
        lambda xp, z: xp.tanh(z, out=z),
        lambda xp, z, h: 1 - h * h,
        lambda xp, z, h: 2 * h * (h * h - 1),
        (3e-10, 1.2e-9),
    ),
    "gelu": Activation(
        _gelu,
        lambda xp, z, h: _normal_cdf(xp, z) + z * _density(xp, z),
        lambda xp, z, h: (2 - z * z) * _density(xp, z),
        (2e-9, 1.2e-8),
    ),
}
