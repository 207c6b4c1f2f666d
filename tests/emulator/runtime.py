"""The CUDA runtime as CuPy calls it: memory is the host's, and every stream's work is done at once."""

import ctypes
from itertools import count

import cupy_backends.cuda.api.runtime as runtime

from tests.emulator.card import CARD

_ADDRESS, _INT, _OBJECT = ctypes.c_ssize_t, ctypes.c_int, ctypes.py_object
_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76
_DIRECTIONS = {1: "upload", 2: "download", 3: "move", 4: "move"}
_ALIGNMENT = 512
_POISON = 0xFF
"""Bytes of this make a NaN in either precision."""
_GUARD = bytes([_POISON]) * _ALIGNMENT

_libc = ctypes.CDLL(None)
_libc.aligned_alloc.restype, _libc.aligned_alloc.argtypes = _ADDRESS, [_ADDRESS, _ADDRESS]
_libc.free.restype, _libc.free.argtypes = None, [_ADDRESS]
_handles = count(0x1000, 16)
_callbacks = []
_sizes = {}


def _nothing(*_):
    return None


def _handle(*_):
    return next(_handles)


def _attribute(attribute, device):
    major, minor = CARD.capability
    return {_MULTIPROCESSORS: CARD.multiprocessors, _MAJOR: major, _MINOR: minor}.get(attribute, 0)


def _properties(device):
    return {"name": CARD.name.encode(), "warpSize": 32}


def _allocate(size, flags=0):
    return _libc.aligned_alloc(_ALIGNMENT, -(-size // _ALIGNMENT) * _ALIGNMENT)


def _allocate_on_device(size):
    address = _allocate(size)
    _sizes[address] = size
    return address


def _free_on_device(address):
    del _sizes[address]
    _libc.free(address)


def _memory():
    return max(0, CARD.memory - sum(list(_sizes.values()))), CARD.memory


def _copy(target, source, size, kind, stream=0):
    if direction := _DIRECTIONS.get(kind):
        CARD.count(**{f"{direction}s": 1, f"{direction}_bytes": size})
    ctypes.memmove(target, source, size)


def _fill(target, byte, size, stream=0):
    ctypes.memset(target, byte, size)


def _synchronise(*_):
    CARD.count(synchronisations=1)


_FUNCTIONS = {  # Each with the C types of its result and its arguments.
    "_ensure_context": (_nothing, _OBJECT),
    "driverGetVersion": (lambda: 13000, _INT),
    "getDevice": (lambda: 0, _INT),
    "getDeviceCount": (lambda: 1, _INT),
    "setDevice": (_nothing, _OBJECT, _INT),
    "deviceGetAttribute": (_attribute, _INT, _INT, _INT),
    "getDeviceProperties": (_properties, _OBJECT, _INT),
    "deviceSynchronize": (_synchronise, _OBJECT),
    "memGetInfo": (_memory, _OBJECT),
    "malloc": (_allocate_on_device, _ADDRESS, _ADDRESS),
    "free": (_free_on_device, _OBJECT, _ADDRESS),
    "hostAlloc": (_allocate, _ADDRESS, _ADDRESS, _INT),
    "freeHost": (_libc.free, _OBJECT, _ADDRESS),
    "pointerGetMemoryType": (lambda address: 0, _INT, _ADDRESS),
    "memcpy": (_copy, _OBJECT, _ADDRESS, _ADDRESS, _ADDRESS, _INT),
    "memcpyAsync": (_copy, _OBJECT, _ADDRESS, _ADDRESS, _ADDRESS, _INT, _ADDRESS),
    "memset": (_fill, _OBJECT, _ADDRESS, _INT, _ADDRESS),
    "memsetAsync": (_fill, _OBJECT, _ADDRESS, _INT, _ADDRESS, _ADDRESS),
    "streamCreateWithFlags": (_handle, _ADDRESS, _INT),
    "streamCreateWithPriority": (_handle, _ADDRESS, _INT, _INT),
    "streamDestroy": (_nothing, _OBJECT, _ADDRESS),
    "streamSynchronize": (_synchronise, _OBJECT, _ADDRESS),
    "streamIsCapturing": (lambda stream: 0, _INT, _ADDRESS),
    "eventCreateWithFlags": (_handle, _ADDRESS, _INT),
    "eventRecord": (_nothing, _OBJECT, _ADDRESS, _ADDRESS),
    "eventQuery": (lambda event: 0, _OBJECT, _ADDRESS),
    "eventSynchronize": (_synchronise, _OBJECT, _ADDRESS),
    "eventDestroy": (_nothing, _OBJECT, _ADDRESS),
}


def _replace_functions():
    """CuPy's Cython modules take their pointers from these capsules as they are imported."""
    set_pointer = ctypes.pythonapi.PyCapsule_SetPointer
    set_pointer.argtypes = [_OBJECT, ctypes.c_void_p]
    for name, (function, *types) in _FUNCTIONS.items():
        _callbacks.append(ctypes.PYFUNCTYPE(*types)(function))
        set_pointer(runtime.__pyx_capi__[name], ctypes.cast(_callbacks[-1], ctypes.c_void_p))
        setattr(runtime, name, function)


class _Guarded:
    """An array's memory from CuPy's pool, between two guards.

    All of it starts as NaN, which spoils a read of what was never written. A write outside is a fault.
    """

    def __init__(self, pool, size):
        self.size, self.block = size, pool.malloc(size + 2 * _ALIGNMENT)
        self.address = self.block.ptr + _ALIGNMENT
        self.guards = self.block.ptr, self.address + size
        for start in self.guards:
            ctypes.memset(start, _POISON, _ALIGNMENT)
        if CARD.runs_kernels:  # Or else it may be huge, and is never touched.
            ctypes.memset(self.address, _POISON, size)

    def __del__(self):
        if any(ctypes.string_at(start, _ALIGNMENT) != _GUARD for start in self.guards):
            CARD.faults.append(f"something wrote outside an array of {self.size} bytes")


def _guard_arrays(cupy):
    def allocate(size):
        pool = cupy.get_default_memory_pool()
        if pool.used_bytes() + size > CARD.memory:
            raise cupy.cuda.memory.OutOfMemoryError(size, pool.used_bytes(), CARD.memory)
        guarded = _Guarded(pool, size)
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(guarded.address, size, guarded, 0), 0)

    cupy.cuda.set_allocator(allocate)


def _compile_to_ptx(nvrtc):
    """Machine code is still made, so that whatever would not compile for a card fails here too."""
    get_cubin = nvrtc.getCUBIN

    def get_ptx(program):
        assert get_cubin(program).startswith(b"\x7fELF")
        return nvrtc.getPTX(program) + b"\0"

    nvrtc.getCUBIN = get_ptx


def install():
    _replace_functions()
    import cupy
    from cupy.cuda import nvrtc

    _guard_arrays(cupy)
    _compile_to_ptx(nvrtc)
