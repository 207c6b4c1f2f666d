"""Building and loading the stand-in for NVIDIA's driver, and each module that it is given."""

import ctypes
import hashlib
import subprocess
import tempfile
import traceback
from functools import cache, partial
from pathlib import Path

from tests.emulator.card import CARD, Launch
from tests.emulator.translation import translate

# PTX says where to fuse a product into a sum, and its integers wrap.
_AS_PTX = ("-march=native", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing")
_LONG_SOURCE = 1_000_000
"""Optimising more characters than this takes gcc longer than it saves."""

_Load = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
_ShouldRun = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint))
_hooks = {}


def _build(folder, source, *flags):
    """The path of a shared library, which other threads and processes may be building too."""
    path = folder / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch, path.name)
            command = ["gcc", "-w", "-shared", "-fPIC", *flags, "-xc", "-", "-o", built, "-lm", "-ldl"]
            subprocess.run(command, input=source, text=True, check=True)
            built.replace(path)
    return str(path)


@cache
def _module(folder, ptx):
    source = translate(ptx.decode())
    return ctypes.CDLL(_build(folder, source, "-O1" if len(source) < _LONG_SOURCE else "-O0", *_AS_PTX))


def _load(folder, ptx):
    CARD.count(modules=1)
    try:
        return _module(folder, ptx)._handle
    except Exception:  # It cannot pass through the driver's C.
        CARD.faults.append(traceback.format_exc())
        return None


def _should_run(name, geometry):
    launch = Launch(name.decode(), tuple(geometry[:3]), tuple(geometry[3:6]))
    CARD.launches.append(launch)
    CARD.count(launches=1, blocks=launch.blocks)
    return CARD.runs_kernels


def install(folder):
    """Once a library of this name is loaded, whoever asks for NVIDIA's gets it."""
    source = Path(__file__).with_suffix(".c").read_text()
    library = ctypes.CDLL(_build(folder, source, "-Wl,-soname,libcuda.so.1"), ctypes.RTLD_GLOBAL)
    _hooks.update(load=_Load(partial(_load, folder)), should_run=_ShouldRun(_should_run))
    for name, hook in _hooks.items():
        ctypes.c_void_p.in_dll(library, name).value = ctypes.cast(hook, ctypes.c_void_p).value
