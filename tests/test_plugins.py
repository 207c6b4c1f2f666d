"""The suite's own guards: a leak fails the test that made it, and no test can be left out of CI."""

import pytest

TESTS = """
import socket, subprocess, sys
import pytest

kept = []

def in_a_cycle(handle):
    cycle = [handle]
    cycle.append(cycle)

@pytest.fixture(scope="module")
def pool():
    handles = []
    yield handles
    handles.pop().close()

@pytest.mark.parametrize("leave", [id, in_a_cycle, kept.append], ids=["dropped", "cycle", "kept"])
@pytest.mark.parametrize("kind", ["socket", "file", "process"])
def test_leaks(kind, leave):
    if kind == "process":
        leave(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1)"]))
    else:
        leave(socket.socket() if kind == "socket" else open(__file__))

def test_lends_to_a_shared_fixture(pool):
    pool.append(socket.socket())

def test_is_innocent():
    socket.socket().close()
"""


@pytest.fixture
def run(pytester, pytestconfig, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = ["-p", "tests.leaks", "-p", "tests.skips", "-o", "markers=references"]
    return lambda: pytester.runpytest_subprocess(*options, "--continue-on-collection-errors").outlines


def blamed(lines):
    return [line.split()[1] for line in lines if line.startswith(("FAILED", "ERROR"))]


def test_a_leak_fails_its_own_test_and_no_other(pytester, run):
    pytester.makepyfile(test_it=TESTS)
    assert set(blamed(run())) == {
        f"test_it.py::test_leaks[{kind}-{way}]"
        for kind in ("socket", "file", "process")
        for way in ("dropped", "cycle", "kept")
    }


def test_only_a_marked_test_may_skip_for_want_of_a_library(pytester, run):
    whole, one = "pytest.importorskip('absent')", "def test():\n    pytest.importorskip('absent')"
    pytester.makepyfile(
        test_whole=f"import pytest\n{whole}",
        test_one=f"import pytest\n{one}",
        test_marked_whole=f"import pytest\npytestmark = pytest.mark.references\n{whole}",
        test_marked_one=f"import pytest\n@pytest.mark.references\n{one}",
    )
    lines = run()
    assert sorted(blamed(lines)) == ["test_one.py::test", "test_whole.py"]
    assert any(line.startswith("1 test(s) and 1 file(s)") and "make references" in line for line in lines)
