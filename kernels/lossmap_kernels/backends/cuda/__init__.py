"""The `cuda` back end: generated CUDA C, compiled by NVRTC and launched through CuPy."""

from lossmap_kernels.backends.base import Backend


def start() -> Backend:
    from lossmap_kernels.backends.cuda.device import CupyBackend

    backend = CupyBackend()
    backend.run_trial()
    return backend
