"""Reaching the GPU through CuPy."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import cupy
from cupy.cuda import cublas, driver, nvrtc, runtime

from lossmap_kernels.arrays import Array, DeviceArray, lasting_name
from lossmap_kernels.backends.cuda.card import Card
from lossmap_kernels.backends.cuda.compiler import USE_CUDA_12, compile_cubin, require_support
from lossmap_kernels.backends.cuda.keeping import KeptColumns
from lossmap_kernels.backends.cuda.launch import CudaBackend, Function
from lossmap_kernels.errors import LimitError, UnavailableError

_OUT_OF_MEMORY = {driver.CUDADriverError: 2, runtime.CUDARuntimeError: 2, cublas.CUBLASError: 3}
"""Each library's error, and its status for a failed allocation."""
_CUDA_ERRORS = tuple(_OUT_OF_MEMORY)
_ASKED = 75, 76, 16
"""Values of `cudaDeviceAttr`: the major and the minor compute capability, and the multiprocessors."""
_OLD_DRIVER = 35


class _FullError(LimitError, MemoryError):
    """A tile that meets it is halved. Where that cannot help, the request is refused and not retried."""


def _current_device() -> "cupy.cuda.Device":
    try:
        return cupy.cuda.Device(runtime.getDevice())
    except runtime.CUDARuntimeError as error:
        if error.status != _OLD_DRIVER:
            raise
        other_way = f". Or keep it: {USE_CUDA_12}" if nvrtc.getVersion()[0] > 12 else ""
        raise UnavailableError(f"NVIDIA's driver is too old for this CuPy. Update it{other_way}") from error


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or getattr(error, "status", -1) == _OUT_OF_MEMORY.get(type(error))


class CupyBackend(CudaBackend):
    xp = cupy

    def __init__(self) -> None:
        self._device = _current_device()
        name = runtime.getDeviceProperties(self._device.id)["name"].decode()
        major, minor, multiprocessors = (runtime.deviceGetAttribute(key, self._device.id) for key in _ASKED)
        self._capability = 10 * major + minor
        require_support(name, self._capability)
        memory = self._device.mem_info[1]
        limit = cupy.get_default_memory_pool().get_limit() or memory  # From CUPY_GPU_MEMORY_LIMIT.
        super().__init__(Card(name, multiprocessors, min(memory, limit)))
        self._local = threading.local()
        self._kept, self._allocator = KeptColumns(self.card.kept_bytes), cupy.cuda.get_allocator()

    def facts(self) -> dict[str, str]:
        card, driver_version = self.card, runtime.driverGetVersion()
        return super().facts() | {
            "card": f"sm_{self._capability}, {card.multiprocessors} multiprocessors, "
            f"{card.memory / 2**30:.1f} GiB",
            "software": f"CuPy {cupy.__version__}, NVRTC {'.'.join(map(str, nvrtc.getVersion()))}, "
            f"a driver for CUDA {driver_version // 1000}.{driver_version % 1000 // 10}",
            "rates": str(self.rates),
        }

    def load(self, text: str) -> Callable[[str], Function]:
        # Not RawKernel, whose caches in memory and on disk never evict. A module unloads when dropped.
        module = cupy.cuda.Module()
        module.load(compile_cubin(text, f"sm_{self._capability}")[0])
        return module.get_function

    def to_device(self, array: Array) -> DeviceArray:
        return cupy.asarray(array, blocking=True)

    def hold(self, columns: Sequence[Array]) -> list[DeviceArray]:
        """They stay on the host, to be streamed, if they would leave too little room for the work."""
        names = [lasting_name(column) for column in columns]
        held = [self._kept.find(name) for name in names]
        missing = [k for k, column in enumerate(held) if column is None]
        is_too_large = sum(column.nbytes for column in columns) > self.card.column_bytes
        if is_too_large or not self.make_room(sum(columns[k].nbytes for k in missing)):
            return list(columns)
        try:
            for k in missing:
                held[k] = self.to_device(columns[k])
                self._kept.keep(names[k], held[k])
        except cupy.cuda.memory.OutOfMemoryError:  # Another request came first.
            return list(columns)
        return held

    def make_room(self, size: int) -> bool:
        pool = cupy.get_default_memory_pool()
        while size:
            free = min(self._device.mem_info[0] + pool.free_bytes(), self.card.memory - pool.used_bytes())
            if size <= free - 8 * self.card.working_bytes:
                break
            if not self._kept.give_way():
                return False
        return True

    def _allocate(self, size: int) -> "cupy.cuda.MemoryPointer":
        """What is only kept for later gives way to any work."""
        while True:
            try:
                return self._allocator(size)
            except cupy.cuda.memory.OutOfMemoryError:
                if not self._kept.give_way():
                    raise

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def to_host(self, array: DeviceArray) -> Array:
        return cupy.asnumpy(array)

    def memory_used(self) -> int:
        return cupy.get_default_memory_pool().total_bytes()

    @contextmanager
    def session(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self._device.id), cupy.cuda.using_allocator(self._allocate):
                if not hasattr(self._local, "stream"):
                    self._local.stream = cupy.cuda.Stream(non_blocking=True)
                with self._local.stream as stream:
                    yield
                    stream.synchronize()  # What this thread made is now safe for others to read.
        except (cupy.cuda.memory.OutOfMemoryError, *_CUDA_ERRORS) as error:
            if _is_out_of_memory(error):
                raise _FullError(
                    f"backend: the work does not fit on the GPU ({error}). Use 'cpu'."
                ) from error
            try:
                runtime.deviceSynchronize()
            except _CUDA_ERRORS:  # An error that persists has spoilt the context for good.
                self.failure = str(error)
            raise UnavailableError(f"backend: the GPU failed ({error}). Try again, or use 'cpu'.") from error
