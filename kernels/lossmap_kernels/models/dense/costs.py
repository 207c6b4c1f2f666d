"""How long dense layers take, in seconds of one core or of the GPU.

A core's rates are constants, between AVX2's and AVX-512's. A GPU's are measured when it starts.
"""

from dataclasses import dataclass

import numpy as np

from lossmap_kernels.backends.base import Backend
from lossmap_kernels.backends.cuda.launch import CudaBackend
from lossmap_kernels.models.dense.activations import ACTIVATIONS
from lossmap_kernels.models.dense.layers import DenseNetwork

_NUMPY_WORK = 1e-10
"""What a unit of `Program.work` takes within one of NumPy's functions."""


@dataclass(frozen=True)
class Costs:
    itemsize: int
    product: float
    """For a multiplication and an addition."""
    value: float
    """For each of an array's, in one operation."""
    call: float
    activation: float = 1
    """As a multiple of a core's time."""
    card_values: int = 0
    """On a GPU, the most in one array."""

    @classmethod
    def on(cls, backend: Backend, dtype: str) -> "Costs":
        itemsize = np.dtype(dtype).itemsize
        if not isinstance(backend, CudaBackend):
            return cls(itemsize, 4e-12 * itemsize, 3e-11 * itemsize, 8e-7)
        rates = backend.rates
        value, activation = 3 * itemsize * rates.memory, rates.work[dtype] / _NUMPY_WORK
        most = min(1 << 26, backend.card.working_bytes // 8)
        return cls(itemsize, rates.product[dtype], value, rates.launch, activation, most)

    @property
    def on_gpu(self) -> bool:
        return self.card_values > 0

    def row(self, network: DenseNetwork, classifies: bool, first_layer: bool) -> float:
        """One row through the layers and the loss."""
        layers = network.layers
        products = sum(layer.inputs * max(layer.units, 8) for layer in layers[0 if first_layer else 1 :])
        seconds = self.product * products + self.value * 3 * network.units
        seconds += self.value * (16 * (layers[-1].units + 1) if classifies else 4 * layers[-1].units)
        wide = self.itemsize == 8
        activating = sum(layer.units * ACTIVATIONS[layer.activation].seconds[wide] for layer in layers)
        return seconds + self.activation * activating
