"""The paths drawn over a surface: descents, and a network's training run."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from lossmap.account.words import count
from lossmap.charts.captions import number
from lossmap.charts.networks import MODEL_COLOUR, trajectory
from lossmap.charts.views import spread
from lossmap.landscape import Landscape
from lossmap_kernels.arrays import Array

# Hues that viridis lacks, and dark enough to read on white.
OPTIMIZER_COLOURS = {
    "gd": "#f2542d",
    "momentum": "#d6249f",
    "adam": "#1e9bf0",
    "nesterov": "#9b6bf2",
    "rmsprop": "#b5731a",
    "adagrad": "#7a8599",
}
_SPARE = ("#a31621", "#e08ab8")
"""An optimiser's second run takes the colour of one that is absent, and then these."""


@dataclass(frozen=True)
class Track:
    name: str
    colour: str
    params: dict[str, Array]
    """The axes' parameters and the refitted ones, at each point."""
    step: Array
    loss: Array
    test_loss: Array | None = None
    status: str | None = None
    unit: str = "step"

    @property
    def label(self) -> str:
        steps = count(int(self.step[-1]), self.unit)
        outcomes = {
            "converged": f"converged in {steps}",
            "diverged": f"diverged after {steps}",
            "max_steps": f"loss {number(self.loss[-1])} after {steps}",
        }
        return f"{self.name}, {outcomes.get(self.status or '', steps)}"

    def at(self, point: int) -> dict[str, float]:
        return {name: float(values[point]) for name, values in self.params.items()}

    def only(self, points: Array | slice) -> "Track":
        params = {name: values[points] for name, values in self.params.items()}
        tested = None if self.test_loss is None else self.test_loss[points]
        return replace(self, params=params, step=self.step[points], loss=self.loss[points], test_loss=tested)

    def stages(self, most: int) -> Array:
        """Points from the first to the last finite one, crowded towards the start, where most happens."""
        usable = max(1, int(np.isfinite(self.loss).cumprod().sum()))
        if usable <= most:
            return np.arange(usable)
        crowded = np.geomspace(1, usable, most).round().astype(int) - 1
        return np.maximum(crowded, np.arange(most))


def tracks(land: Landscape, most_points: int = 5000) -> list[Track]:
    repeats, seen = Counter(run.optimizer for run in land.descent), Counter[str]()
    found: list[Track] = []
    spare = cycle([*(colour for name, colour in OPTIMIZER_COLOURS.items() if name not in repeats), *_SPARE])
    for run in land.descent:
        seen[run.optimizer] += 1
        name = f"{run.optimizer} {seen[run.optimizer]}" if repeats[run.optimizer] > 1 else run.optimizer
        params = dict(zip(land.axes, run.path.T, strict=True)) | (run.profiled or {})
        colour = OPTIMIZER_COLOURS[run.optimizer] if seen[run.optimizer] == 1 else next(spare)
        trained = not found and land.network is not None and land.network.training is not None
        unit = "epoch" if trained else "step"
        found.append(Track(name, colour, params, run.step, run.loss, run.test_loss, run.status, unit))
    if points := trajectory(land):
        params = {name: np.array([point.params[name] for point in points]) for name in land.axes}
        loss, tested = np.array([(point.loss, point.test_loss) for point in points], dtype=float).T
        numbers, test_loss = np.arange(1, len(points) + 1), tested if land.run.test_rows else None
        colour = next(each for each in spare if each != MODEL_COLOUR)
        found.append(Track("Trajectory", colour, params, numbers, loss, test_loss, unit="checkpoint"))
    return [track.only(spread(len(track.step), most_points)) for track in found]
