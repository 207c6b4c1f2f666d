"""The reply as a whole."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

from lossmap.schema.base import Floats, ReplyPart
from lossmap.schema.network_reply import NetworkResult
from lossmap.schema.reply import (
    Argmin,
    BasinMap,
    ConfidenceLevel,
    DescentPath,
    Minimum,
    ModelSummary,
    Note,
    Optimum,
    Run,
)

_AXIS = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "values": {"type": "array", "items": {"type": "number"}}},
    "required": ["name", "values"],
}

# A list on the wire, where order must be plain to see; a dict in Python.
Axes = Annotated[
    dict[str, Floats],
    BeforeValidator(lambda axes: axes if isinstance(axes, dict) else {a["name"]: a["values"] for a in axes}),
    PlainSerializer(lambda axes: [{"name": name, "values": values} for name, values in axes.items()]),
    WithJsonSchema({"type": "array", "items": _AXIS}),
]


class LandscapeFields(ReplyPart):
    """What a `Landscape` holds, without what it can do."""

    axes: Axes
    scales: dict[str, Literal["linear", "log"]]
    """How each axis is spaced."""
    kind: Literal["surface", "slice", "profile"]
    """A `slice` holds other parameters fixed, a `profile` refits them, a `surface` has no others."""
    model: ModelSummary
    loss: Floats | None = None
    """`loss[i][j]` is at the i-th value of the first axis and the j-th of the second. Non-finite cells
    are null in JSON and NaN elsewhere."""
    argmin: Argmin
    descent: list[DescentPath] = []
    test_loss: Floats | None = None
    test_argmin: Argmin | None = None
    accuracy: Floats | None = None
    test_accuracy: Floats | None = None
    profiled: dict[str, Floats] | None = None
    """Each profiled parameter's refitted value at each cell."""
    basins: BasinMap | None = None
    optimum: Optimum | None = None
    minima: list[Minimum] | None = None
    """Each distinct basin, best first."""
    confidence: list[ConfidenceLevel] | None = None
    network: NetworkResult | None = None
    notes: list[Note] = []
    run: Run
