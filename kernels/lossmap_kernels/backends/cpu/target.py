"""This machine as LLVM sees it: its vector width, its vector maths library and its compiler."""

import ctypes
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from lossmap_kernels.forks import fork_safe_lock
from lossmap_kernels.threads import holding, once

_MOST_OPTIMISED = 6000
"""Lines of LLVM text. The time of its good register allocator grows with their square."""

_compiler = fork_safe_lock()
"""Around every call of llvmlite, whose own lock can neither be given up on nor survive a fork."""
_dropped: list[tuple[llvm.ExecutionEngine, llvm.ContextRef]] = []
"""Left for the next compile to free: a finalizer may run under any lock, and must not wait for this one."""


@dataclass(frozen=True)
class Target:
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @once
    def bits(self) -> int:
        return 512 if self.has("avx512dq") else 256 if self.has("avx2") else 128

    @once
    def has_fma(self) -> bool:
        return self.has("fma") or not self.has("sse2")  # Every 64-bit Arm has it.

    def vector_function(self, name: str, lanes: int, arity: int) -> str | None:
        """The symbol of the vector form of a libm function, if there is one."""
        isa = {512: "e", 256: "d", 128: "b"}[self.bits] if self.has("sse2") else "n"
        symbol, library = f"_ZGV{isa}N{lanes}{'v' * arity}_{name}", _libmvec()
        if library is None or not hasattr(library, symbol):
            return None
        with holding(_compiler):
            llvm.add_symbol(symbol, ctypes.cast(library[symbol], ctypes.c_void_p).value)
        return symbol

    def compile(self, source: str, arguments: int) -> Callable[..., None]:
        """The function `kernel` of some LLVM text, callable with integers and without the GIL."""
        effort = 2 if source.count("\n") < _MOST_OPTIMISED else 0
        with holding(_compiler):
            while _dropped:
                for each in _dropped.pop():  # The engine first, which needs its context.
                    each.close()
            # A context and an engine of its own, so that all of a kernel's memory goes when it is dropped.
            context = llvm.create_context()
            triple = llvm.Target.from_triple(llvm.get_process_triple())
            machine = triple.create_target_machine(cpu=self.cpu, features=self.features, opt=effort, jit=True)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source, context), machine)
            engine.finalize_object()
            signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arguments)
            function = signature(engine.get_function_address("kernel"))
        weakref.finalize(function, _dropped.append, (engine, context)).atexit = False
        return function


@cache
def _libmvec() -> ctypes.CDLL | None:
    """glibc's vector functions. Without them, libm is called lane by lane."""
    try:
        return ctypes.CDLL("libmvec.so.1")
    except OSError:
        return None


def host_target() -> Target:
    with _compiler:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        return Target(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
