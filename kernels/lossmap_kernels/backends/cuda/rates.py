"""Measuring a card. One made for games does float64 dozens of times slower than one made for servers."""

from collections.abc import Callable
from math import log2
from time import perf_counter

import numpy as np

from lossmap_kernels.backends.base import NO_POINTS
from lossmap_kernels.backends.comparison import FIT, SURFACES, bound, points
from lossmap_kernels.backends.cuda.card import Rates
from lossmap_kernels.backends.cuda.launch import CudaBackend
from lossmap_kernels.backends.program import Program

_ROWS = 1024
_INNER_POINTS = 1024
_COPIED_BYTES = 8 << 20
_REPEATS = 3


def measure(backend: CudaBackend) -> Rates:
    """It follows the trial, and compiles nothing more."""
    with backend.session():
        upload, download = _copying(backend)
        work = {dtype: _rounded(_working(backend, surface)) for dtype, surface in SURFACES.items()}
        others = _calling(backend), upload, download
    return Rates(work, *map(_rounded, others))


def _rounded(seconds: float) -> float:
    """To a power of two, so that noise seldom changes a plan from one process to the next."""
    return 2.0 ** round(log2(seconds))


def _least_seconds(backend: CudaBackend, action: Callable[[], object]) -> float:
    times = []
    for _ in range(_REPEATS):
        backend.wait()
        start = perf_counter()
        action()
        backend.wait()
        times.append(perf_counter() - start)
    return min(times)


def _copying(backend: CudaBackend) -> tuple[float, float]:
    on_host = np.ones(min(_COPIED_BYTES, backend.card.working_bytes), np.uint8)
    on_device = backend.to_device(on_host)
    upload = _least_seconds(backend, lambda: backend.to_device(on_host))
    download = _least_seconds(backend, lambda: backend.to_host(on_device))
    return upload / on_host.size, download / on_host.size


def _calling(backend: CudaBackend) -> float:
    kernel, point = bound(backend, FIT, rows=1), points(FIT.inner, 1)
    return _least_seconds(backend, lambda: backend.to_host(kernel(NO_POINTS, point)))


def _working(backend: CudaBackend, surface: Program) -> float:
    """On a grid that fills the card several times over."""
    outers = max(1, backend.least_cells(surface, _ROWS) // _INNER_POINTS)
    kernel = bound(backend, surface, _ROWS)
    grid = points(surface.outer, outers), points(surface.inner, _INNER_POINTS)
    return _least_seconds(backend, lambda: kernel(*grid)) / backend.work(
        surface, _ROWS, outers, _INNER_POINTS
    )
