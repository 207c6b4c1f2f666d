"""A Keras model that is one chain of dense layers as the `model` of a request, with its checkpoint."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from lossmap.weights.checkpoints import as_tensors
from lossmap.weights.convert import with_features
from lossmap_kernels.errors import InputError

_ACTIVATIONS = ("linear", "relu", "sigmoid", "tanh", "gelu", "softmax")
_KNOWN = "Dense, Activation, ReLU, Softmax, Flatten and Dropout, with their default options"


def from_keras(model: Any, features: Sequence[str] | None = None, **fields: Any) -> dict[str, Any]:
    """A Keras 3 model that is one chain of layers as a `model`; otherwise like `from_torch`."""
    keras = import_module("keras")
    stack = _Stack(keras)
    for layer in _chain(keras, model):
        stack.add(layer)
    if not stack.layers:
        raise _refusal(model, "has no dense layer. Give one that has")
    # Copies, since the framework's arrays change in place as it goes on training.
    tensors = {name: array.copy() for name, array in as_tensors(stack.tensors, "from_keras").items()}
    return {
        "kind": "network",
        "layers": stack.layers,
        "checkpoint": tensors,
        **with_features(features, fields),
    }


def _refusal(part: Any, reason: str) -> InputError:
    name = getattr(part, "name", "the model")
    return InputError(f"from_keras: {name!r} ({type(part).__name__}) {reason}.")


def _chain(keras: Any, model: Any) -> Iterator[Any]:
    """The layers in order, after the input's."""
    if not isinstance(model, keras.Model):
        raise _refusal(model, "is not a Keras model. Give a keras.Sequential")
    if not model.built:
        raise _refusal(model, "has no weights yet. Start it with keras.Input, or call it on some rows")
    layers = list(model.layers)
    if type(model).call is keras.Sequential.call:
        yield keras.layers.InputLayer(batch_shape=model.input_shape)
    else:
        # A functional model is a chain if each layer is fed by the one before, and the last is its output.
        fed = [getattr(layer, "input", None) for layer in layers[1:]] + list(getattr(model, "outputs", []))
        made = [getattr(layer, "output", False) for layer in layers]
        if not layers or len(fed) != len(made) or any(a is not b for a, b in zip(fed, made, strict=True)):
            raise _refusal(model, "is not one chain of layers. Give a keras.Sequential")
    for layer in layers:
        yield from _chain(keras, layer) if isinstance(layer, keras.Model) else [layer]


class _Stack:
    """Dense layers, each taking the activation that follows it."""

    def __init__(self, keras: Any) -> None:
        self._keras, self._rank = keras, 2
        self.layers: list[dict[str, Any]] = []
        self.tensors: dict[str, Any] = {}

    def add(self, layer: Any) -> None:
        def is_a(name: str) -> bool:
            return type(layer).call is getattr(self._keras.layers, name).call

        if is_a("InputLayer"):
            self._rank = len(layer.batch_shape)
        elif is_a("Flatten") and layer.data_format == "channels_last":
            self._rank = 2
        elif is_a("Dense"):
            self._add_dense(layer)
            self._activate(layer, self._activation_of(layer))
        elif is_a("Activation"):
            self._activate(layer, self._activation_of(layer))
        elif is_a("ReLU") and (layer.max_value, layer.negative_slope, layer.threshold) == (None, 0, 0):
            self._activate(layer, "relu")
        elif is_a("Softmax") and layer.axis in (1, -1):
            self._activate(layer, "softmax")
        elif not (is_a("Dropout") or is_a("Identity")):
            raise _refusal(layer, f"is not a layer that lossmap knows. It knows {_KNOWN}")

    def _add_dense(self, layer: Any) -> None:
        if self._rank > 2 or layer.quantization_mode:
            raise _refusal(layer, "must be unquantised and take flat rows. Put Flatten before it")
        if self.layers and self.layers[-1]["activation"] == "softmax":
            raise _refusal(layer, "follows a softmax, which may only end a network. Remove that")
        number, as_array = len(self.layers), self._keras.ops.convert_to_numpy
        self.layers.append({"units": layer.units, "activation": "linear", "bias": bool(layer.use_bias)})
        self.tensors[f"{number}.weight"] = as_array(layer.kernel).T
        if layer.use_bias:
            self.tensors[f"{number}.bias"] = as_array(layer.bias)

    def _activation_of(self, layer: Any) -> str:
        for name in _ACTIVATIONS:
            if layer.activation is getattr(self._keras.activations, name):
                return name
        found = getattr(layer.activation, "__name__", type(layer.activation).__name__)
        raise _refusal(layer, f"has the activation {found}. Use {', '.join(_ACTIVATIONS)}")

    def _activate(self, layer: Any, name: str) -> None:
        if name == "linear":
            return
        if not self.layers or self.layers[-1]["activation"] != "linear":
            raise _refusal(layer, "does not directly follow a dense layer. Give each one activation at most")
        self.layers[-1]["activation"] = name
