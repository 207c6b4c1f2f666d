"""How long dense layers take, in seconds of one core or of the GPU.

The rates are constants, not measured at start, because they decide the tiles, and a job that resumes
must find the same ones. A core's lie between AVX2's and AVX-512's; the GPU's are from data sheets.
"""

from dataclasses import dataclass

from lossmap_kernels.models.dense.activations import ACTIVATIONS
from lossmap_kernels.models.dense.layers import DenseNetwork


@dataclass(frozen=True)
class Costs:
    on_gpu: bool
    itemsize: int

    def products(self, multiply_adds: float) -> float:
        return multiply_adds * self.itemsize * (5e-14 if self.on_gpu else 4e-12)

    def passes(self, values: float) -> float:
        return values * self.itemsize * (3e-12 if self.on_gpu else 3e-11)

    def calls(self, calls: float) -> float:
        return calls * (1e-5 if self.on_gpu else 8e-7)

    def row(self, network: DenseNetwork, classifies: bool, first_layer: bool) -> float:
        """One row through the layers and the loss."""
        layers = network.layers
        products = sum(layer.inputs * max(layer.units, 8) for layer in layers[0 if first_layer else 1 :])
        seconds = self.products(products) + self.passes(3 * network.units)
        seconds += self.passes(16 * (layers[-1].units + 1) if classifies else 4 * layers[-1].units)
        if not self.on_gpu:
            wide = self.itemsize == 8
            seconds += sum(layer.units * ACTIVATIONS[layer.activation].seconds[wide] for layer in layers)
        return seconds
