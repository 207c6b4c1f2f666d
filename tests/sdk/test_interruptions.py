"""Work stops when it is told to, and a fork survives what other threads are doing."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import lossmap
from lossmap_kernels import threads
from lossmap_kernels.threads import cancellable, check_cancelled, spread

DATA = {"x": np.linspace(0, 3, 40), "y": np.sin(np.linspace(0, 3, 40)) + 0.01 * np.cos(np.arange(40))}
GRID = {"a": (0, 2, 3), "b": (0, 2, 3)}

needs_two_cores = pytest.mark.skipif(threads.cores() < 2, reason="there is one core, and so no second thread")


def run(program):
    """A hang ends with the threads' stacks."""
    start = "import faulthandler, os, signal, sys, threading, time, numpy as np, lossmap\n"
    start += "faulthandler.dump_traceback_later(60, exit=True)\n"
    start += "data = dict(x=np.linspace(0, 3, 400), y=np.sin(np.linspace(0, 3, 400)))\n"
    done = subprocess.run([sys.executable, "-c", start + program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class StopsAfter(threading.Event):
    """Set once it has been looked at so often."""

    def __init__(self, looks):
        super().__init__()
        self.looks = looks

    def is_set(self):
        self.looks -= 1
        return self.looks < 0


@pytest.mark.parametrize("number", range(8))
def test_a_fit_that_is_cancelled_anywhere_leaves_nothing_broken(number):
    """Each formula is new, so that the stop falls in parsing, deriving, compiling or fitting."""
    fit = {"model": f"a*sin(b*x + x**{number}.5/1e12)", "grid": GRID, "polish": True, "backend": "cpu"}
    with cancellable(StopsAfter(int(2.6**number))), pytest.raises(lossmap.CancelledError):
        lossmap.compute(DATA, **fit)
    assert lossmap.compute(DATA, **fit).best_params == pytest.approx({"a": 1, "b": 1}, abs=2e-3)


def test_predictions_and_bands_are_cancellable():
    land = lossmap.compute(DATA, "a*sin(b*x)", grid=GRID, polish=True)
    for work in (land.predict, land.band):
        work(DATA)
        with cancellable(StopsAfter(100)), pytest.raises(lossmap.CancelledError):
            work({"x": np.zeros(1_000_000)})


@pytest.mark.parametrize("text", ["x  y\n1  2\n", "x,y\n1,2\n", '{"x": [1]}'])
def test_reading_is_cancellable(tmp_path, text):
    (tmp_path / "table").write_text(text)
    with cancellable(StopsAfter(0)), pytest.raises(lossmap.CancelledError):
        lossmap.tables.read_table(tmp_path / "table", lossmap.settings.Settings())


@needs_two_cores
@pytest.mark.parametrize("failing", ["caller", "assistant"])
def test_the_first_failure_ends_the_other_items_and_is_the_one_raised(failing):
    caller, both = threading.current_thread(), threading.Barrier(2, timeout=30)

    def work(_):
        both.wait()
        while (threading.current_thread() is caller) != (failing == "caller"):
            check_cancelled()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        spread(work, [1, 2], threads=2)


@needs_two_cores
@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
def test_ctrl_c_stops_basins_on_every_thread():
    program = """
import traceback
def interrupt():
    descends = lambda frame: any("basins" in each.filename for each in traceback.extract_stack(frame))
    while sum(map(descends, sys._current_frames().values())) < 2:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
try:
    basins = dict(steps=10**7, learning_rate=1e-12)
    lossmap.compute(data, "a*sin(b*x)", grid=dict(a=(0, 2, 99), b=(0, 2, 99)), basins=basins, descent=[])
except KeyboardInterrupt:
    print("stopped")
"""
    assert run(program) == "stopped"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_child_computes_what_another_thread_was_compiling_at_the_fork():
    program = """
import llvmlite.binding as llvm
def fit(k):
    grid = dict(a=(0, 2, 3), b=(0, 2, 3))
    model = f"a*sin(b*x + a*b*x**{k}/1e9)"
    return lossmap.compute(data, model, grid=grid, backend="cpu", descent=[]).argmin.params
fit(2)
from lossmap_kernels.backends import cpu
for k, (module, name) in enumerate([(llvm, "parse_assembly"), (cpu.Wide, "text")], 3):
    plain, inside = getattr(module, name), threading.Event()
    def slow(*given):
        setattr(module, name, plain)
        with llvm.ffi.lib._lock if module is llvm else threading.Lock():
            inside.set()
            time.sleep(0.1)
        return plain(*given)
    setattr(module, name, slow)
    threading.Thread(target=fit, args=[k]).start()
    inside.wait()
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(fit(k) != dict(a=1, b=1))
    print(os.waitpid(child, 0)[1], end="", flush=True)
"""
    assert run(program) == "00"


def test_without_llvmlite_a_fit_runs_on_numpy():
    program = """
sys.modules.update(llvmlite=None, cupy=None)
data = dict(x=(x := np.linspace(0, 3, 40_000)), y=np.sin(x))
grid = dict(a=(0, 2, 21), b=(0, 2, 21))
land = lossmap.compute(data, "a*sin(b*x + a - 1)", grid=grid, method="direct", descent=[])
print(land.run.backend, land.argmin.params)
"""
    assert run(program) == "numpy {'a': 1.0, 'b': 1.0}"
