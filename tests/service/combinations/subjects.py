"""A small problem for each kind of model, with its predictions in plain NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pytest
from scipy import special, stats

import lossmap

ROWS = 40
_RANDOM = np.random.default_rng(5)
_X, _Z = _RANDOM.uniform(0, 2, ROWS), _RANDOM.normal(size=ROWS)
DATA = {
    "x": _X,
    "z": _Z,
    "y": 0.5 * np.exp(-1.2 * _X) + 0.2 + 0.01 * _Z + _RANDOM.normal(0, 0.02, ROWS),
    "u": 0.4 * np.exp(-1.5 * _X) + 0.25 + 0.02 * _Z + _RANDOM.normal(0, 0.02, ROWS),
    "w": _RANDOM.integers(100, 400, ROWS).astype(float),
    "dy": _RANDOM.uniform(0.015, 0.03, ROWS),
    "arm": np.resize(["left", "right"], ROWS),
}
"""The targets are shares, which every loss takes."""


@dataclass(frozen=True)
class Subject:
    kind: str
    """Its entry in the engine's table of kinds."""
    own: dict[str, Any]
    """The fields that say what it is. A module is made on demand, by `torch_model`."""
    predict: Callable[..., Any]
    """From columns and parameters by name; for a network, from columns and tensors."""
    axes: dict[str, list[float]]
    spare: dict[str, float]
    """A third parameter, and a value to hold it at."""
    is_mirrored: bool = False
    """Whether the spare one's sign changes nothing."""

    @property
    def is_network(self):
        return self.kind in ("network", "torch")


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c**2


def bowl(a, b, c):
    return (a - 0.5) ** 2 + 2 * (b - 2 * a - 0.2) ** 2 + (c**2 - 0.4 * a) ** 2 - 1


def _grouped(rows, at):
    own = np.where(rows["arm"] == "left", at["c[left]"], at["c[right]"])
    return decay(rows["x"], at["a"], at["b"], own)


def _log_density(rows, at):
    """The density itself would underflow far from the fit."""
    return stats.norm.logpdf(rows["y"], at["a"], abs(at["b"])) + stats.norm.logpdf(rows["z"], 0, abs(at["c"]))


def _line(rows, at):
    return at["intercept"] + at["w_x"] * rows["x"] + at["w_z"] * rows["z"]


def _dense(rows, tensors):
    hidden = np.column_stack([rows["x"], rows["z"]]) @ tensors["0.weight"].T + tensors["0.bias"]
    if "norm.weight" in tensors:
        mean, variance = tensors["norm.running_mean"], tensors["norm.running_var"]
        hidden = (hidden - mean) / np.sqrt(variance + 1e-5) * tensors["norm.weight"] + tensors["norm.bias"]
    return special.expit(np.tanh(hidden) @ tensors["1.weight"][0] + tensors["1.bias"])


@cache
def torch_model():
    torch = pytest.importorskip("torch")

    class Normalised(torch.nn.ModuleDict):
        def forward(self, x, z):
            return torch.sigmoid(self["1"](torch.tanh(self["norm"](self["0"](torch.stack([x, z], 1))))))

    torch.manual_seed(0)
    layers = {"0": torch.nn.Linear(2, 2), "norm": torch.nn.BatchNorm1d(2), "1": torch.nn.Linear(2, 1)}
    return lossmap.from_torch(Normalised(layers).double(), features=["x", "z"])


_DECAY = {"a": [0.2, 0.4, 0.7], "b": [0.6, 2.4]}, {"c": 0.45}, True
_PLANE = {"alpha": [-0.5, 0, 0.5], "beta": [0, 0.5]}, {}
_LAYERS = [{"units": 2, "activation": "tanh"}, {"units": 1, "activation": "sigmoid"}]
_NETWORK = {"model": {"kind": "network", "features": ["x", "z"], "layers": _LAYERS, "train": {"epochs": 3}}}
_BOWL = "(a - 0.5)^2 + 2*(b - 2*a - 0.2)^2 + (c^2 - 0.4*a)^2 - 1"

SUBJECTS = {
    "formula": Subject(
        "formula",
        {"model": "a*exp(-b*x) + c^2"},
        lambda rows, at: decay(rows["x"], **at),
        *_DECAY,
    ),
    "groups": Subject("formula", {"model": "a*exp(-b*x) + c[arm]^2"}, _grouped, *_DECAY),
    "density": Subject(
        "formula",
        {"model": "exp(-((y - a)/b)^2/2 - (z/c)^2/2)/(2*pi*abs(b*c))", "loss": "nll"},
        _log_density,
        {"a": [0.2, 0.4, 0.7], "b": [0.05, 0.3]},
        {"c": 0.9},
        True,
    ),
    "objective": Subject("formula", {"objective": _BOWL}, lambda _, at: bowl(**at), *_DECAY),
    "function": Subject("function", {"model": decay}, lambda rows, at: decay(rows["x"], **at), *_DECAY),
    "objective function": Subject("function", {"objective": bowl}, lambda _, at: bowl(**at), *_DECAY),
    "linear": Subject(
        "linear",
        {"model": {"kind": "linear", "features": ["x", "z"]}},
        _line,
        {"intercept": [0.45, 0.55, 0.7], "w_x": [-0.21, -0.05]},
        {"w_z": 0.01},
    ),
    "logistic": Subject(
        "logistic",
        {"model": {"kind": "logistic", "features": ["x", "z"]}},
        lambda rows, at: special.expit(_line(rows, at)),
        {"intercept": [0.05, 0.4, 1], "w_x": [-1.5, -0.3]},
        {"w_z": 0.01},
    ),
    "network": Subject("network", _NETWORK, _dense, *_PLANE),
    "torch": Subject("torch", {"model": None}, _dense, *_PLANE),
}
