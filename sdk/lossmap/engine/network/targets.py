"""The loss that a network's last layer suits, and the targets in the form that it takes."""

import numpy as np

from lossmap.schema.network import Layer
from lossmap.schema.request import Loss
from lossmap.tables import Selection
from lossmap.tables.column import Column
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.dense.losses import form_of
from lossmap_kernels.symbolic.losses import LOSSES, LossKind


def network_kind(loss: Loss) -> LossKind:
    kind = LOSSES.get(loss.name)
    if kind is None or form_of(kind) is None:
        taken = listing(name for name, each in LOSSES.items() if form_of(each))
        raise InputError(
            f"loss: {loss.name or 'that'} is for formulas. A network takes {taken}, and a PyTorch module "
            "also a torch.nn loss or a function."
        )
    return kind


def suited_loss(given: Loss | None, last: Layer, target: Column) -> Loss:
    """By default `mse`, as for any model, wherever it can apply."""
    is_text, is_softmax = target.kind == "text", last.activation == "softmax"
    has_classes = is_softmax or (last.units > 1 and target.values.ndim == 1)
    loss = given or Loss(name="cross_entropy" if has_classes else "log_loss" if is_text else "mse")
    if is_softmax and LOSSES[loss.name].target == "probability":
        loss = Loss(name="cross_entropy")  # The same loss, for more than two classes.
    kind = network_kind(loss)
    if kind.target == "class" and last.units == 1:
        raise InputError(
            "loss: cross_entropy and softmax need a unit for each class, but the last layer has one. For two "
            "classes, give that unit a sigmoid and use log_loss."
        )
    if kind.target == "probability" and last.activation not in ("sigmoid", "linear"):
        raise InputError(
            f"loss: {kind.name} needs a probability, which {last.activation} does not give. End the network "
            "with a sigmoid."
        )
    if kind.target == "number" and is_softmax:
        raise InputError(
            f"loss: a network that ends in softmax takes cross_entropy, not {kind.name}. Use that."
        )
    if kind.target == "number" and is_text and last.activation != "sigmoid":
        raise InputError(
            f"target: the column holds text, which {kind.name} cannot subtract from an output. Use log_loss "
            "or cross_entropy."
        )
    return loss


def targets_for(kind: LossKind, units: int, selection: Selection, name: str) -> Array:
    """A value for each output, or a class number for each row."""
    values = selection.columns[name].reshape(len(selection.columns[name]), -1)
    if kind.target == "class":
        return _class_numbers(values, units, selection, name)
    if values.shape[1] != units:
        raise InputError(
            f"target: {kind.name} compares each output with a value, but the last layer has {units:,} units "
            f"and column {name!r} has {values.shape[1]:,} in a row. Make them equal, or for class labels use "
            "cross_entropy."
        )
    return values


def check_class_count(selection: Selection, units: int, name: str) -> None:
    # Text is numbered in sorted order, so with a class missing the others would take wrong numbers.
    if (classes := selection.classes) is not None and len(classes) != units:
        raise InputError(
            f"target: column {name!r} has {len(classes):,} classes ({listing(classes)}), but the last layer "
            f"tells {units:,} apart. Give it a unit for each class, or give the classes as numbers."
        )


def _class_numbers(values: Array, units: int, selection: Selection, name: str) -> Array:
    check_class_count(selection, units, name)
    if values.shape[1] == 1:
        labels = values[:, 0]
        need = (
            f"the last layer's {units:,} units stand for the classes 0 to {units - 1:,}. Number the classes "
            "from 0, and give the layer a unit for each."
        )
        selection.require("target", name, (labels == labels.round()) & (labels >= 0) & (labels < units), need)
        return labels.astype(np.intp)
    one_hot = ((values == 1).sum(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)
    need = f"a two-dimensional target must be one-hot over the {units:,} classes. Give class numbers instead."
    selection.require("target", name, one_hot & (values.shape[1] == units), need)
    return values.argmax(axis=1)
