"""When `auto` compiles: only what repays it, and never while a small request waits."""

import subprocess
import sys
import threading

import numpy as np

import lossmap
from lossmap_kernels.backends import get_backend

GRID = {"a": (1, 2, 50), "b": (1, 2, 50)}


def backend_of(formula, rows):
    x = np.linspace(0, 4, rows)
    return lossmap.compute(
        {"x": x, "y": np.sin(x)}, formula, grid=GRID, descent=[], method="direct"
    ).run.backend


def wait_for_rehearsals():
    for thread in threading.enumerate():
        if thread.name == "lossmap-rehearsal":
            thread.join()


def test_a_large_request_compiles_at_once():
    assert backend_of("cos(a*x + b)/7.25", 100_000) != "numpy"


def test_a_small_request_leaves_the_next_its_kernels_compiled():
    wait_for_rehearsals()
    assert backend_of("cos(a*x + b)/7.125", 300) == "numpy"
    wait_for_rehearsals()
    misses = get_backend().kernel_cache()[1]
    assert backend_of("cos(a*x + b)/7.125", 300) != "numpy"
    assert get_backend().kernel_cache()[1] == misses


def test_a_stream_of_small_requests_comes_to_compiled_code():
    used = [backend_of("cos(a*x + b)/7.375", 100) for _ in range(150)]
    assert used[0] == "numpy" != used[-1]


def test_a_process_can_fork_and_end_during_a_rehearsal():
    script = """
import os, time, numpy as np, lossmap
from lossmap_kernels.backends.rehearsal import is_rehearsing
x = np.linspace(0, 4, 300)
def ask(k, **more):
    more |= {"grid": {"a": (1, 2, 50), "b": (1, 2, 50)}, "descent": [], "method": "direct"}
    return lossmap.compute({"x": x, "y": x}, f"cos(a*x + b)/{k}", **more)
for k in (2, 3):
    ask(k)
    assert is_rehearsing()
    time.sleep(0.07)
    if k == 2 and hasattr(os, "fork"):
        if not os.fork():
            os._exit(ask(4, backend="cpu").run.backend != "cpu")
        assert os.wait()[1] == 0
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
