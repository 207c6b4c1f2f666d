"""Taking a loss at the knots of an interpolant. Where that is long work, it is a sweep like any other."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.sweep import Execution, TileTask, run_sweep
from lossmap_kernels.tiles import Method, Tile, Tiling, cut

_LONG_SECONDS = 1


@dataclass(frozen=True)
class _KnotSweep:
    method: Method
    axes: list[Array]
    backend: str

    @property
    def layers(self) -> dict[str, str]:
        return {"knots": "float64"}

    def evaluate(self, tile: Tile) -> dict[str, DeviceArray]:
        return {"knots": self.method.evaluate(cut(self.axes, tile))["loss"]}


def losses_on(method: Method, axes: list[Array], backend_name: str) -> Array:
    """In the host's memory."""
    backend = get_backend(backend_name)
    with backend.session():
        return backend.to_host(method.evaluate(axes)["loss"])


@dataclass
class KnotWork:
    """A cluster shares long work, and a job saves it and shows its progress."""

    execution: Execution
    name: str
    pace: float = 1
    """The estimate's seconds for each of one thread."""
    seconds: float = 0
    """Of the estimate, that it has stood for."""

    def losses(self, method: Method, axes: list[Array], backend: str, identity: bytes) -> Array:
        """A job that resumes takes saved tiles only of the same knots and the same `identity`."""
        if method.seconds < _LONG_SECONDS:
            return losses_on(method, axes, backend)
        extents = method.extents(method.seconds, self.execution.workers, get_backend(backend).tile_cells)
        task = TileTask(_KnotSweep(method, axes, backend), Tiling(method.shape, extents))
        digest = sha256(np.concatenate([method.shape, *axes]).tobytes() + identity).hexdigest()[:12]
        self.seconds += self.pace * method.seconds
        swept = run_sweep(f"{self.name}-{digest}", task, self.execution, self.pace * method.seconds)
        return swept.arrays["knots"]
