"""A module's computation as plain data, and the checks that one from outside must pass."""

import base64
import binascii
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isfinite, prod
from typing import Any, get_args

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.pytorch.operators import is_allowed
from lossmap_kernels.models.pytorch.outline import Dtype, Outline, Strict

OUTPUTS = ("prediction", "loss", "count", "logits", "labels")
"""The rows' predictions; the batch's mean loss, and how many terms that is a mean of if not one for each
row; and what a cross-entropy compared, with −1 for a label that it ignored."""

FEWEST_ROWS, MOST_ROWS = 2, 4096
"""The batches that a graph is known to hold for. An export takes one row for a special case."""

_WORDS = {
    "dtype": (*get_args(Dtype), "float16", "bfloat16"),
    "float": ("inf", "-inf", "nan"),
    "device": ("own",),
}
_DEEPEST = 3
_MOST_DIMENSIONS = 32


@dataclass(frozen=True)
class Operation(Strict):
    """An argument is JSON's own value, a list of arguments, or an object with one key: `ref` (an earlier
    value's name), `dtype`, `float` (what JSON cannot spell) or `device`."""

    name: str
    op: str
    args: list[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Constant(Strict):
    shape: tuple[int, ...]
    dtype: Dtype
    data: str
    """The values in C order, deflated by zlib, in base64."""

    @classmethod
    def of(cls, array: Array) -> "Constant":
        dtype: Any = array.dtype.name
        return cls(array.shape, dtype, base64.b64encode(zlib.compress(array.tobytes(), 1)).decode())

    @property
    def bytes(self) -> int:
        return prod(self.shape) * np.dtype(self.dtype).itemsize

    def array(self) -> Array:
        try:
            content = zlib.decompressobj().decompress(base64.b64decode(self.data), self.bytes + 1)
            return np.frombuffer(bytearray(content), self.dtype).reshape(self.shape)
        except (binascii.Error, zlib.error, ValueError):
            raise _malformed(f"a constant's data is not that of the shape {self.shape}") from None


@dataclass(frozen=True)
class Graph(Strict):
    """Its operations start from `constants`, the keys of a batch, and `state.<name>` for each tensor."""

    nodes: tuple[Operation, ...]
    outputs: dict[str, str]
    """The name of the value that is each of `OUTPUTS`."""
    constants: dict[str, Constant] = field(default_factory=dict)
    rows: int | None = None
    """The size of a batch, where the module's code was traced for just one."""
    differentiable: bool = True
    """False where the module defines gradients that its operations do not have."""


def state_name(tensor: str) -> str:
    return f"state.{tensor}"


def check_outline(outline: Outline) -> None:
    names = [name for tensor in outline.tensors for name in (tensor.name, *tensor.aliases)]
    if len(set(names)) < len(names) or not any(tensor.role == "weight" for tensor in outline.tensors):
        raise _malformed("it needs weights, each with a name of its own", "outline")
    feeds = outline.feeds()
    if not outline.inputs or not all(feed.columns for feed in feeds.values()):
        raise _malformed("it needs inputs, each with a column or more", "outline")
    shapes = {tensor.name: tensor.shape for tensor in outline.tensors} | {"output": outline.output or ()}
    _check_shapes(shapes | {name: feed.shape for name, feed in feeds.items()}, 1, "outline")
    for tensor in outline.tensors:
        if not tensor.filters.suit(tensor.shape):
            raise _malformed(f"the filters of {tensor.name!r} do not suit its shape", "outline")


def check_graph(graph: Graph, outline: Outline) -> None:
    if refused := dict.fromkeys(node.op[:80] for node in graph.nodes if not is_allowed(node.op)):
        raise InputError(
            f"model.graph: it uses {listing(refused)}, which is not on the list of operators that may be "
            "replayed. Write the module without it, or call lossmap.compute, which runs any module."
        )
    _check_shapes({name: constant.shape for name, constant in graph.constants.items()}, 0, "graph")
    if graph.rows is not None and not 0 < graph.rows < 1 << 24:
        raise _malformed(f"its batch has {graph.rows:,} rows")
    known = {*outline.feeds(), *(state_name(tensor.name) for tensor in outline.tensors)}
    for name, uses in _definitions(graph):
        if unknown := [used for used in uses if used not in known]:
            raise _malformed(f"node {name[:80]!r} reads {unknown[0][:80]!r}, which nothing before it makes")
        if name in known:
            raise _malformed(f"two values are named {name[:80]!r}")
        known.add(name)
    for output, name in graph.outputs.items():
        if output not in OUTPUTS or name not in known:
            raise _malformed(f"the output {output[:80]!r} is unknown, or names no value")
    if (needed := "loss" if outline.loss else "prediction") not in graph.outputs:
        raise _malformed(f"it has no output {needed!r}")


def _definitions(graph: Graph) -> Iterator[tuple[str, list[str]]]:
    """Each value's name, with the names of those that it reads."""
    yield from ((name, []) for name in graph.constants)
    for node in graph.nodes:
        yield node.name, list(_references([*node.args, *node.kwargs.values()], node.name[:80], 0))


def _references(argument: Any, node: str, depth: int) -> Iterator[str]:
    match argument:
        case None | bool() | str():
            pass
        case int() if -(1 << 63) <= argument < 1 << 63:
            pass
        case float() if isfinite(argument):
            pass
        case list() if depth < _DEEPEST:
            for item in argument:
                yield from _references(item, node, depth + 1)
        case {"ref": str(name)} if len(argument) == 1:
            yield name
        case dict() if any(argument == {key: word} for key, words in _WORDS.items() for word in words):
            pass
        case _:
            raise _malformed(f"node {node!r} has an argument of no known form, {str(argument)[:80]}")


def _check_shapes(shapes: dict[str, tuple[int, ...]], least: int, part: str) -> None:
    for name, shape in shapes.items():
        if len(shape) > _MOST_DIMENSIONS or not all(least <= size < 1 << 40 for size in shape):
            raise _malformed(f"{name[:80]!r} has the shape {str(shape)[:80]}", part)


def _malformed(cause: str, part: str = "graph") -> InputError:
    return InputError(f"model.{part}: it is malformed: {cause}. Have lossmap.Client export the module again.")
