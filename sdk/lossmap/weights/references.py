"""In Python a checkpoint may be a path or a dict of arrays. On the wire it is an id."""

import re
from collections.abc import Mapping
from hashlib import sha256
from os import PathLike
from typing import Any

from pydantic import BaseModel

from lossmap.settings import default_settings
from lossmap.weights.checkpoints import as_tensors, read_checkpoint, write_checkpoint
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError


def with_ids(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Mapping[str, Array]]]:
    """The fields of a network's request with an id for each checkpoint, and the tensors by id."""
    found: dict[str, Mapping[str, Array]] = {}

    def identify(checkpoint: Any, field: str) -> str:
        if isinstance(checkpoint, str) and re.fullmatch("[0-9a-f]{64}", checkpoint):
            return checkpoint
        tensors = _tensors(checkpoint, field)
        found[name := sha256(write_checkpoint(tensors)).hexdigest()] = tensors
        return name

    def replaced(part: Any, place: str) -> Any:
        if isinstance(part, BaseModel):
            part = part.model_dump(exclude_unset=True)
        if not isinstance(part, Mapping):
            return part
        part = dict(part)
        if part.get("checkpoint") is not None:
            part["checkpoint"] = identify(part["checkpoint"], f"{place}.checkpoint")
        for key in ("checkpoints", "project"):
            if isinstance(part.get(key), list | tuple):
                part[key] = [identify(one, f"{place}.{key}[{k}]") for k, one in enumerate(part[key])]
        if "directions" in part:
            part["directions"] = replaced(part["directions"], f"{place}.directions")
        return part

    changed = {name: replaced(fields[name], name) for name in ("model", "directions") if name in fields}
    return {**fields, **changed}, found


def _tensors(checkpoint: Any, field: str) -> dict[str, Array]:
    if isinstance(checkpoint, Mapping) and "layers" in checkpoint and "checkpoint" in checkpoint:
        checkpoint = checkpoint["checkpoint"]  # What `from_torch` returns stands for its weights.
    if isinstance(checkpoint, Mapping):
        return as_tensors(checkpoint, field)
    if isinstance(checkpoint, str | PathLike):
        return read_checkpoint(checkpoint, default_settings(), field)
    raise InputError(
        f"{field}: a {type(checkpoint).__name__} is not a checkpoint. Give a path, a dict of arrays, an "
        "upload's id, or what lossmap.from_torch or lossmap.from_keras returns."
    )
