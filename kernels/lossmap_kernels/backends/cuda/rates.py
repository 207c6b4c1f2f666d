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
    xp, room = backend.xp, backend.card.working_bytes
    with backend.session():
        on_device = backend.to_device(on_host := np.ones(min(_COPIED_BYTES, room), np.uint8))
        source, target = xp.zeros((2, min(_PASSED_BYTES, room)), np.uint8)
        kernel, sent = bound(backend, FIT, rows=1), backend.to_device(point := points(FIT.inner, 1))
        return Rates(
            call=_timed(backend, lambda: backend.to_host(kernel(NO_POINTS, point)), 1),
            launch=_timed(backend, lambda: [kernel(NO_POINTS, sent) for _ in range(_LAUNCHES)], _LAUNCHES),
            upload=_timed(backend, lambda: backend.to_device(on_host), on_host.size),
            download=_timed(backend, lambda: backend.to_host(on_device), on_host.size),
            memory=_timed(backend, lambda: xp.copyto(target, source), 2 * source.size),
            work={dtype: _working(backend, surface) for dtype, surface in SURFACES.items()},
            product={dtype: _multiplying(backend, dtype) for dtype in SURFACES},
        )


def _timed(backend: CudaBackend, action: Callable[[], object], units: float) -> float:
    """For each of its units, to a power of two, so that noise seldom changes a plan between processes."""
    times = []
    for _ in range(_REPEATS):
        backend.wait()
        start = perf_counter()
        action()
        backend.wait()
        times.append(perf_counter() - start)
    return 2.0 ** round(log2(min(times) / units))


def _multiplying(backend: CudaBackend, dtype: str) -> float:
    side = min(_MATRIX_SIDE, isqrt(backend.card.working_bytes // 8))
    matrix = backend.xp.zeros((side, side), dtype)
    return _timed(backend, lambda: matrix @ matrix, side**3)


def _working(backend: CudaBackend, surface: Program) -> float:
    """On a grid that fills the card several times over."""
    outers = max(1, backend.least_cells(surface, _ROWS) // _INNER_POINTS)
    kernel = bound(backend, surface, _ROWS)
    grid = points(surface.outer, outers), points(surface.inner, _INNER_POINTS)
    return _timed(backend, lambda: kernel(*grid), backend.work(surface, _ROWS, outers, _INNER_POINTS))
