"""A graph's operations, ready to call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import torch
from torch.nn import functional

from lossmap_kernels.errors import InputError, LossmapError
from lossmap_kernels.models.pytorch.graph import Operation
from lossmap_kernels.models.pytorch.operators import GETITEM, SCALAR, is_allowed
from lossmap_kernels.models.pytorch.session import Tensors, failure

BATCH_NORM = "aten._native_batch_norm_legit_no_training.default"


@dataclass(frozen=True)
class Ref:
    name: str


@dataclass(frozen=True)
class GraphStep:
    name: str
    op: str
    call: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def reads(self) -> list[str]:
        return list(_names([*self.args, *self.kwargs.values()]))

    def __call__(self, values: Tensors) -> Any:
        try:
            keywords = {key: _filled(value, values) for key, value in self.kwargs.items()}
            return self.call(*[_filled(value, values) for value in self.args], **keywords)
        except Exception as error:
            subject = f"model.graph: node {self.name[:80]!r} ({self.op}) fails"
            if isinstance(error, LossmapError):
                raise type(error)(f"{subject}: {error}") from None
            raise failure(subject, error) from error


def _names(argument: Any) -> Iterator[str]:
    if isinstance(argument, Ref):
        yield argument.name
    elif isinstance(argument, list):
        for item in argument:
            yield from _names(item)


def _filled(argument: Any, values: Tensors) -> Any:
    if type(argument) is Ref:
        return values[argument.name]
    return [_filled(item, values) for item in argument] if type(argument) is list else argument


def decode(node: Operation, device: Any) -> GraphStep:
    def decoded(argument: Any) -> Any:
        match argument:
            case list():
                return list(map(decoded, argument))
            case {"ref": name}:
                return Ref(name)
            case {"dtype": name}:
                return getattr(torch, name)
            case {"float": text}:
                return float(text)
            case {"device": _}:
                return device
        return argument

    keywords = {key: decoded(value) for key, value in node.kwargs.items()}
    return GraphStep(node.name, node.op, _function(node.op), decoded(node.args), keywords)


def _function(op: str) -> Callable[..., Any]:
    assert is_allowed(op)
    if op in SCALAR:
        return partial(_on_sizes, SCALAR[op])
    if op in _STAND_INS:
        return _STAND_INS[op]
    _, name, overload = op.split(".")
    packet = getattr(torch.ops.aten, name, None)
    if packet is None or overload not in packet.overloads():
        raise InputError(f"model.graph: PyTorch {torch.__version__} has no operator {op[:80]}.")
    schema = getattr(packet, overload)._schema
    # The same names serve TorchScript for lists and texts, and those overloads give no tensor.
    gives_tensors = all("Tensor" in str(result.type) for result in schema.returns) or name.startswith("sym_")
    if schema.is_mutable or not gives_tensors:
        raise InputError(f"model.graph: {op} is no pure function of tensors, so it is not replayed.")
    return getattr(packet, overload)


def _on_sizes(function: Callable[..., Any], *sizes: Any) -> Any:
    if not all(isinstance(size, int | float) and abs(size) < 1 << 63 for size in sizes):
        raise TypeError("it takes only sizes")
    return function(*sizes)


def _one_of(results: Any, place: Any) -> Any:
    if not isinstance(results, list | tuple):
        raise TypeError("its argument has no parts")
    return results[place]


def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, var: Any, _momentum: float, eps: float) -> Any:
    """Through the function that a module calls, so that its statistics are measured in the same way."""
    return (functional.batch_norm(x, mean, var, weight, bias, eps=eps),)


_STAND_INS: dict[str, Callable[..., Any]] = {
    GETITEM: _one_of,
    BATCH_NORM: _batch_norm,
    # Whether a view is possible depends on strides, which differ with the device and the layout.
    "aten.view.default": torch.reshape,
    "aten._unsafe_view.default": torch.reshape,
}
