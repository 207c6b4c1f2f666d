"""Checking columns and a loss against what a PyTorch module takes and gives."""

from dataclasses import replace
from math import prod

import numpy as np

from lossmap.engine.network.targets import check_class_count, network_kind
from lossmap.schema.reply import Note
from lossmap.schema.request import Loss
from lossmap.tables import Selection
from lossmap.tables.column import Column
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.pytorch.outline import IGNORED, Feed, Outline
from lossmap_kernels.symbolic.losses import LossKind


def module_loss(given: Loss | None, outline: Outline, target: Column | None) -> Loss:
    """The default is chosen as for dense layers."""
    if outline.loss:
        if given:
            raise InputError(f"loss: the model was exported with its own, {outline.loss}. Remove this one.")
        return Loss(formula=outline.loss)
    if outline.output is None or outline.target is None or target is None:
        raise InputError(
            "loss: a named loss needs a target, and an output with an entry for each row. Give a torch.nn "
            "loss or a function of (output, target) instead."
        )
    has_classes = outline.ending == "softmax" or prod(outline.output) > prod(outline.target.shape)
    loss = given or Loss(
        name="cross_entropy" if has_classes else "log_loss" if target.kind == "text" else "mse"
    )
    if outline.ending == "softmax" and loss.name == "log_loss":
        return Loss(name="cross_entropy")
    if network_kind(loss).target == "class" and outline.ending == "sigmoid":
        raise InputError("loss: cross_entropy needs logits, but the module ends in a sigmoid. Use log_loss.")
    return loss


def check_feed(feed: Feed, selection: Selection, field: str) -> None:
    width = sum(selection.columns[name][0].size for name in feed.columns)
    if width != prod(feed.shape):
        raise InputError(
            f"{field}: a row of {listing(feed.columns)} has {width:,} values, but the module takes the shape "
            f"{feed.shape}. Give rows like those that it was given before."
        )
    for name in feed.columns if np.dtype(feed.dtype).kind != "f" else ():
        if not np.can_cast((values := selection.columns[name]).dtype, feed.dtype):
            with np.errstate(invalid="ignore"):
                is_exact = values.astype(feed.dtype) == values
            selection.require(field, name, is_exact, f"the module takes {feed.dtype}. Correct it.")


def check_targets(outline: Outline, kind: LossKind, selection: Selection, name: str) -> None:
    assert outline.target is not None
    check_feed(replace(outline.target, columns=(name,)), selection, "target")
    if outline.loss or outline.output is None:
        return
    output, shape = outline.output, outline.target.shape
    if kind.target == "class" and (shape != output or prod(output) == 1):
        _check_labels(output, shape, selection, name)
    elif prod(output) != prod(shape):
        raise InputError(
            f"target: {kind.name} compares each output with a value, but a row's output has the shape "
            f"{output} and its target {shape}. Make them equal, or for class labels use cross_entropy."
        )
    if kind.target == "probability" and outline.ending is None:
        message = f"The module ends in no sigmoid, so {kind.name} reads its output as a logit."
        selection.notes.append(Note(code="logits", message=message))


def _check_labels(output: tuple[int, ...], shape: tuple[int, ...], selection: Selection, name: str) -> None:
    """The classes come first, as PyTorch has them, or last, as a language model has."""
    shape = () if len(output) == 1 == prod(shape) else shape
    classes = 0 if not output else output[0] if output[1:] == shape else output[-1] * (output[:-1] == shape)
    if classes < 2:
        raise InputError(
            f"target: cross_entropy needs a logit for each class of each label, but a row's output has the "
            f"shape {output} and its target {shape}. For two classes and one logit, use log_loss."
        )
    check_class_count(selection, classes, name)
    labels = selection.columns[name]
    is_class = (labels == labels.round()) & (labels >= 0) & (labels < classes)
    need = f"the module's outputs stand for the classes 0 to {classes - 1:,}. Number the classes from 0."
    selection.require("target", name, is_class | (labels == np.int64(IGNORED)), need)
