"""In Python a checkpoint may be a module, a path or a dict of arrays. On the wire it is an id."""

import re
from collections.abc import Callable, Mapping
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from lossmap.schema.base import MAX_NAME
from lossmap.settings import default_settings
from lossmap.weights.checkpoints import as_tensors, read_own_file, write_checkpoint
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, listing

_ID = re.compile("[0-9a-f]{64}")
_USUAL_KEYS = ("state_dict", "model_state_dict", "model")


class Translation(NamedTuple):
    """What a model knows of its checkpoints."""

    adapt: Callable[[Mapping[str, Any], str], Mapping[str, Any]] = lambda tensors, _field: tensors
    """To the names that the model has in a request."""
    room: int = 0
    """A file may hold so many weights, whatever the limit."""


def with_ids(
    fields: Mapping[str, Any], translation: Translation
) -> tuple[dict[str, Any], dict[str, Mapping[str, Array]]]:
    """The fields of a network's request with an id for each checkpoint, and the tensors by id."""
    found: dict[str, Mapping[str, Array]] = {}
    named: dict[str, str] = {}
    files: dict[str, Path] = {}

    def identify(checkpoint: Any, field: str, label: object = None) -> str:
        name = checkpoint
        if not (isinstance(checkpoint, str) and _ID.fullmatch(checkpoint)):
            tensors = tensors_in(checkpoint, field, translation)
            found[name := sha256(write_checkpoint(tensors)).hexdigest()] = tensors
            if isinstance(checkpoint, str | PathLike):
                files[name] = Path(checkpoint)
        if label is not None:
            named[name] = str(label)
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
            listed = part.get(key)
            if isinstance(listed, list | tuple | Mapping):
                pairs = listed.items() if isinstance(listed, Mapping) else ((None, one) for one in listed)
                part[key] = [
                    identify(one, f"{place}.{key}[{k}]", label) for k, (label, one) in enumerate(pairs)
                ]
        if "directions" in part:
            part["directions"] = replaced(part["directions"], f"{place}.directions")
        return part

    changed = {name: replaced(fields[name], name) for name in ("model", "directions") if name in fields}
    labels = _file_labels(files) | named
    if labels and isinstance(own := changed["model"].get("labels", {}), dict):
        changed["model"]["labels"] = labels | own
    return {**fields, **changed}, found


def _file_labels(files: Mapping[str, Path]) -> dict[str, str]:
    """Each file's name, with its folder where names alone would not tell them apart."""
    are_distinct = len({path.stem for path in files.values()}) == len(files)
    texts = (path.stem if are_distinct else f"{path.parent.name}/{path.stem}" for path in files.values())
    return {
        name: text.encode(errors="replace").decode()[-MAX_NAME:]
        for name, text in zip(files, texts, strict=True)
    }


def tensors_in(checkpoint: Any, field: str, translation: Translation) -> dict[str, Array]:
    if isinstance(checkpoint, Mapping) and {"layers", "module"} & set(checkpoint):
        checkpoint = checkpoint.get("checkpoint", checkpoint)  # A converted model stands for its weights.
    if hasattr(checkpoint, "state_dict"):
        checkpoint = checkpoint.state_dict()
    if isinstance(checkpoint, str | PathLike):
        settings = default_settings()
        roomy = settings.model_copy(update={"max_weights": max(settings.max_weights, translation.room)})
        checkpoint = read_own_file(checkpoint, roomy, field)
    if not isinstance(checkpoint, Mapping):
        raise InputError(
            f"{field}: a {type(checkpoint).__name__} is not a checkpoint. Give a module, a path, a dict of "
            "arrays, an upload's id, or what lossmap.from_torch or lossmap.from_keras returns."
        )
    return as_tensors(translation.adapt(_state_within(checkpoint, field), field), field)


def _state_within(saved: Mapping[str, Any], field: str) -> Mapping[str, Any]:
    """A training script saves the weights under a key of its own, beside the optimiser's state."""
    if any(_is_tensor(value) and "." in str(key) for key, value in saved.items()):
        return saved
    states = {
        key: value
        for key, value in saved.items()
        if isinstance(value, Mapping) and any(map(_is_tensor, value.values()))
    }
    keys = [key for key in _USUAL_KEYS if key in states][:1] or list(states)
    if len(keys) > 1:
        raise InputError(
            f"{field}: it holds several sets of weights, under {listing(map(repr, keys))}. Give one of them, "
            f"as in torch.load(path)[{keys[0]!r}]."
        )
    return states[keys[0]] if keys else saved


def _is_tensor(value: Any) -> bool:
    return bool(getattr(value, "ndim", 0))
