"""The loss that a network's last layer suits, and the targets in the form that it takes."""

from collections.abc import Sequence

import numpy as np

from lossmap.schema.network import Layer
from lossmap.schema.reply import Note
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


def chosen_loss(given: Loss | None, is_softmax: bool, has_spare_outputs: bool, target: Column) -> Loss:
    """By default `mse`, as for any model, wherever it can apply."""
    if given is not None:
        # After a softmax they are the same loss, for more than two classes.
        return Loss(name="cross_entropy") if is_softmax and given.name == "log_loss" else given
    if is_softmax or has_spare_outputs:
        return Loss(name="cross_entropy")
    return Loss(name="log_loss" if target.kind == "text" else "mse")


def dense_loss(given: Loss | None, last: Layer, target: Column) -> Loss:
    is_text, is_softmax = target.kind == "text", last.activation == "softmax"
    loss = chosen_loss(given, is_softmax, last.units > 1 and target.values.ndim == 1, target)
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


def check_labels(selection: Selection, classes: int, name: str, ignored: Sequence[int] = ()) -> None:
    # Text is numbered in sorted order, so with a class missing the others would take wrong numbers.
    if (texts := selection.classes) is not None and len(texts) != classes:
        raise InputError(
            f"target: column {name!r} has {len(texts):,} classes ({listing(texts)}), but the last layer "
            f"tells {classes:,} apart. Give it a unit for each class, or give the classes as numbers."
        )
    labels = selection.columns[name]
    is_class = (labels == labels.round()) & (labels >= 0) & (labels < classes)
    need = (
        f"the last layer's {classes:,} units stand for the classes 0 to {classes - 1:,}. Number the classes "
        "from 0, and give the layer a unit for each."
    )
    selection.require("target", name, is_class | np.isin(labels, ignored), need)


def _class_numbers(values: Array, units: int, selection: Selection, name: str) -> Array:
    if values.shape[1] == 1:
        check_labels(selection, units, name)
        return values[:, 0].astype(np.intp)
    one_hot = ((values == 1).sum(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)
    need = f"a two-dimensional target must be one-hot over the {units:,} classes. Give class numbers instead."
    selection.require("target", name, one_hot & (values.shape[1] == units), need)
    return values.argmax(axis=1)


def note_logits(kind: LossKind, is_linear: bool, selection: Selection) -> None:
    if kind.target == "probability" and is_linear:
        message = f"The last layer has no sigmoid, so {kind.name} reads its output as a logit."
        selection.notes.append(Note(code="logits", message=message))
