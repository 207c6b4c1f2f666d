"""A pytest plugin that fails a test which leaves a socket, a file or a process open.

Left to itself, the collector finds a leak during some later test. A full collection after each test would
double the suite's time, so whatever is older than the test is frozen, and only the rest is looked at.
"""

import gc
import io
import socket
import subprocess
import time
import warnings
from types import FrameType, FunctionType, ModuleType

import pytest

_LEAD_EVERYWHERE = (type, ModuleType, FunctionType, FrameType)
_GRACE_SECONDS = 2
_shared = set()


def pytest_configure(config):
    # These catch what is dropped while the test runs.
    config.addinivalue_line("filterwarnings", "error::ResourceWarning")
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnraisableExceptionWarning")


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    """What a shared fixture opens outlives the test. It is looked at once its file's last test is over."""
    value = yield
    if fixturedef.scope != "function":
        _shared.add(fixturedef)
        gc.freeze()
    return value


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    yield
    item.funcargs.clear()
    leaks = _dropped() + _still_open()
    if nextitem is None or nextitem.path != item.path:
        gc.unfreeze()
        leaks += _dropped()
    gc.freeze()
    if leaks:
        pytest.fail(f"left open: {', '.join(leaks)}", pytrace=False)


def _dropped():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        gc.collect()
    return [str(warning.message) for warning in caught if warning.category is ResourceWarning]


def _still_open():
    handles = list(filter(_is_open, gc.get_objects()))
    held = _held_by_shared_fixtures() if handles else {}
    handles = [handle for handle in handles if id(handle) not in held]
    # Another thread may be in the middle of using one, as when Dask's monitor reads /proc.
    deadline = time.monotonic() + _GRACE_SECONDS
    while (handles := list(filter(_is_open, handles))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return list(map(repr, handles))


def _is_open(thing):
    kind = type(thing)  # isinstance would wake lazy proxies.
    if issubclass(kind, socket.socket):
        return thing.fileno() >= 0
    if issubclass(kind, io.FileIO):
        name = str(getattr(thing, "name", ""))  # It has none while another thread is opening it.
        return not thing.closed and not name.endswith(".ttf")  # matplotlib keeps its fonts open.
    return issubclass(kind, subprocess.Popen) and getattr(thing, "returncode", 0) is None


def _held_by_shared_fixtures():
    """Everything that they lead to, by id, such as a client's connections or a restarted server's process."""
    held = {}
    waiting = [fixture.cached_result[0] for fixture in _shared if fixture.cached_result]
    while waiting:
        thing = waiting.pop()
        if id(thing) not in held and not issubclass(type(thing), _LEAD_EVERYWHERE):
            held[id(thing)] = thing
            waiting += gc.get_referents(thing)
    return held
