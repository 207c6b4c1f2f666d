"""Where each named tensor lies in the flat vector of weights."""

from collections.abc import Mapping
from math import prod

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray


class TensorMap:
    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        self.spans: dict[str, slice] = {}
        self.size = 0
        for name, shape in shapes.items():
            self.spans[name] = slice(self.size, self.size + prod(shape))
            self.size += prod(shape)

    def split(self, flat: DeviceArray) -> dict[str, DeviceArray]:
        """Views of a flat vector, or of a stack of them along leading dimensions."""
        stack = flat.shape[:-1]
        return {name: flat[..., span].reshape(stack + self.shapes[name]) for name, span in self.spans.items()}

    def flatten(self, tensors: Mapping[str, Array]) -> Array:
        return np.concatenate([tensors[name].ravel() for name in self.shapes])
