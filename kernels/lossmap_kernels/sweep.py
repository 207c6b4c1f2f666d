"""Running every tile of a grid, and gathering the arrays and the best cells."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from math import isfinite
from typing import NamedTuple, Protocol, TypedDict

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.threads import cores, spread
from lossmap_kernels.tiles import Tile, Tiling, tile_shape

RANKED = ("loss", "test_loss")
"""The layers that have an argmin."""


class Sweep(Protocol):
    """Something to evaluate at every cell. It is pickled to reach a cluster's workers."""

    @property
    def backend(self) -> str:
        """A name for `get_backend`, resolved where the tile runs."""

    @property
    def layers(self) -> Mapping[str, str]:
        """The name and dtype of each array that `evaluate` returns."""

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        """Fresh arrays in the tile's shape. A boolean layer is counted, and not kept."""


class Cell(TypedDict):
    index: list[int]
    values: dict[str, float]


class Summary(TypedDict):
    """What is known of some tiles without their arrays. Plain data, so a job can store it as JSON."""

    backend: str
    best: dict[str, Cell]
    """For each ranked layer with a finite cell: its lowest, with every layer's value there."""
    counts: dict[str, int]
    """Non-finite cells of a ranked layer, true cells of a boolean one."""


@dataclass(frozen=True)
class TileTask:
    """The unit of work that threads and cluster workers run: a tile's number in, its results out."""

    sweep: Sweep
    tiling: Tiling
    keep: bool = True

    @property
    def kept(self) -> dict[str, str]:
        return {name: dtype for name, dtype in self.sweep.layers.items() if self.keep and dtype != "bool"}

    def _evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        """Where the tile does not fit in the device's memory, its halves are evaluated in turn."""
        try:
            return self.sweep.evaluate(tile)
        except MemoryError:
            if max(tile_shape(tile)) == 1:
                raise
        axis, to_host = int(np.argmax(tile_shape(tile))), get_backend(self.sweep.backend).to_host
        start, stop = tile[axis].start, tile[axis].stop
        halves = [
            {
                name: to_host(layer)
                for name, layer in self._evaluate((*tile[:axis], half, *tile[axis + 1 :])).items()
            }
            for half in (slice(start, (start + stop) // 2), slice((start + stop) // 2, stop))
        ]
        return {name: np.concatenate([half[name] for half in halves], axis) for name in halves[0]}

    def __call__(self, number: int) -> tuple[Summary, dict[str, Array]]:
        tile, backend = self.tiling.tile(number), get_backend(self.sweep.backend)
        summary = Summary(backend=backend.name, best={}, counts={})
        corner = np.array([span.start for span in tile])
        with backend.session(), np.errstate(all="ignore"):
            layers = self._evaluate(tile)
            found = {}
            for name, layer in layers.items():
                if name in RANKED:
                    found[name], summary["counts"][name] = _lowest(layer)
                elif layer.dtype == bool:
                    summary["counts"][name] = int(layer.sum())
            for name, flat in found.items():
                if flat is not None:
                    at = np.unravel_index(flat, tile_shape(tile))
                    values = {other: float(layer[at]) for other, layer in layers.items()}
                    summary["best"][name] = Cell(index=(corner + at).tolist(), values=values)
            return summary, {name: backend.to_host(layers[name]) for name in self.kept}


def _lowest(layer: DeviceArray) -> tuple[int | None, int]:
    """The flat index of the lowest finite cell and the count of the others, which become NaN."""
    flat = int(layer.argmin())
    if isfinite(layer.max()) and isfinite(layer.ravel()[flat]):
        return flat, 0
    bad = ~np.isfinite(layer)
    layer[bad] = np.inf
    flat, count = int(layer.argmin()), int(bad.sum())
    layer[bad] = np.nan
    return (flat if count < layer.size else None), count


def _merge(total: Summary, part: Summary) -> None:
    """Fold one tile into the total, with the same outcome in whatever order the tiles come."""
    total["backend"] = part["backend"]
    for name, cell in part["best"].items():
        held = total["best"].get(name)
        if held is None or (cell["values"][name], cell["index"]) < (held["values"][name], held["index"]):
            total["best"][name] = cell
    for name, count in part["counts"].items():
        total["counts"][name] = total["counts"].get(name, 0) + count


Deliver = Callable[[int, Summary, dict[str, Array]], None]


class Execution:
    """Where tiles run and where their results go: this process's threads, and memory.

    A cluster overrides `workers` and `map`; a durable job overrides the rest. A `stage` names one sweep
    of a computation together with its tiling. Methods may be called from several threads at once.
    """

    watcher: Callable[[float], None] | None = None
    """Told of every `advance`."""

    @property
    def workers(self) -> int:
        return cores()

    def map(self, task: TileTask, numbers: Iterable[int], deliver: Deliver) -> None:
        """Run the numbered tiles in any order, and deliver each one's results."""
        threads = min(cores(), len(task.tiling), get_backend(task.sweep.backend).threads)
        spread(lambda number: deliver(number, *task(number)), numbers, threads=threads)

    def begun(self) -> Iterable[str]:
        """The stages of which an earlier attempt finished some tiles."""
        return ()

    def allocate(self, stage: str, layers: Mapping[str, str], tiling: Tiling) -> dict[str, Array]:
        """The whole array of each layer, given its dtype. It holds the cells of the tiles in `saved`."""
        return {name: np.empty(tiling.shape, dtype) for name, dtype in layers.items()}

    def saved(self, stage: str) -> Iterable[tuple[int, Summary]]:
        """The tiles that an earlier attempt finished, and whose cells are still as they were delivered."""
        return ()

    def record(self, stage: str, number: int, summary: Summary) -> None:
        """A tile's cells are now in the allocated arrays."""

    def amend(self, layer: Array, change: Callable[[], None]) -> None:
        """The one way to change a finished sweep's array. A job that resumes finds it as it was before."""
        change()

    def recall(self, stage: str) -> Mapping[str, Array] | None:
        """The last state that an earlier attempt kept of a stage that goes by steps, and has no tiles."""
        return None

    def remember(self, stage: str, state: Callable[[], Mapping[str, Array]], *, now: bool = False) -> None:
        """A stage could go on from here. `state` is called only when a save is due, or asked for `now`."""

    def advance(self, seconds: float) -> None:
        """Work that stood for this much of the estimated time is done."""
        if self.watcher:
            self.watcher(seconds)


class Swept(NamedTuple):
    summary: Summary
    arrays: dict[str, Array]
    tiles: list[tuple[Tile, Summary]]
    """Those of the arrays, in no order."""


def run_sweep(name: str, task: TileTask, execution: Execution, seconds: float) -> Swept:
    """Evaluate a whole grid. `seconds` is this sweep's part of the computation's estimate."""
    task = _as_begun(name, task, execution)
    tiling = task.tiling
    stage = f"{name}-{'x'.join(map(str, tiling.extents))}"
    arrays = execution.allocate(stage, task.kept, tiling)
    swept, lock = Swept(Summary(backend="", best={}, counts={}), arrays, []), threading.Lock()

    def count(number: int, summary: Summary) -> None:
        _merge(swept.summary, summary)
        if arrays:
            swept.tiles.append((tiling.tile(number), summary))

    def deliver(number: int, summary: Summary, layers: dict[str, Array]) -> None:
        for key, layer in layers.items():
            arrays[key][tiling.tile(number)] = layer
        with lock:
            count(number, summary)
            execution.advance(seconds / len(tiling))
        execution.record(stage, number, summary)

    saved = set()
    for number, summary in execution.saved(stage):
        saved.add(number)
        count(number, summary)
    execution.advance(seconds * len(saved) / len(tiling))
    execution.map(task, (number for number in range(len(tiling)) if number not in saved), deliver)
    return swept


def _as_begun(name: str, task: TileTask, execution: Execution) -> TileTask:
    """Cut as an earlier attempt cut it, which another machine or release may have done otherwise."""
    for sweep, _, extents in (stage.rpartition("-") for stage in execution.begun()):
        if sweep == name:
            return replace(task, tiling=Tiling(task.tiling.shape, tuple(map(int, extents.split("x")))))
    return task
