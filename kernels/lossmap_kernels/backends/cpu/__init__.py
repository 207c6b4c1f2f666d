"""The `cpu` back end: explicit vector code through LLVM, on every core."""

from collections.abc import Callable, Sequence

import numpy as np

from lossmap_kernels.arrays import Array, address
from lossmap_kernels.backends.base import Backend, CompilingBackend, Kernel
from lossmap_kernels.backends.cpu.loops import ARGUMENTS, copies_of, render
from lossmap_kernels.backends.cpu.target import Target, host_target
from lossmap_kernels.backends.host import HostKernel
from lossmap_kernels.backends.program import Program
from lossmap_kernels.threads import check_cancelled, cores

_SECONDS_PER_WORK = {512: 1.3e-11, 256: 4.2e-11, 128: 8e-11}
"""By the vectors' bits. Narrow ones also come with fewer registers. The last is a guess."""


class _CpuKernel(HostKernel):
    def __init__(
        self, backend: "CpuBackend", program: Program, columns: Sequence[Array], scalars: Array
    ) -> None:
        super().__init__(program, len(columns[0]), backend.seconds_per_work)
        self.function, self.scratch_bytes = backend.compiled(program)
        columns = [np.ascontiguousarray(column, np.float64) for column in columns]
        fixed = np.array([column.ctypes.data for column in columns], np.uintp), np.array(scalars, np.float64)
        self.addresses = [array.ctypes.data for array in fixed]
        self._alive = columns, fixed

    def piece(self, outer: Array, inner: Array, start: int, stop: int) -> Array:
        check_cancelled()
        outer, inner = np.ascontiguousarray(outer, np.float64), np.ascontiguousarray(inner, np.float64)
        outers, inners = outer.shape[1], inner.shape[1]
        sums = np.zeros((len(self.program.sums), outers, inners))
        scratch = np.empty(self.scratch_bytes, np.uint8)
        if sums.size:
            points = address(outer), outers, address(inner), inners
            self.function(*self.addresses, *points, start, stop, address(sums), address(scratch))
        return sums


class CpuBackend(CompilingBackend[tuple[Callable[..., None], int]]):
    name = "cpu"
    seconds_per_call = 1e-5

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.device = f"{cores()} {target.cpu} cores with {target.bits}-bit vectors"
        self.seconds_per_work = _SECONDS_PER_WORK[target.bits]

    def compile(self, program: Program) -> tuple[Callable[..., None], int]:
        text, scratch_bytes = render(program, self.target)
        return self.target.compile(text, len(ARGUMENTS)), scratch_bytes

    def bind(self, program: Program, columns: Sequence[Array], scalars: Array) -> Kernel:
        return _CpuKernel(self, program, columns, scalars)

    def lanes(self, program: Program) -> int:
        return copies_of(program) * self.target.bits // (8 * np.dtype(program.dtype).itemsize)


def start() -> Backend:
    backend = CpuBackend(host_target())
    backend.run_trial()
    return backend
