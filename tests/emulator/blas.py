"""The matrix products that CuPy asks of cuBLAS, done by NumPy. As there, matrices are stored by columns."""

import ctypes
from functools import partial
from importlib import import_module

import numpy as np

from tests.emulator.card import CARD

_DTYPES = {0: np.dtype("float32"), 1: np.dtype("float64")}


def _matrix(address, dtype, shape, leading, is_transposed=False):
    if is_transposed:
        return _matrix(address, dtype, shape[::-1], leading).T
    rows, columns = shape
    assert leading >= rows, "cuBLAS refuses this leading dimension"
    memory = (ctypes.c_char * (dtype.itemsize * (leading * (columns - 1) + rows))).from_address(address)
    return np.ndarray(shape, dtype, memory, strides=(dtype.itemsize, dtype.itemsize * leading))


def _multiply(dtype, form, leading, addresses):
    """C = A·B at each triple of addresses. CuPy's α is always 1, and its β 0."""
    transposes_a, transposes_b, m, n, k = form
    CARD.count(products=1)
    for a, b, c in addresses if CARD.runs_kernels else ():
        first = _matrix(a, dtype, (m, k), leading[0], transposes_a)
        second = _matrix(b, dtype, (k, n), leading[1], transposes_b)
        with np.errstate(all="ignore"):
            _matrix(c, dtype, (m, n), leading[2])[...] = first @ second


def _single(handle, *arguments):
    *form, _alpha, a, kind, lda, b, _, ldb, _beta, c, _, ldc, _precision, _algorithm = arguments
    _multiply(_DTYPES[kind], form, (lda, ldb, ldc), [(a, b, c)])


def _strided(handle, *arguments):
    *arguments, count, _precision, _algorithm = arguments
    *form, _alpha, a, kind, lda, step_a, b, _, ldb, step_b, _beta, c, _, ldc, step_c = arguments
    offsets = [number * _DTYPES[kind].itemsize for number in range(count)]
    addresses = [(a + offset * step_a, b + offset * step_b, c + offset * step_c) for offset in offsets]
    _multiply(_DTYPES[kind], form, (lda, ldb, ldc), addresses)


def _listed(dtype, handle, *arguments):
    *form, _alpha, a, lda, b, ldb, _beta, c, ldc, count = arguments
    lists = [(ctypes.c_size_t * count).from_address(address) for address in (a, b, c)]
    _multiply(dtype, form, (lda, ldb, ldc), zip(*lists, strict=True))


def install():
    # Asked for as an attribute of its package, it would first look for NVIDIA's library.
    cublas = import_module("cupy_backends.cuda.libs.cublas")
    vars(cublas).update(
        create=lambda: 1,
        destroy=lambda handle: None,
        getVersion=lambda handle: 130101,
        setStream=lambda handle, stream: None,
        gemmEx=_single,
        gemmStridedBatchedEx=_strided,
        sgemmBatched=partial(_listed, _DTYPES[0]),
        dgemmBatched=partial(_listed, _DTYPES[1]),
    )
