"""What is compiled, and how often."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import CompilingBackend
from lossmap_kernels.backends.program import Program
from lossmap_kernels.symbolic.graph import parameter
from tests.kernels.graphs import rows, surface, sweep


@pytest.mark.quick
def test_new_data_grids_and_fixed_values_compile_nothing(backend):
    def compiled_after(count, shape, value):
        axes = {"a": np.linspace(1, 2, shape[0]), "b": np.linspace(1, 2, shape[1])}
        sweep(surface("cos(a*x - b) * c", rows(count), axes, backend, fixed={"c": value}))
        return get_backend(backend).kernel_cache()[1]

    assert compiled_after(100, (20, 32), 1.0) == compiled_after(170, (33, 60), 2.5)


def test_threads_that_want_one_kernel_compile_it_once_and_hold_up_no_other():
    started, may_finish, compiled = threading.Event(), threading.Event(), []

    class Slow(CompilingBackend):
        bind = None

        def compile(self, program):
            compiled.append(program.tall)
            started.set()
            assert program.tall or may_finish.wait(60)
            return object()

    slow, terms = Slow(), (parameter(0),)
    with ThreadPoolExecutor(4) as pool:
        kernels = [pool.submit(slow.compiled, Program(terms)) for _ in range(4)]
        while sum(slow.kernel_cache()[:2]) < 4 or not started.is_set():
            time.sleep(0.001)
        slow.compiled(Program(terms, tall=True))
        may_finish.set()
    assert len({kernel.result() for kernel in kernels}) == 1
    assert compiled == [False, True]
