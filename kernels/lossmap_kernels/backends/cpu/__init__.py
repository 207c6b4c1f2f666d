"""The `cpu` back end: explicit vector code through LLVM, on every core."""

from collections.abc import Callable, Sequence

import numpy as np

from lossmap_kernels.arrays import Array, address
from lossmap_kernels.backends.base import NO_POINTS, Backend, CompilingBackend, Kernel
from lossmap_kernels.backends.cpu.nest import ARGUMENTS, copies_of
from lossmap_kernels.backends.cpu.tall import Tall
from lossmap_kernels.backends.cpu.target import Target, host_target
from lossmap_kernels.backends.cpu.wide import Wide
from lossmap_kernels.backends.host import HostKernel
from lossmap_kernels.backends.program import Program, program
from lossmap_kernels.symbolic.graph import column, parameter
from lossmap_kernels.threads import check_cancelled, cores

_SECONDS_PER_WORK = {512: 1.3e-11, 256: 3.6e-11, 128: 8e-11}
"""By the vectors' bits. Narrow ones also come with fewer registers. The last is a guess."""
_ALIGNMENT = 64


class _CpuKernel(HostKernel):
    def __init__(
        self, backend: "CpuBackend", program: Program, columns: Sequence[Array], scalars: Array
    ) -> None:
        super().__init__(program, len(columns[0]), backend.seconds_per_work)
        self.function, self.scratch_values = backend.compiled(program)
        self._multiple = 1 if program.tall else backend.lanes(program)
        columns = [np.ascontiguousarray(column, np.float64) for column in columns]
        fixed = np.array([column.ctypes.data for column in columns], np.uintp), np.array(scalars, np.float64)
        self.addresses = [array.ctypes.data for array in fixed]
        self._alive = columns, fixed

    def piece(self, outer: Array, inner: Array, start: int, stop: int) -> Array:
        check_cancelled()
        outers, inners = outer.shape[1], inner.shape[1]
        outer, inner = np.ascontiguousarray(outer, np.float64), _padded(inner, self._multiple)
        sums = np.zeros((len(self.program.sums), outers, inner.shape[1]))
        scratch = np.empty(self.scratch_values + _ALIGNMENT, self.program.dtype)
        if sums.size:
            points = address(outer), outers, address(inner), inner.shape[1]
            aligned = (address(scratch) + _ALIGNMENT) & -_ALIGNMENT
            self.function(*self.addresses, *points, start, stop, address(sums), aligned)
        return np.ascontiguousarray(sums[:, :, :inners])


def _padded(points: Array, multiple: int) -> Array:
    """With the last point repeated. That is quicker than masks in the kernel, to run and to compile."""
    lines, count = points.shape
    if not count % multiple:
        return np.ascontiguousarray(points, np.float64)
    padded = np.empty((lines, count + -count % multiple))
    padded[:, :count], padded[:, count:] = points, points[:, -1:]
    return padded


class CpuBackend(CompilingBackend[tuple[Callable[..., None], int]]):
    name = "cpu"
    seconds_per_call = 1e-5

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.device = f"{cores()} {target.cpu} cores with {target.bits}-bit vectors"
        self.seconds_per_work = _SECONDS_PER_WORK[target.bits]

    def compile(self, program: Program) -> tuple[Callable[..., None], int]:
        nest = (Tall if program.tall else Wide)(program, self.target)
        return self.target.compile(nest.text(), len(ARGUMENTS)), nest.scratch_values

    def bind(self, program: Program, columns: Sequence[Array], scalars: Array) -> Kernel:
        return _CpuKernel(self, program, columns, scalars)

    def lanes(self, program: Program) -> int:
        return copies_of(program) * self.target.bits // (8 * np.dtype(program.dtype).itemsize)


def start() -> Backend:
    backend = CpuBackend(host_target())
    trial = program((column(0) * parameter(0),), inner=(0,), tall=True)
    found = backend.bind(trial, [np.array([1.0, 2.0])], np.zeros(1))(NO_POINTS, np.full((1, 1), 2.0)).item()
    if found != 6:
        raise RuntimeError(f"a trial kernel gave {found} for 6")
    return backend
