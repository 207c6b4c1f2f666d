"""The GPU path of networks: on a device if there is one, and everywhere on arrays as strict as CuPy's."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

import lossmap
from lossmap_kernels import backends
from lossmap_kernels.backends.base import Backend


def bare(value, strict=True):
    if isinstance(value, tuple | list):
        return type(value)(bare(item, strict) for item in value)
    if isinstance(value, dict):
        return {key: bare(item, strict) for key, item in value.items()}
    if strict and isinstance(value, np.ndarray):
        raise TypeError("a host array met a device array")
    return value.held if isinstance(value, OnDevice) else value


def on_device(value):
    if callable(value):
        return lambda *args, **options: on_device(value(*bare(args), **bare(options)))
    return OnDevice(value) if isinstance(value, np.ndarray | np.generic) else value


class OnDevice(np.lib.mixins.NDArrayOperatorsMixin):
    """Like a CuPy array, it neither mixes with NumPy's arrays nor turns into one unasked."""

    def __init__(self, held):
        self.held = np.asarray(held)

    def __array__(self, *args, **options):
        raise TypeError("a device array was converted implicitly")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return on_device(getattr(ufunc, method))(*args, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return on_device(getattr(self.held, name))


for _name in ("getitem", "setitem", "len", "float", "int", "bool"):
    setattr(
        OnDevice,
        f"__{_name}__",
        lambda self, *args, n=_name: on_device(getattr(self.held, f"__{n}__"))(*args),
    )


class Namespace:
    def asarray(self, value, dtype=None):
        return OnDevice(np.array(bare(value, strict=False), dtype))

    def __getattr__(self, name):
        return on_device(getattr(np, name))


class StrictBackend(Backend):
    name, device, xp, bind = "cuda", "strict arrays", Namespace(), None

    def to_host(self, array):
        return array.held.copy()


@pytest.fixture(params=["strict", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request, monkeypatch):
    probe = backends.probe
    if request.param == "strict":
        monkeypatch.setattr(
            backends, "probe", lambda name: StrictBackend() if name == "cuda" else probe(name)
        )
        monkeypatch.setitem(sys.modules, "cupyx.scipy.special", SimpleNamespace(ndtr=scipy.special.ndtr))
    elif isinstance(reason := probe("cuda"), str):
        pytest.skip(f"no GPU ({reason})")


@pytest.mark.parametrize(
    ("loss", "layers", "train", "directions"),
    [
        ("cross_entropy", [(6, "gelu"), (5, "relu"), (2, "linear")], {"optimizer": "adam"}, "hessian"),
        ("log_loss", [(4, "tanh"), (1, "sigmoid")], {"batch_size": 16}, "pca"),
        ("mse", [(1, "sigmoid")], {}, "random"),
    ],
)
def test_the_device_agrees_with_numpy(cuda, loss, layers, train, directions):
    generator = np.random.default_rng(0)
    data = {
        "x": generator.normal(size=(50, 3)),
        "y": generator.integers(2, size=50),
        "w": generator.random(50),
    }
    model = {
        "kind": "network",
        "layers": [{"units": units, "activation": name} for units, name in layers],
        "train": {**train, "epochs": 4},
        "directions": directions,
    }
    fields = {"loss": loss, "weights": "w", "split": {}, "grid": {"alpha": (-1, 1, 4), "beta": (-1, 1, 3)}}
    found, expected = (lossmap.compute(data, model, backend=name, **fields) for name in ("cuda", "numpy"))
    assert found.run.backend == "cuda"
    for name, surface in expected.surfaces().items():
        np.testing.assert_allclose(found.surfaces()[name], surface, 1e-7)
    np.testing.assert_allclose(found.network.training.loss, expected.network.training.loss, 1e-9)
