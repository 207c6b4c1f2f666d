"""Training that is taken up from any of its states ends as it would have."""

import numpy as np
import pytest

from lossmap.engine.computation import Computation
from lossmap.engine.model import Sources
from lossmap.schema.request import Request
from lossmap.settings import Settings
from lossmap.tables import as_table
from lossmap_kernels.sweep import Execution

X = np.linspace(-2, 2, 10)
RUNS = {
    "backtracking": {},
    "backtracking in batches": {"batch_size": 4},
    "adam in batches": {"optimizer": "adam", "batch_size": 3},
    "momentum": {"optimizer": "momentum"},
    "diverging": {"learning_rate": 30.0, "batch_size": 4},
}


class Journal(Execution):
    def __init__(self, known=()):
        self.known, self.saves, self.steps, self.seconds = dict(known), [], 0, 0

    def recall(self, stage):
        return self.known.get(stage)

    def remember(self, stage, state, *, now=False):
        if stage in ("training", "hessian"):
            self.known[stage] = {name: array.copy() for name, array in state().items()}
            self.saves.append(dict(self.known))
            self.steps += not now

    def advance(self, seconds):
        self.seconds += seconds


def run(train, execution, directions):
    layers = [{"units": 3, "activation": "tanh"}, {"units": 1}]
    model = {"kind": "network", "layers": layers, "train": {"epochs": 3, **train}, "directions": directions}
    grid = [{"name": "alpha", "start": -1, "stop": 1, "num": 3}]
    request = Request.parse({"model": model, "grid": grid, "split": {"test_size": 0.2}, "backend": "numpy"})
    sources = Sources(as_table({"x": X, "y": np.sin(X)}, Settings()), Settings(), {}.get)
    land = Computation(request, sources).run(execution)
    land.run.seconds = 0
    return land


@pytest.mark.parametrize(
    ("name", "directions"), [*((name, "random") for name in RUNS), ("momentum", "hessian")]
)
def test_from_every_step(name, directions):
    unbroken = run(RUNS[name], whole := Journal(), directions)
    assert ("diverged" in {note.code for note in unbroken.notes}) == (name == "diverging")
    for number, known in enumerate(whole.saves):
        assert run(RUNS[name], rest := Journal(known), directions).to_json() == unbroken.to_json()
        assert rest.steps == max(0, whole.steps - number - 1), "no step is taken again"
        assert rest.seconds == pytest.approx(whole.seconds)
