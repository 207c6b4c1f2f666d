"""A fit's search and polish show progress, and a second attempt takes them up."""

import threading

import numpy as np
import pytest

from lossmap.engine import computation, milestones
from lossmap.engine.model import Sources
from lossmap.schema.request import Request
from lossmap.settings import default_settings
from lossmap.tables import as_table
from lossmap_kernels.solvers.refit import Fit
from lossmap_kernels.sweep import Execution


class Remembering(Execution):
    def __init__(self, states):
        self.states, self.steps = states, []

    def recall(self, stage):
        return self.states.get(stage)

    def remember(self, stage, state, *, now=False):
        self.states[stage] = {name: np.array(values) for name, values in state().items()}

    def advance(self, seconds):
        self.steps.append(seconds)


def test_a_stage_advances_while_it_runs_and_comes_to_its_estimate(monkeypatch):
    monkeypatch.setattr(milestones, "_TICK_SECONDS", 0.002)
    execution, has_moved = Execution(), threading.Semaphore(0)
    steps = []
    execution.watcher = lambda seconds: (steps.append(seconds), has_moved.release())

    def find():
        assert all(has_moved.acquire(timeout=30) for _ in range(3))
        return Fit.at(np.zeros((1, 1)), 0)

    milestones.kept_fit(execution, "search", 5, find)
    assert min(steps) > 0
    assert sum(steps) == pytest.approx(5)


def test_a_second_attempt_neither_searches_nor_polishes_again(monkeypatch):
    monkeypatch.setattr(milestones, "_TICK_SECONDS", 1e-4)
    x, settings, states = np.linspace(0, 4, 40), default_settings(), {}
    table = as_table({"x": x, "y": 3 * np.exp(-x) + 1 + 0.05 * np.sin(40 * x)}, settings)
    request = Request.parse({"model": "a*exp(-b*x) + c", "descent": []})
    planned = computation.Computation(request, Sources(table, settings, None), "numpy")
    first = planned.run(Remembering(states))
    for name in ("search_for_optimum", "find_minima"):
        monkeypatch.setattr(computation, name, lambda *_: pytest.fail("it was done again"))
    second = planned.run(again := Remembering(states))
    assert second.optimum.params == first.optimum.params
    np.testing.assert_array_equal(second.loss, first.loss)
    assert sum(again.steps) == pytest.approx(planned.estimate.seconds)
