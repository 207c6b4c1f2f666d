"""Models of PyTorch and Keras as the `model` of a request, with their checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

from lossmap.weights.checkpoints import as_tensors
from lossmap.weights.references import Translation
from lossmap_kernels.errors import InputError, require

_KERAS_ACTIVATIONS = ("linear", "relu", "sigmoid", "tanh", "gelu", "softmax")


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
    fields = _with_features(features, fields)
    state = {name: value.cpu().clone() for name, value in state_of(module).items() if hasattr(value, "cpu")}
    if (chain := chain_of(module)) is None or not chain.gives_own_outputs(or_their_exponentials=True):
        return {"kind": "torch", "module": module, "checkpoint": state, **fields}
    numbered = chain.numbered_names()
    tensors = as_tensors(_renamed(state, numbered), "from_torch")
    model = {"kind": "network", "layers": chain.layers(), "checkpoint": tensors, **fields}
    return _DenseChain(model, module, numbered)


def _with_features(features: Sequence[str] | None, fields: dict[str, Any]) -> dict[str, Any]:
    if features is None:
        return fields
    return {"features": [features] if isinstance(features, str) else list(features), **fields}


def from_keras(model: Any, features: Sequence[str] | None = None, **fields: Any) -> dict[str, Any]:
    """A Keras 3 model that is one chain of layers as a `model`; otherwise like `from_torch`."""
    keras, stack = import_module("keras"), _Stack()

    def kind(layer: Any, *names: str) -> str | None:
        return next((name for name in names if type(layer).call is getattr(keras.layers, name).call), None)

    rank = 2
    for layer in _keras_chain(keras, model, stack):
        place = f"layer {layer.name!r} ({type(layer).__name__})"
        if kind(layer, "InputLayer"):
            rank = len(layer.batch_shape)
        elif kind(layer, "Flatten") and layer.data_format == "channels_last":
            rank = 2
        elif kind(layer, "Dense", "Activation"):
            if kind(layer, "Dense"):
                if rank > 2 or layer.quantization_mode:
                    reason = "must be unquantised and take flat rows. Put Flatten before it"
                    raise stack.refusal(place, reason)
                arrays = map(keras.ops.convert_to_numpy, [layer.kernel, layer.bias][: 1 + layer.use_bias])
                stack.add_dense(place, next(arrays).T, next(arrays, None))
            names = (n for n in _KERAS_ACTIVATIONS if layer.activation is getattr(keras.activations, n))
            if (name := next(names, None)) is None:
                found = getattr(layer.activation, "__name__", type(layer.activation).__name__)
                raise stack.refusal(place, f"has the activation {found}. Use {', '.join(_KERAS_ACTIVATIONS)}")
            stack.add_activation(place, name)
        elif kind(layer, "ReLU") and (layer.max_value, layer.negative_slope, layer.threshold) == (None, 0, 0):
            stack.add_activation(place, "relu")
        elif kind(layer, "Softmax") and layer.axis in (1, -1):
            stack.add_activation(place, "softmax")
        elif not kind(layer, "Dropout", "Identity"):
            known = "Dense, Activation, ReLU, Softmax, Flatten and Dropout, with their default options"
            raise stack.refusal(place, f"is not a layer that lossmap knows. It knows {known}")
    return stack.model(features, fields)


def _keras_chain(keras: Any, model: Any, stack: "_Stack") -> Iterator[Any]:
    """The layers in order, after the input's."""
    place = f"the model ({type(model).__name__})"
    if not isinstance(model, keras.Model):
        raise stack.refusal(place, "is not a Keras model. Give a keras.Sequential")
    if not model.built:
        raise stack.refusal(place, "has no weights yet. Start it with keras.Input, or call it on some rows")
    layers = list(model.layers)
    if type(model).call is keras.Sequential.call:
        yield keras.layers.InputLayer(batch_shape=model.input_shape)
    else:
        # A functional model is a chain if each layer is fed by the one before, and the last is its output.
        fed = [getattr(layer, "input", None) for layer in layers[1:]] + list(getattr(model, "outputs", []))
        made = [getattr(layer, "output", False) for layer in layers]
        if not layers or len(fed) != len(made) or any(a is not b for a, b in zip(fed, made, strict=True)):
            raise stack.refusal(place, "is not one chain of layers. Give a keras.Sequential")
    for layer in layers:
        if isinstance(layer, keras.Model):
            yield from _keras_chain(keras, layer, stack)
        else:
            yield layer


class _Stack:
    """Dense layers, each taking the activation that follows it."""

    def __init__(self) -> None:
        self._layers: list[dict[str, Any]] = []
        self._tensors: dict[str, Any] = {}

    def refusal(self, place: str, reason: str) -> InputError:
        return InputError(f"from_keras: {place} {reason}.")

    def add_dense(self, place: str, weight: Any, bias: Any) -> None:
        if self._layers and self._layers[-1]["activation"] == "softmax":
            raise self.refusal(place, "follows a softmax, which may only end a network. Remove that")
        number = len(self._layers)
        self._layers.append({"units": len(weight), "activation": "linear", "bias": bias is not None})
        self._tensors |= {f"{number}.weight": weight} | ({} if bias is None else {f"{number}.bias": bias})

    def add_activation(self, place: str, name: str) -> None:
        if name == "linear":
            return
        if not self._layers or self._layers[-1]["activation"] != "linear":
            reason = "does not directly follow a dense layer. Give each one activation at most"
            raise self.refusal(place, reason)
        self._layers[-1]["activation"] = name

    def model(self, features: Sequence[str] | None, fields: dict[str, Any]) -> dict[str, Any]:
        if not self._layers:
            raise self.refusal("the model", "has no dense layer. Give one that has")
        # Copies, since the framework's arrays change in place as it goes on training.
        tensors = {name: array.copy() for name, array in as_tensors(self._tensors, "from_keras").items()}
        fields = _with_features(features, fields)
        return {"kind": "network", "layers": self._layers, "checkpoint": tensors, **fields}
