"""A PyTorch module as the `model` of a request, with its checkpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

from lossmap.weights.checkpoints import as_tensors
from lossmap.weights.references import Translation
from lossmap_kernels.errors import InputError, require


class _DenseChain(dict[str, Any]):
    """A `network` model that remembers its module, for a request that needs more than its layers."""

    def __init__(self, model: dict[str, Any], module: Any, numbered: dict[str, str]) -> None:
        super().__init__(model)
        self._module, self._numbered = module, numbered

    @property
    def translation(self) -> Translation:
        return Translation(lambda tensors, _: _renamed(tensors, self._numbered))

    def as_module(self) -> dict[str, Any]:
        own = {number: name for name, number in self._numbered.items()}
        model = {name: value for name, value in self.items() if name != "layers"} | {"module": self._module}
        if isinstance(model.get("checkpoint"), Mapping):
            model["checkpoint"] = _renamed(model["checkpoint"], own)
        return model


def _renamed(tensors: Mapping[str, Any], names: Mapping[str, str]) -> Mapping[str, Any]:
    return {names[name]: value for name, value in tensors.items()} if set(tensors) == set(names) else tensors


def from_torch(module: Any, features: Sequence[str] | None = None, **fields: Any) -> dict[str, Any]:
    """Any `torch.nn.Module` as a `model`, with a copy of its weights as they are now.

    It is the module in evaluation mode, so dropout does nothing. `fields` are more fields of the model,
    such as `directions`. A plain chain of dense layers becomes `layers`, which need no PyTorch.
    """
    require("from_torch", "torch", extra="torch")
    from lossmap.weights.chains import chain_of, unwrapped
    from lossmap_kernels.models.pytorch.state import state_of, variables

    if not hasattr(module, "named_modules"):
        raise InputError(f"from_torch: a {type(module).__name__} is no torch.nn.Module. Give one.")
    variables(module := unwrapped(module))  # It refuses a module that has no weights.
    fields = with_features(features, fields)
    state = {name: value.cpu().clone() for name, value in state_of(module).items() if hasattr(value, "cpu")}
    if (chain := chain_of(module)) is None or not chain.gives_own_outputs(or_their_exponentials=True):
        return {"kind": "torch", "module": module, "checkpoint": state, **fields}
    numbered = chain.numbered_names()
    tensors = as_tensors(_renamed(state, numbered), "from_torch")
    model = {"kind": "network", "layers": chain.layers(), "checkpoint": tensors, **fields}
    return _DenseChain(model, module, numbered)


def with_features(features: Sequence[str] | None, fields: dict[str, Any]) -> dict[str, Any]:
    if features is None:
        return fields
    return {"features": [features] if isinstance(features, str) else list(features), **fields}
