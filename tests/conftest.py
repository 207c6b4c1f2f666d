import json
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest

from lossmap_kernels import backends

pytest_plugins = ["pytester", "tests.leaks", "tests.skips", "tests.emulator.plugin"]

# On a bare CUDA image, `pytest -m gpu` runs the kernels' tests alone.
collect_ignore = (
    [] if find_spec("fastapi") else ["sdk", "service", "cli", "test_docs.py", "kernels/test_cpu.py"]
)

# A shell's background job inherits an ignored Ctrl-C, and would pass that on to every server that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).parents[2] / "shared" / "data"
GPU = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(params=["numpy", "cpu", GPU])
def backend(request, pytestconfig):
    """The name of each back end."""
    name, found = request.param, backends.probe(request.param)
    if isinstance(found, str):
        assert not pytestconfig.getoption("emulate"), found
        remedy = " It needs an NVIDIA GPU, or `make emulate`: see docs/gpu.md" if name == "cuda" else ""
        pytest.skip(f"there is no {name} back end here.{remedy}")
    return name


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public reference data is not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def nist(shared):
    return {problem["name"]: problem for problem in json.loads((shared / "nist.json").read_text())}
