"""The real CuPy and the real NVRTC without a card: `pytest --emulate` runs the `gpu` tests on them.

| module | job |
| --- | --- |
| `card` | the device's properties, which a test may set, and counts of what was asked of it |
| `driver` | a `libcuda` that loads PTX in place of machine code, and launches it |
| `runtime`, `blas` | what CuPy calls for memory, streams and matrix products |
| `ptx`, `scope`, `instructions`, `translation` | PTX read, and written out again as C |

It says nothing of time, of races between streams or warps, or of machine code, cuBLAS and CUB.
"""

import os
import shutil
import sys
from importlib.metadata import PackageNotFoundError, version

_PACKAGES = ("cupy-cuda13x", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime")


def obstacle():
    """Why the emulator cannot run here, if it cannot."""
    if sys.platform != "linux" or not shutil.which("gcc"):
        return "the emulator needs Linux and gcc"
    try:
        for package in _PACKAGES:
            version(package)
    except PackageNotFoundError as error:
        return f"the emulator needs {error.name}. `make emulate` installs it"
    return None


def install(folder):
    """Put the emulator under CuPy for the rest of the process. Compiled kernels are kept in `folder`."""
    # CuPy's usual cache must not come to hold PTX where a card expects machine code.
    os.environ.update(CUPY_ACCELERATORS="", CUPY_CACHE_DIR=str(folder / "cupy"))
    from tests.emulator import driver

    driver.install(folder)  # Before CuPy can look for NVIDIA's.
    from tests.emulator import blas, runtime

    runtime.install()
    blas.install()
