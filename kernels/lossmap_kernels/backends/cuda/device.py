"""Reaching the GPU through CuPy."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cupy
from cupy.cuda import driver, nvrtc, runtime

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends.cuda.launch import CudaBackend, Function
from lossmap_kernels.errors import LimitError, UnavailableError

_CUDA_ERRORS = (driver.CUDADriverError, runtime.CUDARuntimeError)


class _FullError(LimitError, MemoryError):
    """A tile that meets it is halved. Where that cannot help, the request is refused and not retried."""


def compile_cubin(text: str, architecture: str) -> tuple[bytes, str]:
    """Machine code for an architecture such as `sm_90`, and the report on its registers. Needs no device."""
    program = nvrtc.createProgram(text, "lossmap.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}", "--ptxas-options=-v"])
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"a kernel did not compile:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


class CupyBackend(CudaBackend):
    xp = cupy

    def __init__(self) -> None:
        super().__init__()
        self._card = cupy.cuda.Device(runtime.getDevice())
        self.device = runtime.getDeviceProperties(self._card.id)["name"].decode()
        self._local = threading.local()

    def load(self, text: str) -> Callable[[str], Function]:
        # Not RawKernel, whose caches in memory and on disk never evict. A module unloads when dropped.
        module = cupy.cuda.Module()
        module.load(compile_cubin(text, f"sm_{self._card.compute_capability}")[0])
        return module.get_function

    def to_device(self, array: Array) -> DeviceArray:
        return cupy.asarray(array, blocking=True)

    def to_host(self, array: DeviceArray) -> Array:
        return cupy.asnumpy(array)

    def memory_used(self) -> int:
        return cupy.get_default_memory_pool().total_bytes()

    @contextmanager
    def session(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self._card.id):
                if not hasattr(self._local, "stream"):
                    self._local.stream = cupy.cuda.Stream(non_blocking=True)
                with self._local.stream as stream:
                    yield
                    stream.synchronize()  # What this thread made is now safe for others to read.
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise _FullError(f"backend: the work does not fit on the GPU ({error}). Use 'cpu'.") from error
        except _CUDA_ERRORS as error:
            try:
                runtime.deviceSynchronize()
            except _CUDA_ERRORS:  # An error that persists has spoilt the context for good.
                self.failure = str(error)
            raise UnavailableError(f"backend: the GPU failed ({error}). Try again, or use 'cpu'.") from error
