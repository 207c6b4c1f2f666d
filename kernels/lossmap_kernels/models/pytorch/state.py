"""A module's tensors: which of them are its state, which are tied, and where their filters lie."""

from collections import defaultdict
from typing import Any

from torch import jit, nn

from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.outline import Variable
from lossmap_kernels.objective.tensors import Filters

_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def slots(module: Any, repeats: bool = False) -> dict[str, tuple[Any, Any]]:
    """Each parameter and buffer by name, with its layer. A layer used twice has two names, with `repeats`."""
    return {
        name: (layer, tensor)
        for prefix, layer in module.named_modules(remove_duplicate=not repeats)
        for members in (layer.named_parameters, layer.named_buffers)
        for name, tensor in members(prefix, recurse=False, remove_duplicate=False)
    }


def variables(module: Any) -> tuple[Variable, ...]:
    """The real-valued parameters and saved buffers. A buffer with infinities is a mask, and no state."""
    found, saved = slots(module, repeats=True), module.state_dict(keep_vars=True)
    names = defaultdict(list)
    for name, (_, tensor) in found.items():
        is_weight = isinstance(tensor, nn.Parameter)
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise InputError(f"model: {name!r} has no weights yet. Load them, or call the module first.")
        if is_weight and not tensor.is_floating_point():
            raise InputError(f"model: {name!r} has the type {tensor.dtype}. Use a module with real weights.")
        is_state = is_weight or (name in saved and tensor.is_floating_point() and tensor.isfinite().all())
        if is_state and tensor.numel():
            names[tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()].append(name)
    tensors = tuple(_variable(*found[name], name, aliases) for name, *aliases in names.values())
    if not any(tensor.role == "weight" for tensor in tensors):
        raise InputError(f"model: the {type(module).__name__} has no parameters. Give a module that has.")
    return tensors


def state_of(module: Any) -> dict[str, Any]:
    """Its `state_dict`, and any parameter that a hook has left out of that."""
    weights = {name: tensor.detach() for name, tensor in module.named_parameters()}
    return {**module.state_dict(), **weights}


def _variable(layer: Any, tensor: Any, name: str, aliases: list[str]) -> Variable:
    role: Any = "weight" if isinstance(tensor, nn.Parameter) else "buffer"
    if isinstance(layer, nn.modules.batchnorm._BatchNorm) and tensor is layer.running_var:
        role = "variance"
    if isinstance(layer, jit.ScriptModule) and name.endswith("running_var"):
        raise InputError(
            f"model: TorchScript hides how {name!r} is used, so its statistics cannot follow the weights. "
            "Give the module that it was compiled from."
        )
    filters = Filters()
    if tensor.ndim > 1 and isinstance(layer, _TRANSPOSED):
        filters = Filters(1, layer.groups)
    elif tensor.ndim > 1 and type(layer).__name__ == "Conv1D":  # GPT-2's dense layer: inputs × outputs.
        filters = Filters(1)
    return Variable(name, tuple(tensor.shape), role, tuple(aliases), filters)
