"""The `cuda` back end: generated CUDA C, compiled by NVRTC and launched through CuPy."""

import ctypes
import sys
from importlib.util import find_spec

from lossmap_kernels.backends.base import Backend


def start() -> Backend:
    if sys.platform == "linux" and find_spec("cupy"):
        ctypes.CDLL("libcuda.so.1")  # Without NVIDIA's driver, fail before half a second of importing CuPy.
    from lossmap_kernels.backends.cuda.device import CupyBackend

    backend = CupyBackend()
    backend.run_trial()
    return backend
