"""Computing in this process."""

from collections.abc import Mapping
from typing import Any

from lossmap.arguments import build_request
from lossmap.engine.computation import Computation
from lossmap.engine.model import Sources
from lossmap.landscape import Landscape
from lossmap.settings import default_settings
from lossmap.tables import as_table
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, NotFoundError, require
from lossmap_kernels.sweep import Execution


def compute(data: Any, model: Any = None, *, cluster: Any = None, **fields: Any) -> Landscape:
    """Evaluate a model's loss on some data over a grid of its parameters.

    >>> land = compute({"x": [0, 1, 2], "y": [1, 3, 5]}, "a + b*x", grid={"a": (0, 2, 21), "b": (0, 4, 41)})
    >>> land.argmin.params
    {'a': 1.0, 'b': 2.0}

    Args:
        data: A dict of arrays, a pandas or Polars frame, or a file's path.
        model: A formula, or a model of some kind as a dict. Linear in the other columns by default.
        cluster: A Dask client or a scheduler's address, to run the tiles on.
        **fields: Any other field of a request: `grid`, `fixed`, `profile`, `loss`, `descent`, `polish`…
            In `grid`, an axis is `(start, stop, num)`, an array of values, an `Axis`, or None for a range
            around the optimum.

    Raises:
        InputError: The message names the field, the cause and the remedy.
    """
    require("Computing here", "scipy", "llvmlite")
    settings = default_settings()
    request, checkpoints = build_request(model, fields)
    if request.dataset is not None:
        raise InputError("dataset: an upload's id means something only to its server. Pass the data itself.")

    def checkpoint(name: str) -> Mapping[str, Array]:
        if name not in checkpoints:
            raise NotFoundError(
                f"checkpoint: there is no {name!r} here. Give a file's path or a dict of arrays."
            )
        return checkpoints[name]

    table = as_table(data, settings)
    land = Computation(request, Sources(table, settings, checkpoint)).run(
        _execution(cluster or settings.scheduler)
    )
    land._data = table
    return land


def _execution(cluster: Any) -> Execution:
    if cluster is None:
        return Execution()
    from lossmap.engine.cluster import ClusterExecution

    return ClusterExecution(cluster)
