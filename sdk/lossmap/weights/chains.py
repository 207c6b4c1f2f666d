"""Telling whether a PyTorch module is nothing but a chain of dense layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from inspect import getattr_static
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from lossmap_kernels.models.pytorch.module import borrowed
from lossmap_kernels.models.pytorch.session import CPU, session

_MOST_LAYERS = 100
_ACTIVATIONS = {
    nn.ReLU: "relu",
    nn.Sigmoid: "sigmoid",
    nn.Tanh: "tanh",
    nn.GELU: "gelu",
    nn.Softmax: "softmax",
    nn.LogSoftmax: "softmax",
}
_PASSED_OVER = (nn.Flatten, nn.Dropout, nn.AlphaDropout, nn.Identity)


@dataclass
class Chain:
    module: Any
    linears: dict[str, Any]
    """By their names in the module."""
    activations: list[str]
    ends_in_logs: bool = False
    """Whether its softmax is a `LogSoftmax`."""

    def layers(self) -> list[dict[str, Any]]:
        pairs = zip(self.linears.values(), self.activations, strict=True)
        return [
            {"units": len(each.weight), "activation": name, "bias": each.bias is not None}
            for each, name in pairs
        ]

    def named_layers(self) -> list[dict[str, Any]]:
        return [layer | {"name": name} for layer, name in zip(self.layers(), self.linears, strict=True)]

    def numbered_names(self) -> dict[str, str]:
        """For each of the module's own names of a tensor, such as `2.bias`, that by dense layer."""
        return {
            own: f"{number}.{own.rpartition('.')[2]}"
            for number, (name, linear) in enumerate(self.linears.items())
            for own, _ in linear.named_parameters(name)
        }

    def gives_own_outputs(self, rows: Any = None, or_their_exponentials: bool = False) -> bool:
        """On these rows, or else on random ones of all sizes."""
        first = next(iter(self.linears.values())).weight
        if rows is None:
            rows = torch.randn(4, first.shape[1], generator=torch.Generator().manual_seed(0))
            rows *= torch.tensor([[0.01], [1], [1], [100]])
        rows = rows.to(first)
        try:
            with session(CPU), borrowed(self.module):
                own, found = self.module(rows.clone()), rows.reshape(len(rows), -1)
                for linear, name in zip(self.linears.values(), self.activations, strict=True):
                    found = functional.linear(found, linear.weight, linear.bias)
                    if name != "linear":
                        found = found.softmax(1) if name == "softmax" else getattr(functional, name)(found)
            own = own.exp() if self.ends_in_logs and or_their_exponentials else own
            rounding = 8 * torch.finfo(found.dtype).eps
            return own.shape == found.shape and torch.allclose(found, own, rounding, rounding)
        except Exception:  # Whatever is amiss, the general path will say.
            return False


def unwrapped(module: Any) -> Any:
    """The module inside what `torch.compile` or `DataParallel` returns."""
    is_parallel = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    inner = module.module if is_parallel else getattr(module, "_orig_mod", None)
    return module if inner is None else unwrapped(inner)


def is_plain(layer: Any) -> bool:
    """Whether calling it runs its class's `forward` and nothing else. A hook may act on rare rows only."""
    everywhere = nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
    return not (everywhere or layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer))


def _is(layer: Any, kind: Any) -> bool:
    # By its `forward`, since a subclass with another may compute anything.
    return getattr_static(type(layer), "forward") is kind.forward and type(layer).__call__ is kind.__call__


def _leaves(layer: Any, name: str) -> Iterator[tuple[str, Any]]:
    if _is(layer, nn.Sequential):
        for key, child in layer._modules.items():  # `named_children` would list a repeated layer once.
            yield from _leaves(child, f"{name}.{key}" if name else key)
    else:
        yield name, layer


def chain_of(module: Any) -> Chain | None:
    """Judged by its parts alone. Each weight must be a parameter of its own, used once."""
    chain = Chain(module, {}, [])
    for name, layer in _leaves(module, ""):
        last = chain.activations[-1] if chain.activations else None
        activation = next((word for kind, word in _ACTIVATIONS.items() if _is(layer, kind)), None)
        is_exact = getattr(layer, "approximate", "none") == "none"
        is_over_units = getattr(layer, "dim", 1) in (1, -1, None)
        if _is(layer, nn.Linear) and last != "softmax":
            chain.linears[name] = layer
            chain.activations.append("linear")
        elif activation and last == "linear" and is_exact and is_over_units:
            chain.activations[-1], chain.ends_in_logs = activation, _is(layer, nn.LogSoftmax)
        elif not any(_is(layer, kind) for kind in _PASSED_OVER):
            return None
    if not all(map(is_plain, module.modules())) or not 0 < len(chain.linears) <= _MOST_LAYERS:
        return None
    used = [
        tensor for each in chain.linears.values() for tensor in (each.weight, each.bias) if tensor is not None
    ]
    is_whole = set(map(id, used)) == set(map(id, module.parameters())) and not list(module.buffers())
    return chain if is_whole and len({tensor.data_ptr() for tensor in used}) == len(used) else None
