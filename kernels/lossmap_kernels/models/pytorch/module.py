"""The caller's module as a function of its tensors and a batch, which leaves the module as it was."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.outline import TARGET, Outline
from lossmap_kernels.models.pytorch.session import Tensors
from lossmap_kernels.models.pytorch.state import slots


@dataclass(frozen=True)
class ModuleCall:
    module: Any
    criterion: Callable[[Any, Any], Any] | None = None


class ModuleProgram:
    """The module itself, so that its hooks, ties and control flow all hold."""

    def __init__(self, call: ModuleCall, outline: Outline, still: Tensors, device: Any) -> None:
        """`still` has the tensors that `at` is not given."""
        self._scored = _Scored(call, outline)
        self._still = {name: tensor.clone() for name, tensor in still.items()}  # A module may write to them.
        own = {
            f"network.{name}": each.name for each in outline.tensors for name in (each.name, *each.aliases)
        }
        found = slots(self._scored)
        self._names = {slot: own[slot] for slot in found if slot in own}
        real = getattr(torch, outline.dtype)
        self._settled = {
            slot: tensor.detach().to(device, real if tensor.is_floating_point() else None, copy=True)
            for slot, (_, tensor) in found.items()
            if slot not in own
        }

    def read(self, batch: Tensors) -> Tensors:
        return batch

    def at(self, moving: Tensors) -> Callable[[Tensors], Tensors]:
        state = self._still | moving
        return partial(self._run, self._settled | {slot: state[name] for slot, name in self._names.items()})

    def _run(self, tensors: Tensors, batch: Tensors) -> Tensors:
        copies = {key: value.clone() for key, value in batch.items()}  # For a module that works in place.
        with borrowed(self._scored):
            return torch.func.functional_call(self._scored, tensors, (copies,), tie_weights=False)


@contextmanager
def borrowed(module: Any) -> Iterator[None]:
    """In evaluation mode. Afterwards every layer has its own attributes back, its mode among them."""
    before = [(layer, layer.training, dict(vars(layer))) for layer in module.modules()]
    try:
        for layer, *_ in before:
            layer.training = False  # Some layers' `eval` rewrites their weights.
        yield
    finally:
        for layer, mode, attributes in before:
            layer.training = mode  # A scripted layer keeps it outside its attributes.
            for added in vars(layer).keys() - attributes.keys():
                del vars(layer)[added]
            vars(layer).update(attributes)


class _Scored(nn.Module):
    """The loss is taken inside it, so that one which reads the module's parameters gets the cell's."""

    def __init__(self, call: ModuleCall, outline: Outline) -> None:
        super().__init__()
        self.network, self.criterion, self.has_loss = call.module, call.criterion, bool(outline.loss)
        self.keywords = {key: feed.keyword for key, feed in outline.feeds().items() if key != TARGET}

    def forward(self, batch: Tensors) -> Tensors:
        """Some of `graph.OUTPUTS`. Without a loss, also whether the module gave just one tensor."""
        given = [(keyword, batch[key]) for key, keyword in self.keywords.items() if key in batch]
        positional = [value for keyword, value in given if keyword is None]
        keywords = {keyword: value for keyword, value in given if keyword is not None}
        if not self.has_loss:
            output = self.network(*positional, **keywords)
            return _predicted(output) | {"is_tensor": torch.is_tensor(output)}
        with _Classified() as classified:
            output = self.network(*positional, **keywords)
            loss = self.criterion(output, batch[TARGET]) if self.criterion else _own_loss(output)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            found = f"the shape {tuple(loss.shape)}" if torch.is_tensor(loss) else f"a {type(loss).__name__}"
            raise InputError(f"loss: it gives {found}. Have it give the batch's mean, as one tensor.")
        return _predicted(output) | {"loss": loss.reshape(())} | classified.behind(loss)


def _part(output: Any, name: str) -> Any:
    return output.get(name) if isinstance(output, Mapping) else getattr(output, name, None)


def _predicted(output: Any) -> Tensors:
    """The output itself, its `logits`, or its first part that is no single number."""
    parts = (
        output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else ()
    )
    for candidate in (output, _part(output, "logits"), *parts):
        if isinstance(candidate, torch.Tensor) and candidate.ndim:
            return {"prediction": candidate}
    return {}


def _own_loss(output: Any) -> Any:
    loss = output if isinstance(output, torch.Tensor) and not output.ndim else _part(output, "loss")
    if loss is None:
        raise InputError(
            "loss: the data has no target, and the module's output has no `.loss` of its own. Give "
            "(inputs, targets), name the target, or add the labels that the module needs to each batch."
        )
    return loss


class _Classified(TorchFunctionMode):
    """Watches for a cross-entropy. Its mean is over the labels that count, not over the rows."""

    _last: tuple[Any, Any, Any, Mapping[str, Any]] | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in (functional.cross_entropy, functional.nll_loss) and kwargs.get("reduction") == "mean":
            self._last = result, args[0], args[1], kwargs
        return result

    def behind(self, loss: Any) -> Tensors:
        if self._last is None or self._last[0] is not loss or self._last[2].is_floating_point():
            return {}
        _, logits, labels, options = self._last
        counted, weight = labels != options["ignore_index"], options["weight"]
        shares = counted if weight is None else counted * weight[labels * counted]
        return {"count": shares.sum(), "logits": logits, "labels": torch.where(counted, labels, -1)}
