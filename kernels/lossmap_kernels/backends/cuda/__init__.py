"""The `cuda` back end: generated CUDA C, compiled by NVRTC and launched through CuPy."""

import ctypes
import sys
from importlib.util import find_spec

from lossmap_kernels.backends.base import Backend
from lossmap_kernels.errors import NotInstalledError, UnavailableError


def _require_driver() -> None:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnavailableError(
            "NVIDIA's driver was not found. Install it, or start the container with `--gpus all`"
        ) from error


def start() -> Backend:
    """A card is trusted once it has given NumPy's answers."""
    if sys.platform == "linux" and find_spec("cupy"):
        _require_driver()  # Before half a second of importing CuPy.
    try:
        from lossmap_kernels.backends.cuda.device import CupyBackend
    except ImportError as error:
        raise NotInstalledError(
            f'for an NVIDIA GPU, run `pip install ".[cuda13]"`, or cuda12 with a driver before 580: {error}'
        ) from error
    from lossmap_kernels.backends.comparison import require_agreement
    from lossmap_kernels.backends.cuda.rates import measure

    backend = CupyBackend()
    require_agreement(backend)
    backend.set_rates(measure(backend))
    return backend
