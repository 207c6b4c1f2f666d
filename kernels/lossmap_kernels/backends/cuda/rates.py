"""Measuring a card. One made for games does float64 dozens of times slower than one made for servers."""

from collections.abc import Callable
from math import isqrt, log2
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
_PASSED_BYTES = 128 << 20
"""More than a card's cache holds."""
_MATRIX_SIDE = 1024
_LAUNCHES = 16
_REPEATS = 3


def measure(backend: CudaBackend) -> Rates:
    """It follows the trial, and compiles nothing more."""
    with backend.session():
        upload, download = _copying(backend)
        call, launch = _calling(backend)
        others = call, upload, download, launch, _passing(backend)
        work = {dtype: _rounded(_working(backend, surface)) for dtype, surface in SURFACES.items()}
        product = {dtype: _rounded(_multiplying(backend, dtype)) for dtype in SURFACES}
    call, upload, download, launch, memory = map(_rounded, others)
    return Rates(work, call, upload, download, launch, memory, product)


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


def _calling(backend: CudaBackend) -> tuple[float, float]:
    kernel, point = bound(backend, FIT, rows=1), points(FIT.inner, 1)
    sent = backend.to_device(point)
    call = _least_seconds(backend, lambda: backend.to_host(kernel(NO_POINTS, point)))
    launches = _least_seconds(backend, lambda: [kernel(NO_POINTS, sent) for _ in range(_LAUNCHES)])
    return call, launches / _LAUNCHES


def _passing(backend: CudaBackend) -> float:
    xp, size = backend.xp, min(_PASSED_BYTES, backend.card.working_bytes)
    source, target = xp.zeros(size, np.uint8), xp.empty(size, np.uint8)
    return _least_seconds(backend, lambda: xp.copyto(target, source)) / (2 * size)


def _multiplying(backend: CudaBackend, dtype: str) -> float:
    side = min(_MATRIX_SIDE, isqrt(backend.card.working_bytes // 8))
    matrix = backend.xp.zeros((side, side), dtype)
    return _least_seconds(backend, lambda: matrix @ matrix) / side**3


def _working(backend: CudaBackend, surface: Program) -> float:
    """On a grid that fills the card several times over."""
    outers = max(1, backend.least_cells(surface, _ROWS) // _INNER_POINTS)
    kernel = bound(backend, surface, _ROWS)
    grid = points(surface.outer, outers), points(surface.inner, _INNER_POINTS)
    return _least_seconds(backend, lambda: kernel(*grid)) / backend.work(
        surface, _ROWS, outers, _INNER_POINTS
    )
