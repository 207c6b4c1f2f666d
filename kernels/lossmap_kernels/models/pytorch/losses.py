"""From a batch's outputs to its part of the loss and of the accuracy."""

from typing import Any, NamedTuple

import torch
from torch.nn import functional

from lossmap_kernels.models.pytorch.outline import IGNORED, TARGET
from lossmap_kernels.models.pytorch.session import Tensors
from lossmap_kernels.symbolic.losses import LossKind


class Tally(NamedTuple):
    """Sums over the rows. The loss is `total` over `count`, and the accuracy `right` over `judged`."""

    total: Any
    count: Any
    right: Any = 0.0
    judged: Any = 0.0


def own_tally(outputs: Tensors, rows: int, judges: bool) -> Tally:
    """For the loss that comes with the module. With no label that counts, a batch's mean is NaN."""
    count = float(outputs["count"]) if "count" in outputs else rows
    total = outputs["loss"].double() * count if count else outputs["loss"].new_zeros(())
    if not (judges and "labels" in outputs):
        return Tally(total, count)
    labels = outputs["labels"]
    return Tally(total, count, _is_right(outputs["logits"], labels).sum(), (labels >= 0).sum())


def named_tally(kind: LossKind, ending: str | None, prediction: Any, batch: Tensors, judges: bool) -> Tally:
    """`ending` says whether the prediction is a probability. If not, a log loss reads it as a logit."""
    targets, rows = batch[TARGET], len(prediction)
    if kind.target == "class":
        terms, counted, right = _cross_entropy(prediction, targets, ending == "softmax", judges)
    else:
        prediction, targets = prediction.reshape(rows, -1), targets.reshape(rows, -1).to(prediction.dtype)
        is_chance = ending == "sigmoid"
        if kind.target == "number":
            terms = ((prediction - targets) / (batch["sigma"][:, None] if "sigma" in batch else 1)).square()
        elif is_chance:
            # It would raise at NaN, where the cell should just be not finite.
            terms = functional.binary_cross_entropy(prediction.nan_to_num(), targets, reduction="none")
            terms = terms + 0 * prediction
        else:
            terms = functional.binary_cross_entropy_with_logits(prediction, targets, reduction="none")
        counted, right = torch.ones_like(terms), (prediction > 0.5 * is_chance) == (targets > 0.5)

    def summed(values: Any) -> Any:
        by_row = values.reshape(rows, -1).sum(1, dtype=torch.float64)
        return (by_row * batch["weights"] if "weights" in batch else by_row).sum()

    count = summed(counted)
    return Tally(summed(terms), count, summed(right), count) if judges else Tally(summed(terms), count)


def _cross_entropy(logits: Any, targets: Any, is_chance: bool, judges: bool) -> tuple[Any, Any, Any]:
    """Each label's term, whether it counts, and whether it is right."""
    if targets.shape == logits.shape:  # One-hot, or shares.
        logs = logits.clamp_min(torch.finfo(logits.dtype).tiny).log() if is_chance else logits.log_softmax(1)
        terms = -(logs * targets).sum(1)
        return terms, torch.ones_like(terms), _is_right(logits, targets.argmax(1))
    labels = targets.long().reshape(len(logits)) if logits.ndim == 2 else targets.long()
    if logits.shape[2:] != labels.shape[1:]:  # The classes come last, as a language model has them.
        logits, labels = logits.flatten(0, -2), labels.flatten()
    if is_chance:
        chances = -functional.nll_loss(logits, labels, reduction="none")
        terms = -chances.masked_fill(labels == IGNORED, 1).log()
    else:
        terms = functional.cross_entropy(logits, labels, reduction="none")
    return terms, labels != IGNORED, _is_right(logits, labels) if judges else None


def _is_right(logits: Any, labels: Any) -> Any:
    """The first class wins a tie. `argmax` is slow, so it sees only the labels whose logit is a largest."""
    by_label, flat = logits.movedim(1, -1).reshape(labels.numel(), -1), labels.flatten()
    right = (by_label.gather(1, flat.clamp_min(0)[:, None])[:, 0] == by_label.amax(1)) & (flat >= 0)
    places = right.nonzero()[:, 0]
    right[places] = by_label[places].argmax(1) == flat[places]
    return right.reshape(labels.shape)
