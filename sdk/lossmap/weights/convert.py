"""Sequential dense models of PyTorch and Keras, as a `network` model with its checkpoint."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from lossmap.weights.checkpoints import as_tensors
from lossmap_kernels.errors import InputError

_TORCH_ACTIVATIONS = {
    "ReLU": "relu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "GELU": "gelu",
    "Softmax": "softmax",
    "LogSoftmax": "softmax",
}
_KERAS_ACTIVATIONS = ("linear", "relu", "sigmoid", "tanh", "gelu", "softmax")


def from_torch(module: Any, features: Sequence[str] | None = None, **fields: Any) -> dict[str, Any]:
    """A `torch.nn.Sequential` or `Linear` as a `model`, with a copy of its weights as they are now.

    It is the module in evaluation mode, so dropout does nothing. `fields` are more fields of the model,
    such as `directions`.
    """
    nn, stack = import_module("torch.nn"), _Stack("from_torch")

    def kind(layer: Any, *names: str) -> str | None:
        # By its `forward`, since a subclass with another may compute anything.
        forward = getattr(type(layer), "forward", None)
        return next((name for name in names if forward is getattr(nn, name).forward), None)

    def leaves(layer: Any, place: str) -> Iterator[tuple[str, Any]]:
        if kind(layer, "Sequential"):
            for k, child in enumerate(layer):
                yield from leaves(child, f"{place}[{k}]")
        else:
            yield f"{place} ({type(layer).__name__})", layer

    for place, layer in leaves(module, "module"):
        if kind(layer, "Linear"):
            if isinstance(layer.weight, nn.parameter.UninitializedParameter):
                raise stack.refusal(place, "has no weights yet. Call the module on some rows first")
            stack.add_dense(place, layer.weight, layer.bias)
        elif name := kind(layer, *_TORCH_ACTIVATIONS):
            exact = getattr(layer, "approximate", "none") == "none"
            if not exact or getattr(layer, "dim", 1) not in (1, -1, None):
                raise stack.refusal(place, f"has the option {layer.extra_repr()}. Use it without")
            stack.add_activation(place, _TORCH_ACTIVATIONS[name])
        elif not kind(layer, "Flatten", "Dropout", "AlphaDropout", "Identity"):
            known = ", ".join(["Linear", *_TORCH_ACTIVATIONS, "Flatten", "Dropout"])
            raise stack.refusal(place, f"is not a layer that lossmap knows. Give a Sequential of {known}")
    return stack.model(features, fields)


def from_keras(model: Any, features: Sequence[str] | None = None, **fields: Any) -> dict[str, Any]:
    """A Keras 3 model that is one chain of layers as a `model`; otherwise like `from_torch`."""
    keras, stack = import_module("keras"), _Stack("from_keras")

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

    def __init__(self, caller: str) -> None:
        self._caller = caller
        self._layers: list[dict[str, Any]] = []
        self._tensors: dict[str, Any] = {}

    def refusal(self, place: str, reason: str) -> InputError:
        return InputError(f"{self._caller}: {place} {reason}.")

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
        tensors = {name: array.copy() for name, array in as_tensors(self._tensors, self._caller).items()}
        if features is not None:
            fields = {"features": [features] if isinstance(features, str) else list(features), **fields}
        return {"kind": "network", "layers": self._layers, "checkpoint": tensors, **fields}
