"""PyTorch's losses that are lossmap's own under another name."""

from typing import Any

import numpy as np
from torch import nn

from lossmap.weights.chains import is_plain
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.outline import IGNORED, Outline


def check_criterion(criterion: Any) -> None:
    if isinstance(criterion, type):
        raise InputError(f"loss: {criterion.__name__} is a class. Call it: {criterion.__name__}().")
    if (reduction := getattr(criterion, "reduction", "mean")) in ("sum", "none"):
        raise InputError(f"loss: it has reduction={reduction!r}. Have it give the batch's mean, with 'mean'.")


def title(criterion: Any) -> str:
    """A function's has brackets, so that it passes for none of lossmap's own."""
    if criterion is None or isinstance(criterion, nn.Module):
        return "own loss" if criterion is None else type(criterion).__name__
    name = getattr(criterion, "__name__", "")
    return f"{name}()" if name.isidentifier() else "custom loss"


def same_named_loss(criterion: Any, outline: Outline) -> str | None:
    """A named loss has an accuracy, takes the rows' weights, and lets a dense chain take its faster path."""
    kind, target, output = type(criterion), outline.target, outline.output
    if not (isinstance(criterion, nn.Module) and is_plain(criterion) and target and output is not None):
        return None
    if list(criterion.buffers()):  # Weights of the classes.
        return None
    is_real = np.dtype(target.dtype).kind == "f"
    if kind is nn.CrossEntropyLoss:
        is_usual = (criterion.label_smoothing, criterion.ignore_index, outline.ending) == (0, IGNORED, None)
        return "cross_entropy" if is_usual and not is_real and output[1:] == target.shape else None
    if output != target.shape:
        return None
    is_log_loss = (kind, outline.ending) == (nn.BCEWithLogitsLoss, None)
    return "mse" if kind is nn.MSELoss else "log_loss" if is_log_loss else None
