"""How the `cuda` back end starts and fails, on an emulated card that is made to misbehave."""

import threading

import numpy as np
import pytest

from lossmap_kernels.backends import explain_auto, get_backend, probe
from lossmap_kernels.backends.comparison import SURFACES
from lossmap_kernels.backends.cuda import launch, rates
from lossmap_kernels.backends.fusion import machines
from lossmap_kernels.errors import LimitError, UnavailableError
from lossmap_kernels.threads import cancellable

pytestmark = [pytest.mark.gpu, pytest.mark.quick]


def break_products(monkeypatch, status):
    from cupy.cuda import cublas

    def fail(*_):
        raise cublas.CUBLASError(status)

    monkeypatch.setattr(cublas, "gemmEx", fail)


def test_auto_takes_a_card_that_passes_a_short_trial(card):
    assert explain_auto() == "cuda runs on an emulated GPU"
    assert get_backend().kernel_cache()[1] == 3
    assert card.counts["products"] == 1
    assert card.counts["launches"] <= 20


def test_a_cancelled_request_does_not_fail_the_trial(card):
    stop = threading.Event()
    stop.set()
    with cancellable(stop):
        assert get_backend().name == "cuda"


@pytest.mark.parametrize(
    ("right", "wrong", "case"),
    [
        ("typedef float real;", "typedef float real;\n#define tanh sin", "wide, hoisted, float32"),
        ("chunk = 1;", "chunk = 2;", "wide, hoisted, float64"),
        ("half = blockDim.x / 2", "half = 16", "a fit's sums"),
    ],
)
def test_auto_passes_over_a_card_that_is_wrong_in_one_kind_of_kernel(card, monkeypatch, right, wrong, case):
    render = launch.render
    monkeypatch.setattr(launch, "render", lambda program: render(program).replace(right, wrong))
    assert get_backend().name == "cpu"
    assert case in probe("cuda") and "differs from numpy" in probe("cuda")


def test_auto_passes_over_a_card_that_is_wrong_in_a_solvers_step(card, monkeypatch):
    render = machines.as_cuda
    monkeypatch.setattr(machines, "as_cuda", lambda listing: render(listing).replace("sqrt", "cbrt"))
    assert get_backend().name == "cpu" and "a solver's step" in probe("cuda")


def test_auto_passes_over_a_card_whose_cublas_fails(card, monkeypatch):
    break_products(monkeypatch, 1)
    assert get_backend().name == "cpu"
    assert "CUBLAS_STATUS_NOT_INITIALIZED" in probe("cuda")


@pytest.mark.parametrize(("status", "kind"), [(13, UnavailableError), (3, LimitError)])
def test_an_error_of_cublas_becomes_one_of_ours(card, monkeypatch, status, kind):
    backend = get_backend("cuda")
    break_products(monkeypatch, status)
    with pytest.raises(kind, match=r"CUBLAS_STATUS_.*'cpu'"), backend.session():
        backend.to_device(np.eye(3)) @ backend.to_device(np.eye(3))
    assert backend.failure is None


def test_only_an_error_that_persists_marks_the_card_as_lost(card, monkeypatch):
    from cupy.cuda import runtime

    def illegal_address():
        raise runtime.CUDARuntimeError(700)

    backend = get_backend("cuda")
    monkeypatch.setattr(runtime, "deviceSynchronize", illegal_address)
    with pytest.raises(UnavailableError), backend.session():
        illegal_address()
    assert "IllegalAddress" in backend.failure


@pytest.mark.parametrize("capability", [(6, 1), (7, 0)], ids=["Pascal", "V100"])
def test_a_card_that_nvrtc_13_has_dropped_is_told_of_cuda12(card, capability):
    card.capability = capability
    assert f"sm_{capability[0]}{capability[1]}" in explain_auto()
    assert 'pip install ".[cuda12]"' in explain_auto()


def test_an_old_driver_is_told_of_cuda12(card, monkeypatch):
    from cupy.cuda import runtime

    def insufficient_driver():
        raise runtime.CUDARuntimeError(35)

    with monkeypatch.context() as patch:
        patch.setattr(runtime, "getDevice", insufficient_driver)
        assert "too old" in probe("cuda") and 'pip install ".[cuda12]"' in probe("cuda")


def test_a_limit_on_cupys_pool_is_the_memory_to_plan_for(card):
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(1 << 30)
    try:
        assert get_backend("cuda").card.memory == 1 << 30
    finally:
        pool.set_limit(0)


def test_estimates_follow_the_rates_that_are_measured(card, monkeypatch):
    """On a clock that only the card moves: by its copies, and by float64 at a 32nd of float32's speed."""
    backend, a_block, a_byte = get_backend("cuda"), {"float64": 32e-6, "float32": 1e-6}, 2.0**-33
    card.runs_kernels, card.rates, spent, a_product = False, None, [0.0], 2.0**-10

    def call(kernel, outer, inner, call=launch._CudaKernel.__call__):
        before, sums = len(card.launches_of("sums")), call(kernel, outer, inner)
        blocks = sum(each.blocks for each in card.launches_of("sums")[before:])
        spent[0] += blocks * a_block[kernel.program.dtype]
        return sums

    def clock():
        counts = card.counts
        copied = counts["upload_bytes"] + 2 * counts["download_bytes"] + counts["move_bytes"] / 32
        return spent[0] + a_byte * copied + a_product * counts["products"]

    monkeypatch.setattr(launch._CudaKernel, "__call__", call)
    monkeypatch.setattr(rates, "perf_counter", clock)
    card.forget()
    backend.set_rates(rates.measure(backend))
    assert (backend.rates.upload, backend.rates.download) == (a_byte, 2 * a_byte)
    assert (backend.rates.memory, backend.rates.product["float32"]) == (a_byte / 64, a_product / 1024**3)
    assert card.counts["modules"] == 0
    blocks = 4 * (2048 // 32) ** 2
    for dtype, surface in SURFACES.items():
        estimate = backend.seconds(surface, 1024, 2048, 2048)
        assert 2**-0.5 < estimate / (blocks * a_block[dtype]) < 2**0.5  # Rates are rounded to powers of two.
