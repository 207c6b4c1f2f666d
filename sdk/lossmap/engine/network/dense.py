"""From a model's layers to a network, and from checkpoints and columns to what it takes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmap.engine.features import feature_names
from lossmap.engine.model import Sources
from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.targets import dense_loss, note_logits, targets_for
from lossmap.schema.network import Network
from lossmap.schema.request import Loss
from lossmap.tables import Selection, select
from lossmap.tables.column import Column
from lossmap.weights.checkpoints import check_size
from lossmap_kernels.arrays import Array, declare_lasting, lasting_name
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.dense.activations import softmax
from lossmap_kernels.models.dense.batches import side_by_side
from lossmap_kernels.models.dense.layers import Dense, DenseNetwork
from lossmap_kernels.models.dense.losses import form_of
from lossmap_kernels.models.dense.objective import DenseObjective
from lossmap_kernels.objective import Rows
from lossmap_kernels.objective.network import has_accuracy
from lossmap_kernels.symbolic.losses import LossKind
from lossmap_kernels.threads import check_cancelled

_JOINED_BYTES = 64 << 20
_NAMING = "Name them 0.weight, 0.bias, 1.weight and so on by dense layer, as lossmap.from_torch does."
_TENSOR = re.compile(r"(0|[1-9][0-9]{0,5})(\.weight|\.bias)")


class DenseArchitecture(Architecture):
    """The network up to any closing softmax, which belongs to the loss and to predictions."""

    def __init__(
        self, given: Network, taken: Mapping[str, str], sources: Sources, dtype: str = "float64"
    ) -> None:
        super().__init__(given, sources)
        self._given, self.train, self.dtype, table = given, given.train, dtype, sources.table
        self.features = feature_names(given.features, table, taken)
        inputs, layers = sum(table.column(name).values[0].size for name in self.features), []
        for k, layer in enumerate(given.layers):
            activation = layer.activation.replace("softmax", "linear")
            prefix = f"{k}." if layer.name is None else layer.name and f"{layer.name}."
            bias = f"{prefix}bias" if layer.bias else None
            layers.append(Dense(inputs, layer.units, activation, f"{prefix}weight", bias))
            inputs = layer.units
        self.network = DenseNetwork(tuple(layers))
        self.tensors = self.network.tensors
        check_size(self.tensors.size, "model.layers", sources.settings)

    def _inputs(self, selection: Selection) -> tuple[Array, ...]:
        """The features as matrices; joined where that is cheap, since a batch of one is gathered fastest."""
        matrices = tuple(np.atleast_2d(selection.columns[name].T).T for name in self.features)
        if len(matrices) > 1 and 8 * sum(matrix.size for matrix in matrices) <= _JOINED_BYTES:
            joined, names = np.concatenate(matrices, axis=1), tuple(map(lasting_name, matrices))
            if all(names):
                declare_lasting(joined, names)
            return (joined,)
        return matrices

    def vector(self, tensors: Mapping[str, Array], field: str, is_direction: bool) -> Array:
        network, shapes = self.network, self.tensors.shapes
        has_names = any(layer.name is not None for layer in self._given.layers)
        named = tensors if has_names else _renumbered(tensors, len(network.layers))
        naming = "Give the state_dict of a module like the model." if has_names else _NAMING
        for k, layer in enumerate(network.layers):
            for name, shape in layer.shapes.items():
                if name not in named:
                    no_bias = name == layer.bias and layer.weight in named
                    raise InputError(
                        f"{field}: layer {k} needs a tensor {name!r} of shape {shape}, but the "
                        f"checkpoint has {listing(tensors)}. "
                        + ("Add it, or give the layer 'bias': false." if no_bias else naming)
                    )
                if (found := named[name].shape) != shape:
                    raise InputError(
                        f"{field}: layer {k} needs {name!r} of shape {shape}, but the "
                        f"checkpoint's has shape {found}. {_shape_remedy(k, shape, found, self.features)}"
                    )
        if extra := [name for name in named if name not in shapes]:
            raise InputError(
                f"{field}: the model's layers have no place for {listing(extra)}. Make the layers match the "
                "checkpoint, or remove those tensors."
            )
        return network.tensors.flatten(named)

    def first_weights(self) -> Array:
        assert self.train is not None
        return self.network.initial_weights(self.train.seed if self._given.seed is None else self._given.seed)

    def choose_loss(self, given: Loss | None, target: Column | None) -> Loss:
        if target is None or (given and given.formula):
            raise InputError(
                "loss: nll and a loss of one's own are for formulas and functions, not networks."
            )
        return dense_loss(given, self._given.layers[-1], target)

    def arrays(
        self, selection: Selection, kind: LossKind, target: str | None
    ) -> tuple[tuple[Array, ...], Array]:
        assert target is not None
        last = self._given.layers[-1]
        note_logits(kind, last.activation == "linear", selection)
        return self._inputs(selection), targets_for(kind, last.units, selection, target)

    def objective(self, rows: Rows, kind: LossKind, reference: Array) -> DenseObjective:
        network, form = self.network, form_of(kind)
        assert form is not None
        classifies = has_accuracy(kind, network.layers[-1].activation == "sigmoid", rows.targets)
        if kind.target == "probability":  # The loss is taken from the logits.
            network = network.without_last_activation()
        fields = {"dtype": self.dtype, "size": self.tensors.size, "classifies": classifies}
        return DenseObjective(rows, kind, reference, **fields, network=network, loss=form())

    def description(self) -> dict[str, Any]:
        return {"layers": self._given.layers}

    def outputs(self, weights: Array) -> Array:
        """A value for each row, or a row of them if the last layer has several units."""
        network, last, weights = self.network, self._given.layers[-1], weights.astype(np.float64, copy=False)
        self._check_outputs(last.units)
        inputs = self._inputs(select(self.sources.table, self.features))
        outputs, step = np.empty((len(inputs[0]), last.units)), network.block_rows(1 << 19)
        for start in range(0, len(outputs), step):
            check_cancelled()
            rows = slice(start, start + step)
            joined = side_by_side([part[rows] for part in inputs], "float64")
            with np.errstate(all="ignore"):
                block = network.outputs(np, weights, joined.T)
                outputs[rows] = (softmax(np, block) if last.activation == "softmax" else block).T
        return outputs[:, 0] if last.units == 1 else outputs


def _renumbered(tensors: Mapping[str, Array], layers: int) -> Mapping[str, Array]:
    """The state of a PyTorch `Sequential` counts its activations too: 0, 2, 4 are the layers 0, 1, 2."""
    parts = list(filter(None, map(_TENSOR.fullmatch, tensors)))
    numbers = sorted({int(match[1]) for match in parts})
    if len(parts) < len(tensors) or len(numbers) != layers:
        return tensors
    return {f"{numbers.index(int(match[1]))}{match[2]}": tensors[match[0]] for match in parts}


def _shape_remedy(layer: int, needed: tuple[int, ...], found: tuple[int, ...], features: list[str]) -> str:
    if found == needed[::-1]:
        return "A weight is outputs × inputs: transpose it."
    if layer == 0 and len(found) == 2 == len(needed) and found[0] == needed[0]:
        return (
            f"The features ({listing(features)}) give {needed[1]:,} inputs: list in model.features the "
            "columns that the network was trained on, in order."
        )
    return "Make the layers' units match the checkpoint."
