"""The CUDA back end with its real source and launch code, on a CPU: g++ stands in for the device."""

import ctypes
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

from lossmap_kernels.backends.cuda.launch import CudaBackend
from tests.cuda_shim.arrays import Namespace, OnDevice

GUARD = 64


class ShimBackend(CudaBackend):
    device = "a CPU standing in for a GPU"
    xp = Namespace()

    def to_device(self, array):
        return self.xp.asarray(array)

    def to_host(self, array):
        return array.values.copy() if isinstance(array, OnDevice) else array

    def load(self, text):
        signatures = {
            name: [
                " ".join(argument.replace("__restrict__", "").split()[:-1])
                for argument in arguments.split(",")
            ]
            for name, arguments in re.findall(r"\b(sums|gather)\(([^)]*)\) \{", text)
        }
        entries = [
            f'extern "C" int run_{name}(const unsigned* geometry, void** v) {{ static void** a; a = v; '
            "return shim::launch([] "
            f"{{ {name}({', '.join(f'*({kind}*)a[{k}]' for k, kind in enumerate(kinds))}); }}, "
            "geometry); }"
            for name, kinds in signatures.items()
        ]
        with tempfile.TemporaryDirectory() as folder:
            flags = [
                "-O1",
                "-march=native",
                "-fexpensive-optimizations",
                "-ffp-contract=fast",
                "-shared",
                "-fPIC",
            ]
            header = ["-include", Path(__file__).with_name("shim.h"), "-D__STRICT_ANSI__", "-std=c++14"]
            command = ["g++", *flags, *header, "-x", "c++", "-", "-o", f"{folder}/kernels.so"]
            subprocess.run(command, input="\n".join([text, *entries]), text=True, check=True)
            library = ctypes.CDLL(f"{folder}/kernels.so")
        lock = threading.Lock()  # The shim's state is static.
        return lambda name: _launcher(library[f"run_{name}"], signatures[name], lock)


def _launcher(entry, kinds, lock):
    def launch(grid, block, arguments):
        grid, block = (*grid, 1)[:2], (*block, 1)[:2]
        assert all(type(size) is int and size > 0 for size in (*grid, *block))
        assert grid[0] < 2**31 and grid[1] <= 65_535 and block[0] * block[1] <= 1024
        values, buffers = [], []
        for kind, argument in zip(kinds, arguments, strict=True):
            if kind == "long long":
                assert type(argument) is np.int64
                values.append(ctypes.c_int64(argument))
                continue
            assert isinstance(argument, OnDevice) and argument.dtype == np.float64
            assert argument.values.flags.c_contiguous
            # NaN around each array spoils a read past its ends, and shows a write there.
            buffer = np.full(argument.size + 2 * GUARD, np.nan)
            if kind.startswith("const"):
                buffer[GUARD:-GUARD] = argument.values.ravel()
            else:
                buffers.append((argument.values, buffer))
            values.append(buffer[GUARD:].ctypes.data_as(ctypes.c_void_p))
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        with lock:
            assert entry((ctypes.c_uint * 4)(*grid, *block), pointers) == 0, "threads parted at a barrier"
        for output, buffer in buffers:
            assert np.isnan(buffer[:GUARD]).all() and np.isnan(buffer[-GUARD:]).all()
            output[...] = buffer[GUARD:-GUARD].reshape(output.shape)

    return launch
