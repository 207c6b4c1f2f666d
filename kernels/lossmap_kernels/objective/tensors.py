"""Where each named tensor lies in the flat vector of weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Filters:
    """How a tensor divides into the weights of each output."""

    axis: Literal[0, 1] = 0
    groups: int = 1
    """Of a transposed convolution: each has its own run of axis 0, and its own outputs along axis 1."""

    def suit(self, shape: tuple[int, ...]) -> bool:
        return self == Filters() or (len(shape) > 1 and self.groups > 0 and shape[0] % self.groups == 0)

    def arrange(self, tensor: Array) -> Array:
        """A view with a filter for each index of axes 0 and 2."""
        if self.axis == 0:
            return tensor.reshape(1, 1, len(tensor), -1)
        return tensor.reshape(self.groups, len(tensor) // self.groups, tensor.shape[1], -1)


class TensorMap:
    """Any buffers, such as BatchNorm's statistics, follow the weights. No length or angle counts them."""

    def __init__(
        self,
        weights: Mapping[str, Shape],
        buffers: Mapping[str, Shape] = {},
        filters: Mapping[str, Filters] = {},
    ) -> None:
        self.shapes = {**weights, **buffers}
        self.weight_names, self.buffer_names = list(weights), list(buffers)
        self.filters = {name: filters.get(name, Filters()) for name in weights}
        self.weights = sum(map(prod, weights.values()))
        self.spans: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.spans[name] = slice(self.size, self.size + prod(shape))
            self.size += prod(shape)

    def split(self, flat: DeviceArray) -> dict[str, DeviceArray]:
        """Views of a flat vector, or of a stack of them along leading dimensions."""
        stack = flat.shape[:-1]
        return {name: flat[..., span].reshape(stack + self.shapes[name]) for name, span in self.spans.items()}

    def buffer_span(self, name: str) -> slice:
        """Where a buffer lies among the buffers."""
        return slice(self.spans[name].start - self.weights, self.spans[name].stop - self.weights)

    def flatten(self, tensors: Mapping[str, Array]) -> Array:
        return np.concatenate([tensors[name].ravel() for name in self.shapes])


class Moving(TensorMap):
    """The weights that move, as a flat vector of their own."""

    def __init__(self, whole: TensorMap, names: Iterable[str]) -> None:
        super().__init__({name: whole.shapes[name] for name in names}, filters=whole.filters)
        self.whole = whole

    def gather(self, flat: Array) -> Array:
        """From a whole vector, or a stack of them. If all the weights move, nothing is copied."""
        if self.size == self.whole.weights:
            return flat[..., : self.size]
        return np.concatenate([flat[..., self.whole.spans[name]] for name in self.shapes], axis=-1)

    def scatter(self, part: Array, into: Array) -> Array:
        """The inverse of `gather`, which leaves the rest of `into` as it is."""
        for name, span in self.spans.items():
            into[..., self.whole.spans[name]] = part[..., span]
        return into
