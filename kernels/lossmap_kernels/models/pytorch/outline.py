"""What is known of a module without running it: its tensors, and what it takes and gives."""

from dataclasses import dataclass
from typing import Literal

from lossmap_kernels.objective.tensors import Filters, TensorMap

Dtype = Literal["float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool"]
Ending = Literal["sigmoid", "softmax"]
TARGET = "target"
"""The target's key in a batch."""
IGNORED = -100
"""The label that PyTorch's cross-entropy passes over."""


class Strict:
    """A base for data that may come in a request, which must have no unknown field."""

    __pydantic_config__ = {"extra": "forbid"}


@dataclass(frozen=True)
class Variable(Strict):
    """A tensor that may differ between two checkpoints."""

    name: str
    shape: tuple[int, ...]
    role: Literal["weight", "buffer", "variance"] = "weight"
    """A `variance` is the buffer of a BatchNorm layer that must stay positive."""
    aliases: tuple[str, ...] = ()
    """The other names of a tensor that is tied."""
    filters: Filters = Filters()  # noqa: RUF009


@dataclass(frozen=True)
class Feed(Strict):
    """One argument of the module: some columns side by side."""

    columns: tuple[str, ...]
    shape: tuple[int, ...]
    """Of one row."""
    dtype: Dtype
    keyword: str | None = None


@dataclass(frozen=True)
class Outline(Strict):
    tensors: tuple[Variable, ...]
    inputs: tuple[Feed, ...]
    target: Feed | None = None
    output: tuple[int, ...] | None = None
    """The shape of one row's prediction, if the output has one for each row."""
    ending: Ending | None = None
    """The last operation, where that makes the prediction a probability."""
    loss: str | None = None
    """The name of the loss that comes with the module. Without one, the request names it."""
    dtype: Literal["float64", "float32"] = "float32"
    settled: tuple[str, ...] = ()
    """Entries of the state that are part of the architecture, such as masks and counters."""

    def tensor_map(self) -> TensorMap:
        weights = [tensor for tensor in self.tensors if tensor.role == "weight"]
        return TensorMap(
            {tensor.name: tensor.shape for tensor in weights},
            buffers={tensor.name: tensor.shape for tensor in self.tensors if tensor.role != "weight"},
            filters={tensor.name: tensor.filters for tensor in weights},
        )

    def variances(self) -> list[str]:
        return [tensor.name for tensor in self.tensors if tensor.role == "variance"]

    def feeds(self) -> dict[str, Feed]:
        """By their keys in a batch."""
        inputs = {f"input.{k}": feed for k, feed in enumerate(self.inputs)}
        return inputs | ({TARGET: self.target} if self.target else {})

    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for feed in self.inputs for name in feed.columns))
