"""Computing in this process."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from lossmap.arguments import is_function, take_arguments
from lossmap.engine.computation import Computation
from lossmap.engine.model import Sources
from lossmap.landscape import Landscape
from lossmap.progress import Progress, Show, progress_bar
from lossmap.settings import default_settings
from lossmap.tables import as_table
from lossmap.tables.table import NO_DATA
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, NotFoundError, require
from lossmap_kernels.sweep import Execution
from lossmap_kernels.threads import one_thread


def compute(
    data: Any = None, model: Any = None, *, cluster: Any = None, progress: bool | None = None, **fields: Any
) -> Landscape:
    """Evaluate a model's loss on some data over a grid of its parameters.

    >>> land = compute({"x": [0, 1, 2], "y": [1, 3, 5]}, "a + b*x", grid={"a": (0, 2, 21), "b": (0, 4, 41)})
    >>> land.argmin.params
    {'a': 1.0, 'b': 2.0}

    Args:
        data: A dict of arrays, a pandas or Polars frame, or a file's path. An `objective` has none.
            For a network also `(inputs, targets)`, a `Dataset` or a `DataLoader`.
        model: A formula, a Python function, a PyTorch module, or a model of some kind as a dict. Linear in
            the other columns by default.
        cluster: A Dask client or a scheduler's address, to run the tiles on.
        progress: Whether to show a bar. By default a Python function or a module gets one, in a terminal
            or a notebook.
        **fields: Any other field of a request: `grid`, `fixed`, `profile`, `loss`, `descent`, `polish`…
            In `grid`, an axis is `(start, stop, num)`, an array of values, an `Axis`, or None for a range
            around the optimum. `test_data` is a separate test set, in place of `split`. `read` says
            how to read the files among `data` and `test_data`.

    Raises:
        InputError: The message names the field, the cause and the remedy.
    """
    require("Computing here", "scipy")
    settings = default_settings()
    function = None
    if is_function(model) or is_function(fields.get("objective")):
        function, model, fields = _take_function(model, fields)
    data, request, checkpoints, module = take_arguments(data, model, fields, for_server=False)
    function = function or module
    if request.dataset is not None:
        raise InputError("dataset: an upload's id means something only to its server. Pass the data itself.")

    def checkpoint(name: str) -> Mapping[str, Array]:
        if name not in checkpoints:
            raise NotFoundError(
                f"checkpoint: there is no {name!r} here. Give a file's path or a dict of arrays."
            )
        return checkpoints[name]

    if data is None and request.objective is None:
        raise InputError(
            "data: there is none. Give columns by name, a frame or a path, or else an objective."
        )
    table = NO_DATA if data is None else as_table(data, settings)
    computation = Computation(request, Sources(table, settings, checkpoint, function))
    execution = _execution(cluster or settings.scheduler)
    with ExitStack() as stack:
        if function:  # It may not be safe on several threads, and Ctrl-C reaches only this one.
            stack.enter_context(one_thread())
        if progress or (function and progress is None):
            show = stack.enter_context(progress_bar(progress))
            execution.watcher = partial(_watch, show, Progress(computation.estimate.seconds))
            execution.advance(0)
        land = computation.run(execution)
    land._data = None if data is None else table
    return land


def _take_function(model: Any, fields: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """The function, and a model and fields that stand for it in a request."""
    if model is None:
        return fields["objective"], {"kind": "function"}, fields | {"objective": "function"}
    if fields.get("objective") is not None:
        raise InputError("objective: it is itself the loss, in parameters alone, so it takes no model.")
    return model, {"kind": "function"}, fields


def _watch(show: Show, progress: Progress, seconds: float) -> None:
    progress.advance(seconds)
    show("computing", progress.share, progress.seconds_left)


def _execution(cluster: Any) -> Execution:
    if cluster is None:
        return Execution()
    from lossmap.engine.cluster import ClusterExecution

    return ClusterExecution(cluster)
