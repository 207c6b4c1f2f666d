"""The pytest plugin: `--emulate`, and the `card` fixture for tests that count or set properties."""

from functools import cache

import pytest

from lossmap_kernels import backends
from tests import emulator
from tests.emulator.card import CARD


def pytest_addoption(parser):
    parser.addoption("--emulate", action="store_true", help="run the `gpu` tests on an emulated card")


def emulate(folder):
    """Many tests start the back end afresh. It need not compile its trial again, nor time an emulator."""
    emulator.install(folder)
    from lossmap_kernels.backends.cuda import device, rates

    measure = rates.measure
    rates.measure = lambda backend: CARD.rates or measure(backend)
    device.compile_cubin = cache(device.compile_cubin)


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: a `gpu` test that CI runs on the emulator")
    if config.getoption("emulate"):
        if obstacle := emulator.obstacle():
            raise pytest.UsageError(obstacle)
        emulate(config.cache.mkdir("emulator"))


@pytest.fixture(autouse=True)
def _without_faults():
    yield
    faults = CARD.faults
    CARD.reset()
    assert not faults, "\n".join(faults)


@pytest.fixture
def card(pytestconfig, monkeypatch):
    """The emulated card. The `cuda` back end starts afresh on first use, so set its properties before."""
    if not pytestconfig.getoption("emulate"):
        pytest.skip("it counts what is asked of an emulated GPU. `make emulate` runs it")
    monkeypatch.setattr(backends, "_probed", {})
    return CARD
