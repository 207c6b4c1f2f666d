import json
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from lossmap_kernels import backends
from tests.cuda_shim import ShimBackend

pytest_plugins = ["pytester", "tests.leaks", "tests.skips"]

# On a bare CUDA image, `pytest -m gpu` runs the kernels' tests alone.
collect_ignore = (
    [] if find_spec("fastapi") else ["sdk", "service", "cli", "test_docs.py", "kernels/test_cpu.py"]
)

SHARED = Path(__file__).parents[2] / "shared" / "data"
GPU = pytest.param("cuda", marks=pytest.mark.gpu)


@cache
def _shim():
    return ShimBackend()


def _select(name, monkeypatch):
    if name == "shim":
        if not shutil.which("g++"):
            pytest.skip("g++ is missing. Install it to run the CUDA source on a CPU")
        monkeypatch.setitem(backends._probed, "cuda", _shim())
        return "cuda"
    if isinstance(backends.probe(name), str):
        remedy = " It needs an NVIDIA GPU: see docs/gpu.md" if name == "cuda" else ""
        pytest.skip(f"there is no {name} back end here.{remedy}")
    return name


@pytest.fixture(params=["numpy", "cpu", "shim", GPU])
def backend(request, monkeypatch):
    """The name of each back end. The shim runs the CUDA source and launch code on the CPU."""
    return _select(request.param, monkeypatch)


@pytest.fixture(params=["numpy", "cpu", GPU])
def fast_backend(request, monkeypatch):
    """The same without the shim, for work too large for it."""
    return _select(request.param, monkeypatch)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public reference data is not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def nist(shared):
    return {problem["name"]: problem for problem in json.loads((shared / "nist.json").read_text())}
