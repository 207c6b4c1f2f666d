"""Checking columns and a loss against what a PyTorch module takes and gives."""

from dataclasses import replace
from math import prod

import numpy as np

from lossmap.engine.network.targets import check_labels, chosen_loss, network_kind, note_logits
from lossmap.schema.request import Loss
from lossmap.tables import Selection
from lossmap.tables.column import Column
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.pytorch.outline import IGNORED, Feed, Outline
from lossmap_kernels.symbolic.losses import LossKind


def module_loss(given: Loss | None, outline: Outline, target: Column | None) -> Loss:
    if outline.loss:
        if given:
            raise InputError(f"loss: the model was exported with its own, {outline.loss}. Remove this one.")
        return Loss(formula=outline.loss)
    if outline.output is None or outline.target is None or target is None:
        raise InputError(
            "loss: a named loss needs a target, and an output with an entry for each row. Give a torch.nn "
            "loss or a function of (output, target) instead."
        )
    has_spare_outputs = prod(outline.output) > prod(outline.target.shape)
    loss = chosen_loss(given, outline.ending == "softmax", has_spare_outputs, target)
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
        check_labels(selection, _class_count(output, shape), name, [IGNORED])
    elif prod(output) != prod(shape):
        raise InputError(
            f"target: {kind.name} compares each output with a value, but a row's output has the shape "
            f"{output} and its target {shape}. Make them equal, or for class labels use cross_entropy."
        )
    note_logits(kind, outline.ending is None, selection)


def _class_count(output: tuple[int, ...], shape: tuple[int, ...]) -> int:
    """The classes come first, as PyTorch has them, or last, as a language model has."""
    shape = () if len(output) == 1 == prod(shape) else shape
    places = [k for k, rest in ((0, output[1:]), (-1, output[:-1])) if output and rest == shape]
    if not places or output[places[0]] < 2:
        raise InputError(
            f"target: cross_entropy needs a logit for each class of each label, but a row's output has the "
            f"shape {output} and its target {shape}. For two classes and one logit, use log_loss."
        )
    return output[places[0]]
