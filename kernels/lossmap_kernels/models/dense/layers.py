"""Dense layers at one set of weights: outputs, gradient and Hessian-vector products."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.models.dense.activations import ACTIVATIONS
from lossmap_kernels.models.dense.batches import Batch
from lossmap_kernels.models.dense.losses import NetworkLoss
from lossmap_kernels.objective.tensors import TensorMap
from lossmap_kernels.threads import once

Tensors = Mapping[str, DeviceArray]


@dataclass(frozen=True)
class Dense:
    inputs: int
    units: int
    activation: str
    weight: str
    bias: str | None
    """The names of its tensors."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        bias = {self.bias: (self.units,)} if self.bias else {}
        return {self.weight: (self.units, self.inputs), **bias}

    def affine(self, xp: Any, tensors: Tensors, inputs: DeviceArray, out: DeviceArray = None) -> DeviceArray:
        """W·h + b, for one set of tensors or a stack of them."""
        z = xp.matmul(tensors[self.weight], inputs, out=out)
        if self.bias:
            z += tensors[self.bias][..., None]
        return z

    def pull_back(self, xp: Any, delta: DeviceArray, inputs: DeviceArray, into: Tensors) -> None:
        """Write the derivatives by this layer's tensors, given those by its z."""
        xp.matmul(delta, inputs.swapaxes(-1, -2), out=into[self.weight])
        if self.bias:
            into[self.bias][...] = delta.sum(axis=-1)


def tensors_of(layers: Sequence[Dense]) -> TensorMap:
    return TensorMap({name: shape for layer in layers for name, shape in layer.shapes.items()})


@dataclass(frozen=True)
class DenseNetwork:
    layers: tuple[Dense, ...]

    @once
    def tensors(self) -> TensorMap:
        return tensors_of(self.layers)

    @once
    def units(self) -> int:
        return sum(layer.units for layer in self.layers)

    def without_last_activation(self) -> "DenseNetwork":
        return DenseNetwork((*self.layers[:-1], replace(self.layers[-1], activation="linear")))

    def block_rows(self, values: int) -> int:
        """The rows that have about so many inputs and activations; more, within reason, if that is too few
        for a matrix product to run well."""
        width = self.layers[0].inputs + self.units
        return max(values // width, min(256, -(-4 * values // width)))

    def initial_weights(self, seed: int) -> Array:
        """Uniform within ±1/√inputs, the rule of `torch.nn.Linear`."""
        weights = np.random.RandomState([seed, 0]).uniform(-1, 1, self.tensors.size)
        tensors = self.tensors.split(weights)
        for layer in self.layers:
            for name in layer.shapes:
                tensors[name] *= layer.inputs**-0.5
        return weights

    def outputs(self, xp: Any, weights: DeviceArray, inputs: DeviceArray) -> DeviceArray:
        tensors = self.tensors.split(weights)
        for layer in self.layers:
            inputs = ACTIVATIONS[layer.activation].apply(xp, layer.affine(xp, tensors, inputs))
        return inputs

    def _trace(
        self, xp: Any, tensors: Tensors, inputs: DeviceArray
    ) -> tuple[list[DeviceArray], list[DeviceArray]]:
        """Each layer's z; and each one's input, followed by the last one's output."""
        zs, hs = [], [inputs]
        for layer in self.layers:
            zs.append(layer.affine(xp, tensors, hs[-1]))
            hs.append(ACTIVATIONS[layer.activation].apply(xp, zs[-1].copy()))
        return zs, hs

    def gradient(self, xp: Any, weights: DeviceArray, loss: NetworkLoss, batch: Batch) -> DeviceArray:
        """Of the weighted sum of the rows' losses."""
        tensors, gradient = self.tensors.split(weights), xp.empty_like(weights)
        into = self.tensors.split(gradient)
        zs, hs = self._trace(xp, tensors, batch.inputs)
        delta = batch.weighted(loss.slope(xp, hs[-1], batch))
        for k, layer in reversed(list(enumerate(self.layers))):
            if slope := ACTIVATIONS[layer.activation].slope:
                delta *= slope(xp, zs[k], hs[k + 1])
            layer.pull_back(xp, delta, hs[k], into)
            if k:
                delta = tensors[layer.weight].T @ delta
        return gradient

    def hessian_times(
        self, xp: Any, weights: DeviceArray, loss: NetworkLoss, vectors: DeviceArray, batch: Batch
    ) -> DeviceArray:
        """The derivative of `gradient` along each of a stack of vectors (Pearlmutter's method).

        A name that starts with `d_` is the derivative, along the vectors, of the name that follows.
        """
        tensors, d_tensors = self.tensors.split(weights), self.tensors.split(vectors)
        zs, hs = self._trace(xp, tensors, batch.inputs)
        slopes: list[DeviceArray] = []
        d_zs: list[DeviceArray] = []
        d_hs: list[DeviceArray] = [None]
        for k, layer in enumerate(self.layers):
            slope = ACTIVATIONS[layer.activation].slope
            slopes.append(slope(xp, zs[k], hs[k + 1]) if slope else 1)
            d_zs.append(layer.affine(xp, d_tensors, hs[k]))
            if k:
                d_zs[k] += tensors[layer.weight] @ d_hs[k]
            d_hs.append(d_zs[k] * slopes[k])

        products = xp.empty_like(vectors)
        into = self.tensors.split(products)
        upstream = batch.weighted(loss.slope(xp, hs[-1], batch))
        d_upstream = batch.weighted(loss.bend(xp, hs[-1], batch, d_hs[-1]))
        for k, layer in reversed(list(enumerate(self.layers))):
            delta, d_delta = upstream * slopes[k], d_upstream * slopes[k]
            if bend := ACTIVATIONS[layer.activation].bend:
                d_delta += upstream * bend(xp, zs[k], hs[k + 1]) * d_zs[k]
            layer.pull_back(xp, d_delta, hs[k], into)
            if k:
                into[layer.weight] += delta @ d_hs[k].swapaxes(-1, -2)
                upstream = tensors[layer.weight].T @ delta
                d_upstream = tensors[layer.weight].T @ d_delta
                d_upstream += d_tensors[layer.weight].swapaxes(-1, -2) @ delta
        return products
