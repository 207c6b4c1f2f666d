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
    keras, rank = import_module("keras"), 2
    layers, tensors = list[dict[str, Any]](), dict[str, Any]()
    for layer in _chain(keras, model):
        last = layers[-1]["activation"] if layers else None
        if _is(layer, keras.layers.InputLayer):
            rank = len(layer.batch_shape)
        elif _is(layer, keras.layers.Flatten) and layer.data_format == "channels_last":
            rank = 2
        elif _is(layer, keras.layers.Dense):
            if rank > 2 or layer.quantization_mode:
                raise _refusal(layer, "must be unquantised and take flat rows. Put Flatten before it")
            if last == "softmax":
                raise _refusal(layer, "follows a softmax, which may only end a network. Remove that")
            tensors[f"{len(layers)}.weight"] = keras.ops.convert_to_numpy(layer.kernel).T
            if layer.use_bias:
                tensors[f"{len(layers)}.bias"] = keras.ops.convert_to_numpy(layer.bias)
            activation = _activation_of(keras, layer)
            layers.append({"units": layer.units, "activation": activation, "bias": bool(layer.use_bias)})
        elif (activation := _activation_of(keras, layer)) != "linear":
            if last != "linear":
                reason = "does not directly follow a dense layer. Give each one activation at most"
                raise _refusal(layer, reason)
            layers[-1]["activation"] = activation
    if not layers:
        raise _refusal(model, "has no dense layer. Give one that has")
    # Copies, since the framework's arrays change in place as it goes on training.
    tensors = {name: array.copy() for name, array in as_tensors(tensors, "from_keras").items()}
    return {"kind": "network", "layers": layers, "checkpoint": tensors, **with_features(features, fields)}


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
    if _is(model, keras.Sequential):
        yield keras.layers.InputLayer(batch_shape=model.input_shape)
    else:
        # A functional model is a chain if each layer is fed by the one before, and the last is its output.
        fed = [getattr(layer, "input", None) for layer in layers[1:]] + list(getattr(model, "outputs", []))
        made = [getattr(layer, "output", False) for layer in layers]
        if not layers or len(fed) != len(made) or any(a is not b for a, b in zip(fed, made, strict=True)):
            raise _refusal(model, "is not one chain of layers. Give a keras.Sequential")
    for layer in layers:
        yield from _chain(keras, layer) if isinstance(layer, keras.Model) else [layer]


def _is(layer: Any, *kinds: Any) -> bool:
    return any(type(layer).call is kind.call for kind in kinds)


def _activation_of(keras: Any, layer: Any) -> str:
    kinds = keras.layers
    if _is(layer, kinds.Dropout, kinds.Identity):
        return "linear"
    if _is(layer, kinds.ReLU) and (layer.max_value, layer.negative_slope, layer.threshold) == (None, 0, 0):
        return "relu"
    if _is(layer, kinds.Softmax) and layer.axis in (1, -1):
        return "softmax"
    if not _is(layer, kinds.Dense, kinds.Activation):
        raise _refusal(layer, f"is not a layer that lossmap knows. It knows {_KNOWN}")
    for name in _ACTIVATIONS:
        if layer.activation is getattr(keras.activations, name):
            return name
    found = getattr(layer.activation, "__name__", type(layer.activation).__name__)
    raise _refusal(layer, f"has the activation {found}. Use {', '.join(_ACTIVATIONS)}")
