"""How long network work takes, in seconds of one core or of the GPU.

The rates are constants, not measured at start, because they decide the tiles, and a job that resumes
must find the same ones. A core's lie between AVX2's and AVX-512's; the GPU's are from data sheets.
"""

from dataclasses import dataclass
from math import prod

from lossmap_kernels.network.activations import ACTIVATIONS
from lossmap_kernels.network.dense import layout_of
from lossmap_kernels.network.objective import NetworkProblem
from lossmap_kernels.network.plane import Blocking
from lossmap_kernels.network.training import Schedule
from lossmap_kernels.threads import cores
from lossmap_kernels.tiles import Tiling, cells_per_tile, fill_extents

_HESSIAN_ROUNDS = 14
"""What Lanczos typically needs in float32; in float64 it needs about twice as many."""


@dataclass(frozen=True)
class Costs:
    problem: NetworkProblem

    @property
    def threads(self) -> int:
        return 1 if self.problem.on_gpu else cores()

    def _products(self, multiply_adds: float) -> float:
        return multiply_adds * self.problem.itemsize * (5e-14 if self.problem.on_gpu else 4e-12)

    def _passes(self, values: float) -> float:
        return values * self.problem.itemsize * (3e-12 if self.problem.on_gpu else 3e-11)

    def _calls(self, calls: float) -> float:
        return calls * (1e-5 if self.problem.on_gpu else 8e-7)

    def _row(self, first_layer: bool) -> float:
        """One row through the layers and the loss."""
        problem, layers = self.problem, self.problem.network.layers
        products = sum(layer.inputs * max(layer.units, 8) for layer in layers[0 if first_layer else 1 :])
        seconds = self._products(products) + self._passes(3 * problem.network.units)
        seconds += self._passes(
            16 * (layers[-1].units + 1) if problem.loss.classifies else 4 * layers[-1].units
        )
        if not problem.on_gpu:
            wide = problem.itemsize == 8
            seconds += sum(layer.units * ACTIVATIONS[layer.activation].seconds[wide] for layer in layers)
        return seconds

    @property
    def _rows(self) -> int:
        return sum(map(len, self.problem.parts.values()))

    def _pass(self, rows: int, times: float) -> float:
        """Wall seconds to take some rows forward (`times` is 1) or forward and back (3, or more)."""
        network, blocks = self.problem.network, -(-rows // self.problem.pass_rows)
        work = times * rows * self._row(True) + self._passes(4 * rows * network.layers[0].inputs)
        work += self._passes(2 * times * blocks * network.layout.size)
        return work / min(self.threads, blocks) + self._calls(blocks * (10 + 4 * times * len(network.layers)))

    def scores(self) -> float:
        return sum(self._pass(len(rows), 1) for rows in self.problem.parts.values())

    def geometry(self, vectors: int) -> float:
        """Drawing, projecting or orthogonalising some vectors, which the host does."""
        return vectors * (1e-4 + 2e-8 * self.problem.network.layout.size)

    def training(self, schedule: Schedule) -> float:
        rows, rule = len(self.problem.train), schedule.optimizer
        step = self._pass(min(rows, schedule.batch_size or rows), 3 if rule.rate else 6)
        passes = {"gd": 3, "momentum": 5, "nesterov": 7}.get(rule.name, 20)
        step += self._passes(2 * passes * self.problem.network.layout.size) + self._calls(passes)
        return schedule.epochs * (schedule.batches(rows) * step + self.scores())

    def hessian(self, count: int) -> tuple[float, int]:
        """The seconds for the top eigenvectors, and the rounds that this assumes."""
        rounds = min(
            _HESSIAN_ROUNDS * self.problem.itemsize // 4, -(-self.problem.network.layout.size // count)
        )
        return rounds * (self._pass(len(self.problem.train), 2 + 3 * count) + self.geometry(count)), rounds

    def sweep(self, shape: tuple[int, ...], workers: int) -> tuple[Tiling, float]:
        """The tiles for some workers, and the wall seconds on this machine."""
        problem, blocking, cells = self.problem, Blocking.of(self.problem, len(shape)), prod(shape)
        layers, blocks = problem.network.layers, -(-self._rows // blocking.rows)
        calls = (4 + 4 * len(layers)) / min(blocking.stack, shape[-1]) + 20 / min(blocking.run, shape[-1])
        cell = self._rows * self._row(False) + blocks * self._passes(4 * layout_of(layers[1:]).size)
        cell += blocks * self._calls(calls) + self._calls(0.05 * len(layers))
        first = self._rows * self._products((len(shape) + 1) * layers[0].inputs * max(layers[0].units, 8))
        # Each tile repeats the first-layer products that could not be held, so it must be large beside them.
        repeated = first * max(0, 1 - blocking.held / blocks)
        fewest = min(int(10 * repeated / cell), -(-cells // workers))
        # And it reads the held ones from memory, which a dozen cells repay.
        fewest = max(fewest, min(13, int(0.5 / cell), cells // (8 * workers)))
        size = max(
            cells_per_tile(cells, cells * cell, workers), fewest, blocking.stack if problem.on_gpu else 1
        )
        tiling = Tiling(shape, fill_extents(shape, min(size, 1 << 18)))
        return tiling, (cells * cell + first + len(tiling) * repeated) / min(self.threads, len(tiling))
