"""The emulator catches the mistakes that a card might let pass."""

import numpy as np
import pytest

from lossmap_kernels.backends import get_backend
from lossmap_kernels.errors import UnavailableError

pytestmark = [pytest.mark.gpu, pytest.mark.quick]


def run(body):
    """What 64 threads leave in an array `a` of 64 zeros."""
    backend = get_backend("cuda")
    with backend.session():
        kernel = backend.load(f'extern "C" __global__ void it(double* a) {{ int t = threadIdx.x; {body} }}')(
            "it"
        )
        array = backend.to_device(np.zeros(64))
        kernel((1,), (64,), (array,))
        return backend.to_host(array)


def test_a_write_past_an_array_is_a_fault(card):
    run("a[t + 1] = 1;")
    assert card.faults.pop() == "something wrote outside an array of 512 bytes"


def test_a_read_past_an_array_gives_nan(card):
    assert np.isnan(run("a[t] = a[t + 1];")).tolist() == [False] * 63 + [True]


@pytest.mark.parametrize(("barrier", "is_right"), [("__syncthreads();", True), ("", False)])
def test_shared_memory_is_safe_only_after_a_barrier(card, barrier, is_right):
    found = run(f"__shared__ double s[64]; s[t] = t; {barrier} a[t] = s[63 - t];")
    assert np.array_equal(found, np.arange(64)[::-1]) == is_right


def test_threads_that_part_at_a_barrier_fail_the_launch(card):
    with pytest.raises(UnavailableError, match="parted at a barrier"):
        run('if (t < 32) asm volatile("bar.sync 0;"); else asm volatile("barrier.sync 0;");')
