"""From a model's layers to a network, and from checkpoints and columns to what it takes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from lossmap.engine.features import feature_names
from lossmap.engine.model import Sources
from lossmap.schema.network import Network
from lossmap.tables import Selection
from lossmap.weights.checkpoints import check_size
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.dense.layers import Dense, DenseNetwork

_JOINED_BYTES = 64 << 20
_NAMING = "Name them 0.weight, 0.bias, 1.weight and so on by dense layer, as lossmap.from_torch does."
_TENSOR = re.compile(r"(0|[1-9][0-9]{0,5})(\.weight|\.bias)")


class Architecture:
    """The network up to any closing softmax, which belongs to the loss and to predictions."""

    def __init__(self, given: Network, taken: Mapping[str, str], sources: Sources) -> None:
        self.given, self.sources, table = given, sources, sources.table
        self.features = feature_names(given.features, table, taken)
        inputs, layers = sum(table.column(name).values[0].size for name in self.features), []
        for k, layer in enumerate(given.layers):
            activation = layer.activation.replace("softmax", "linear")
            layers.append(Dense(k, inputs, layer.units, activation, layer.bias))
            inputs = layer.units
        self.network = DenseNetwork(tuple(layers))
        self.size = self.network.tensors.size
        check_size(self.size, "model.layers", sources.settings)

    def inputs(self, selection: Selection) -> tuple[Array, ...]:
        """The features as matrices; joined where that is cheap, since a batch of one is gathered fastest."""
        matrices = tuple(np.atleast_2d(selection.columns[name].T).T for name in self.features)
        if len(matrices) > 1 and 8 * sum(matrix.size for matrix in matrices) <= _JOINED_BYTES:
            return (np.concatenate(matrices, axis=1),)
        return matrices

    def load(self, checkpoint: str, field: str) -> Array:
        """A checkpoint as the network's vector of weights, if it has just the tensors of its layers."""
        network, tensors = self.network, self.sources.checkpoints(checkpoint)
        named, shapes = _renumbered(tensors, len(network.layers)), network.tensors.shapes
        for layer in network.layers:
            for name, shape in layer.shapes.items():
                if name not in named:
                    no_bias = name == layer.bias and layer.weight in named
                    raise InputError(
                        f"{field}: layer {layer.number} needs a tensor {name!r} of shape {shape}, but the "
                        f"checkpoint has {listing(tensors)}. "
                        + ("Add it, or give the layer 'bias': false." if no_bias else _NAMING)
                    )
                if (found := named[name].shape) != shape:
                    raise InputError(
                        f"{field}: layer {layer.number} needs {name!r} of shape {shape}, but the "
                        f"checkpoint's has shape {found}. {_shape_remedy(layer, shape, found, self.features)}"
                    )
        if extra := [name for name in named if name not in shapes]:
            raise InputError(
                f"{field}: the model's layers have no place for {listing(extra)}. Make the layers match the "
                "checkpoint, or remove those tensors."
            )
        return network.tensors.flatten(named)

    def load_own(self) -> Array | None:
        return self.load(self.given.checkpoint, "model.checkpoint") if self.given.checkpoint else None

    def load_each(self, checkpoints: Sequence[str], field: str) -> dict[str, Array]:
        return {f"{field}[{k}]": self.load(name, f"{field}[{k}]") for k, name in enumerate(checkpoints)}


def _renumbered(tensors: Mapping[str, Array], layers: int) -> Mapping[str, Array]:
    """The state of a PyTorch `Sequential` counts its activations too: 0, 2, 4 are the layers 0, 1, 2."""
    parts = list(filter(None, map(_TENSOR.fullmatch, tensors)))
    numbers = sorted({int(match[1]) for match in parts})
    if len(parts) < len(tensors) or len(numbers) != layers:
        return tensors
    return {f"{numbers.index(int(match[1]))}{match[2]}": tensors[match[0]] for match in parts}


def _shape_remedy(layer: Dense, needed: tuple[int, ...], found: tuple[int, ...], features: list[str]) -> str:
    if found == needed[::-1]:
        return "A weight is outputs × inputs: transpose it."
    if layer.number == 0 and len(found) == 2 == len(needed) and found[0] == needed[0]:
        return (
            f"The features ({listing(features)}) give {layer.inputs:,} inputs: list in model.features the "
            "columns that the network was trained on, in order."
        )
    return "Make the layers' units match the checkpoint."
