"""From Python arguments, as `compute` and `Client` take them, to a request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lossmap.schema.base import ReplyPart, RequestPart
from lossmap.schema.request import Axis, Request
from lossmap.settings import default_settings
from lossmap.tables.batches import Batched, followed_by, is_array, is_batched, read_any
from lossmap.tables.sources import each_with_reading
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError

Attached = Mapping[str, Mapping[str, Array]]
"""The tensors of the checkpoints that a request names, by id."""

NO_FUNCTIONS = (
    "model: a Python function is for lossmap.compute alone, since a server never runs a caller's code. Call "
    "compute, with a cluster if need be, or write the model as a formula."
)


class Given(NamedTuple):
    data: Any
    """As it came, unless it had to be read: then a table."""
    request: Request
    checkpoints: Attached
    module: Any = None
    """What runs a PyTorch module in this process."""


def is_function(model: Any) -> bool:
    return callable(model) and not (_is_module(model) or hasattr(model, "get_weights"))


def _is_module(model: Any) -> bool:
    """A Keras model may be a PyTorch module underneath, but takes its weights from elsewhere."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return hasattr(model, "named_modules") and "keras" not in packages


def take_arguments(
    data: Any, model: Any, fields: Mapping[str, Any], for_server: bool, predicts: bool = False
) -> Given:
    fields, module = dict(fields), _module_model(model, data, fields)
    data, test_data = each_with_reading([data, fields.pop("test_data", None)], fields.pop("read", None))
    if module is None and test_data is None and not is_batched(data):
        return Given(data, *build_request(model, fields))
    if fields.get("objective") is not None:
        raise InputError("objective: it is itself the loss, in parameters alone, so it takes no data.")
    if data is None or isinstance(data, ReplyPart):
        raise InputError(
            "data: a module is tried on its rows first, and test_data is joined to them. Give the data "
            "itself, not an upload: a server is sent only what it lacks."
        )
    batched = read_any((data,) if is_array(data) else data, default_settings(), has_target=not predicts)
    if test_data is not None:
        batched = _with_test_rows(batched, test_data, fields)
    if module is None:
        return Given(batched.table, *build_request(model, fields))
    from lossmap.modules.description import describe

    found = describe(module, batched, fields, exports=for_server, predicts=predicts)
    return Given(batched.table, *build_request(found.model, found.fields, found.translation), found.call)


def _module_model(model: Any, data: Any, fields: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The model as a dict that has the `module`, if the module itself has to be looked at."""
    if _is_module(model):
        return {"module": model}
    if hasattr(model, "as_module"):  # A dense chain from `from_torch`.
        directions = model.get("directions") or fields.get("directions")
        names_tensors = isinstance(directions, Mapping) and directions.get("parameters")
        needs_module = is_batched(data) or callable(fields.get("loss")) or names_tensors
        return model.as_module() if needs_module else None
    return model if isinstance(model, Mapping) and _is_module(model.get("module")) else None


def _with_test_rows(batched: Batched, test_data: Any, fields: dict[str, Any]) -> Batched:
    if fields.get("split") is not None:
        raise InputError("test_data: the request has 'split' too. Give one of them.")
    test = read_any(test_data, default_settings()).table
    fields["split"] = {"last": test.rows}
    return replace(batched, table=followed_by(batched.table, test))


def build_request(model: Any, fields: Mapping[str, Any], translation: Any = None) -> tuple[Request, Attached]:
    """The request without its data."""
    if is_function(model) or is_function(fields.get("objective")):
        raise InputError(NO_FUNCTIONS)
    if callable(fields.get("loss")):
        raise InputError(
            "loss: a function or a torch.nn loss goes with a PyTorch module. Give the module itself as the "
            "model, or give the loss as a name or a formula."
        )
    given = {name: value for name, value in {**fields, "model": model}.items() if value is not None}
    if isinstance(given.get("grid"), Mapping):
        given["grid"] = [_axis(name, axis) for name, axis in given["grid"].items()]
    checkpoints: Attached = {}
    if isinstance(model, Mapping | RequestPart):
        from lossmap.weights.references import Translation, with_ids

        given, checkpoints = with_ids(given, translation or getattr(model, "translation", Translation()))
    elif hasattr(model, "get_weights"):
        raise InputError(
            f"model: a {type(model).__name__} has to be converted first. Pass lossmap.from_keras(model)."
        )
    return Request.parse(given), checkpoints


def _axis(name: str, axis: Any) -> dict[str, Any]:
    if axis is None:
        return {"name": name}
    if isinstance(axis, Axis):
        axis = axis.model_dump()
    if isinstance(axis, Mapping):
        return {**axis, "name": name}
    if isinstance(axis, tuple):
        if len(axis) not in (3, 4):
            raise InputError(f"grid: give axis {name!r} as (start, stop, num), or its values as a list.")
        return {"name": name, **dict(zip(("start", "stop", "num", "scale"), axis, strict=False))}
    return {"name": name, "values": np.asarray(axis, dtype=object).tolist()}
