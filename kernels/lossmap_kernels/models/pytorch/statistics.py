"""Measuring BatchNorm's statistics at some weights."""

from collections import Counter
from typing import Any

from torch.nn import functional
from torch.overrides import TorchFunctionMode


class Measuring(TorchFunctionMode):
    """Inside it a BatchNorm layer behaves as in training, and its buffers become the means over the batches.

    That is what `torch.optim.swa_utils.update_bn` does, but dropout stays off.
    """

    def __init__(self) -> None:
        super().__init__()
        self._batches = Counter[int]()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.batch_norm and (mean := args[1]) is not None:
            self._batches[id(mean)] += 1
            kwargs = {**kwargs, "training": True, "momentum": 1 / self._batches[id(mean)]}
        return function(*args, **(kwargs or {}))
