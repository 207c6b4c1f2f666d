"""From Python arguments, as `compute` and `Client` take them, to a request."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmap.schema.base import RequestPart
from lossmap.schema.request import Axis, Request
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError

Attached = Mapping[str, Mapping[str, Array]]
"""The tensors of the checkpoints that a request names, by id."""

NO_FUNCTIONS = (
    "model: a Python function is for lossmap.compute alone, since a server never runs a caller's code. Call "
    "compute, with a cluster if need be, or write the model as a formula."
)


def is_function(model: Any) -> bool:
    return callable(model) and not _is_network(model)


def _is_network(model: Any) -> bool:
    return hasattr(model, "state_dict") or hasattr(model, "get_weights")


def build_request(model: Any, fields: Mapping[str, Any]) -> tuple[Request, Attached]:
    """The request without its data."""
    if is_function(model) or is_function(fields.get("objective")):
        raise InputError(NO_FUNCTIONS)
    given = {name: value for name, value in {**fields, "model": model}.items() if value is not None}
    if isinstance(given.get("grid"), Mapping):
        given["grid"] = [_axis(name, axis) for name, axis in given["grid"].items()]
    checkpoints: Attached = {}
    if isinstance(model, Mapping | RequestPart):
        from lossmap.weights.references import with_ids

        given, checkpoints = with_ids(given)
    elif _is_network(model):
        raise InputError(
            f"model: a {type(model).__name__} has to be converted first. Pass lossmap.from_torch(module) or "
            "lossmap.from_keras(model)."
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
