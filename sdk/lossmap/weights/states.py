"""Checking a checkpoint against the outline of a PyTorch module."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing
from lossmap_kernels.models.pytorch.outline import Outline

_COUNTER = "num_batches_tracked"
_AVERAGED = "n_averaged"
"""What an `AveragedModel` keeps beside the module that it wraps."""


def conformed(
    tensors: Mapping[str, Array], outline: Outline, field: str, is_direction: bool = False
) -> dict[str, Array]:
    """Each of the outline's tensors under its first name. A direction may leave out the buffers."""
    found, lacking = {}, []
    for each in outline.tensors:
        names = [name for name in (each.name, *each.aliases) if name in tensors]
        if not names and is_direction and each.role != "weight":
            found[each.name] = np.zeros(each.shape, np.float32)
        elif not names:
            lacking.append(each.name)
        else:
            found[each.name] = _one_of(tensors, names, each.shape, field)
            if each.role == "variance" and not is_direction and found[each.name].min() < 0:
                raise InputError(
                    f"{field}: the variance {each.name!r} is negative. Use a module's own state."
                )
    known = {*outline.settled, *(name for each in outline.tensors for name in (each.name, *each.aliases))}
    extra = [name for name in tensors if name not in known]
    if lacking or extra:
        faults = [f"lacks {listing(lacking, 4)}"] * bool(lacking)
        faults += [f"has {listing(extra, 4)}, for which the module has no place"] * bool(extra)
        raise InputError(
            f"{field}: it {', and '.join(faults)}. Give the state_dict of a module like the model."
        )
    return found


def _one_of(tensors: Mapping[str, Array], names: list[str], shape: tuple[int, ...], field: str) -> Array:
    first = tensors[names[0]]
    if first.shape != shape:
        raise InputError(
            f"{field}: {names[0]!r} has the shape {first.shape}, and the module's has {shape}. Give the "
            "state_dict of a module like the model."
        )
    if untied := [name for name in names[1:] if not np.array_equal(tensors[name], first)]:
        raise InputError(
            f"{field}: the module ties {names[0]!r} to {untied[0]!r}, but here they differ. Tie them."
        )
    return first


def without_settled(
    tensors: Mapping[str, Any], field: str, outline: Outline, own: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Without the masks and counters, which stay as in the module's `own` state and so must agree with it."""
    tensors = _unprefixed(tensors, own)
    for name in set(outline.settled) & set(tensors):
        if hasattr(own[name], "detach") and not name.endswith(_COUNTER):
            theirs, ours = (_plain(state[name]) for state in (tensors, own))
            if not np.array_equal(theirs, ours, equal_nan=True):
                raise InputError(
                    f"{field}: its {name!r} differs from the module's, and holds no real numbers that could "
                    "be interpolated. Use checkpoints that agree in it."
                )
    return {name: value for name, value in tensors.items() if name not in outline.settled}


def _unprefixed(tensors: Mapping[str, Any], own: Mapping[str, Any]) -> Mapping[str, Any]:
    """A wrapper such as DataParallel, torch.compile or Lightning's puts its own word before every name."""
    if _AVERAGED not in own:
        tensors = {name: value for name, value in tensors.items() if name != _AVERAGED}
    parts = str(next(iter(tensors), "")).split(".")
    for prefix in accumulate((f"{part}." for part in parts[:-1]), initial=""):
        inner = {str(name).removeprefix(prefix): value for name, value in tensors.items()}
        if inner.keys() & own.keys() and all(str(name).startswith(prefix) for name in tensors):
            return inner
    return tensors


def _plain(tensor: Any) -> Array:
    return tensor.detach().cpu().double().numpy() if hasattr(tensor, "detach") else np.asarray(tensor, float)
