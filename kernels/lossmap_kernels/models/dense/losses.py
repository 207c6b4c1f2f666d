"""The losses of a network's outputs, which are shaped (…, outputs, rows)."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from lossmap_kernels.arrays import DeviceArray
from lossmap_kernels.models.dense.activations import relu, sigmoid, softmax
from lossmap_kernels.models.dense.batches import Batch
from lossmap_kernels.symbolic.losses import LossKind


class NetworkLoss(ABC):
    threshold = 0.0
    """An output above it stands for the class 1."""

    def sums(self, xp: Any, outputs: DeviceArray, batch: Batch, classifies: bool) -> list[DeviceArray]:
        """The weighted sums over the rows of the loss and, if it classifies, of the right answers.

        The outputs are overwritten.
        """
        terms = [self._right(xp, outputs, batch)] if classifies else []
        terms.insert(0, self._loss(xp, outputs, batch))
        return [batch.weighted(term).sum(axis=-1) for term in terms]

    @abstractmethod
    def _loss(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray: ...

    def _right(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        right = (outputs > self.threshold) == (batch.targets > 0.5)
        return right[..., 0, :] if right.shape[-2] == 1 else right.mean(axis=-2)

    @abstractmethod
    def slope(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        """The derivative of each row's loss by its outputs."""

    @abstractmethod
    def bend(self, xp: Any, outputs: DeviceArray, batch: Batch, change: DeviceArray) -> DeviceArray:
        """How `slope` moves when the outputs move by `change`."""


def _over_outputs(terms: DeviceArray) -> DeviceArray:
    return terms[..., 0, :] if terms.shape[-2] == 1 else terms.sum(axis=-2)


class Squared(NetworkLoss):
    threshold = 0.5

    def _loss(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        outputs -= batch.targets
        if batch.sigma is not None:
            outputs /= batch.sigma
        outputs *= outputs
        return _over_outputs(outputs)

    def slope(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        return self.bend(xp, outputs, batch, outputs - batch.targets)

    def bend(self, xp: Any, outputs: DeviceArray, batch: Batch, change: DeviceArray) -> DeviceArray:
        return 2 * change if batch.sigma is None else 2 * change / batch.sigma / batch.sigma


class LogLoss(NetworkLoss):
    """Of logits z: max(z, 0) − y·z + log(1 + exp(−|z|)), which neither overflows nor cancels."""

    def _loss(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        tail = xp.abs(outputs)
        xp.log1p(xp.exp(xp.negative(tail, out=tail), out=tail), out=tail)
        hit = outputs * batch.targets
        relu(xp, outputs)
        outputs -= hit
        outputs += tail
        return _over_outputs(outputs)

    def slope(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        return sigmoid(xp, outputs.copy()) - batch.targets

    def bend(self, xp: Any, outputs: DeviceArray, batch: Batch, change: DeviceArray) -> DeviceArray:
        return sigmoid(xp, outputs.copy()) * sigmoid(xp, -outputs) * change


class CrossEntropy(NetworkLoss):
    """Of logits z and class y: log(1 + Σ exp(zₖ − z_y)) over the other classes k.

    Keeping the 1 apart keeps the digits of a confident right answer's tiny loss.
    """

    def sums(self, xp: Any, outputs: DeviceArray, batch: Batch, classifies: bool) -> list[DeviceArray]:
        rows = outputs.shape[-1]
        own = batch.targets * rows + xp.arange(rows)
        outputs -= outputs.reshape(*outputs.shape[:-2], 1, -1).take(own, axis=-1)
        return super().sums(xp, outputs, batch, classifies)

    def _loss(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        number = outputs.dtype.type
        outputs += xp.where(_classes(xp, outputs) == batch.targets, number(-np.inf), number(0))
        top = xp.maximum(outputs.max(axis=-2), 0)
        outputs -= top[..., None, :]
        return top + xp.log1p(xp.expm1(-top) + xp.exp(outputs, out=outputs).sum(axis=-2))

    def _right(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        # As with argmax, the first class wins a tie: dead units can leave every logit equal.
        above_zero = np.finfo(outputs.dtype).smallest_normal
        bound = xp.where(_classes(xp, outputs) < batch.targets, 0 * above_zero, above_zero)
        return (outputs < bound).all(axis=-2)

    def slope(self, xp: Any, outputs: DeviceArray, batch: Batch) -> DeviceArray:
        return softmax(xp, outputs.copy()) - (_classes(xp, outputs) == batch.targets)

    def bend(self, xp: Any, outputs: DeviceArray, batch: Batch, change: DeviceArray) -> DeviceArray:
        chances = softmax(xp, outputs.copy())
        return chances * (change - (chances * change).sum(axis=-2, keepdims=True))


def _classes(xp: Any, outputs: DeviceArray) -> DeviceArray:
    return xp.arange(outputs.shape[-2])[:, None]


def form_of(kind: LossKind) -> type[NetworkLoss] | None:
    """The class that computes a loss, if a network can have it."""
    if kind.likelihood == "normal":
        return Squared
    return {"probability": LogLoss, "class": CrossEntropy}.get(kind.target)
