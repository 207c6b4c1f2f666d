"""Keeping BLAS to one thread, from whichever thread asks."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from lossmap_kernels import blas
from lossmap_kernels.backends.rehearsal import end_rehearsals

threadpoolctl = pytest.importorskip("threadpoolctl")


def counts():
    return {library.get_num_threads() for library in blas._libraries()}


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("last", [0, 1])
def test_any_thread_may_come_first_and_any_leave_last(first, last):
    end_rehearsals()
    if not counts():
        pytest.skip("this NumPy's BLAS has no setting for its threads")
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other, ExitStack() as stack:
        on_thread = [lambda *call: call[0](*call[1:]), lambda *call: other.submit(*call).result()]
        on_thread[first](stack.enter_context, blas.one_blas_thread())
        assert counts() == {1}
        on_thread[last](stack.close)
        assert counts() == {2}
