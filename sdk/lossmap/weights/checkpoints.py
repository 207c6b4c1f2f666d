"""A network's weights as a file: safetensors or npz. A server never reads a pickle, which can run code."""

import zlib
from argparse import Namespace
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import safetensors
import safetensors.numpy

from lossmap.settings import Settings
from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError

_REMEDY = (
    "Save the weights as safetensors or npz, under the module's own names or as 0.weight, 0.bias, 1.weight "
    "and so on, or give the module itself to lossmap.Client."
)
_HEADER_BYTES = 1 << 20
_STORED = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}


class _PickleError(InputError):
    """The file is one that only PyTorch could read."""


def read_checkpoint(
    path: str | PathLike[str], settings: Settings, field: str = "checkpoint"
) -> dict[str, Array]:
    """The tensors of a file, whose format is told by its content."""
    return as_tensors(_read(Path(path).expanduser(), settings, field), field)


def read_own_file(path: str | PathLike[str], settings: Settings, field: str) -> Mapping[str, Any]:
    """The caller's own file, as stored. It may be from `torch.save`, if it holds only tensors."""
    try:
        return _read(path := Path(path).expanduser(), settings, field)
    except _PickleError:
        if find_spec("torch") is None:
            raise
    torch = import_module("torch")
    try:
        with torch.serialization.safe_globals([Namespace]):  # Training scripts save their arguments too.
            state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling fails in ways that share no base class.
        raise InputError(
            f"{field}: the file is a pickle that is damaged or holds more than tensors, which could run code "
            f"({type(error).__name__}). Save module.state_dict(), or if you trust the file, load it yourself."
        ) from None
    if not isinstance(state, Mapping):
        raise InputError(f"{field}: the file holds a {type(state).__name__}. Save module.state_dict().")
    return state


def _read(path: Path, settings: Settings, field: str) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            start = file.read(9)
        if start[8:] == b"{" and not start.startswith(b"PK\3\4"):
            tensors = _read_safetensors(path, settings, field)
        elif start.startswith(b"PK"):
            tensors = _read_npz(path, settings, field)
        elif start[:1] == b"\x80":
            raise _PickleError(f"{field}: the file is a pickle, which could run code. {_REMEDY}")
        else:
            raise InputError(f"{field}: the file is neither safetensors nor npz. {_REMEDY}")
    except OSError as error:
        raise InputError(f"{field}: cannot read {path.name!r}: {error.strerror}. Check the path.") from None
    check_size(sum(np.size(tensor) for tensor in tensors.values()), field, settings)
    return tensors


def write_checkpoint(tensors: Mapping[str, Array]) -> bytes:
    """A safetensors file. The same tensors give the same bytes, in whatever order they come."""
    return safetensors.numpy.save(as_tensors(tensors, "checkpoint"))


def as_tensors(values: Mapping[str, Any], field: str) -> dict[str, Array]:
    """Finite, contiguous arrays of float32 or float64, from arrays, lists or PyTorch's tensors."""
    if not values:
        raise InputError(f"{field}: there are no tensors. {_REMEDY}")
    tensors = {}
    for name, value in values.items():
        array = _as_array(value)
        if not isinstance(name, str) or not np.can_cast(array.dtype, np.float64):
            raise InputError(f"{field}: {name!r} is not a tensor of real numbers. {_REMEDY}")
        narrow = np.can_cast(array.dtype, np.float32)
        claim_memory(array.size * 4 * (array.itemsize < 4), field, "Use a smaller network")
        array = np.asarray(array, np.float32 if narrow else np.float64, order="C")
        if not np.isfinite(array).all():
            raise InputError(
                f"{field}: tensor {name!r} holds NaN or infinity. Use a checkpoint from before the training "
                "diverged."
            )
        tensors[name] = array
    return tensors


def _as_array(value: Any) -> Array:
    """It holds None if there is no such array, as for a ragged list or a sparse or quantised tensor."""
    try:
        if hasattr(value, "detach"):  # NumPy has no bfloat16, so anything narrow is widened first.
            return (value if value.element_size() == 8 else value.float()).detach().cpu().numpy()
        return np.asarray(value)
    except (RuntimeError, TypeError, ValueError):
        return np.array(None)


def check_size(weights: int, field: str, settings: Settings) -> None:
    settings.check("max_weights", weights, field + ": it has {} weights", "Use a smaller network")


def _check_bytes(size: int, settings: Settings, field: str) -> None:
    what = field + ": its size is that of {} weights or more"
    settings.check("max_weights", (size - _HEADER_BYTES) // 8, what, "Use a smaller network")
    claim_memory(2 * size, field, "Use a smaller network")  # The file's bytes, and the arrays.


def _read_safetensors(path: Path, settings: Settings, field: str) -> dict[str, Array]:
    _check_bytes(path.stat().st_size, settings, field)
    try:
        stored = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise InputError(f"{field}: the safetensors file is damaged ({error}). Save it again.") from None
    tensors = {}
    for name, tensor in sorted(stored, key=lambda item: item[0]):
        if tensor["dtype"] not in _STORED:
            raise InputError(f"{field}: tensor {name!r} has the type {tensor['dtype']}. Save it as float32.")
        values = np.frombuffer(tensor["data"], _STORED[tensor["dtype"]]).reshape(tensor["shape"])
        if tensor["dtype"] == "BF16":  # The upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        tensors[name] = values
    return tensors


def _read_npz(path: Path, settings: Settings, field: str) -> dict[str, Array]:
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
        names = (member.filename for member in members)
        if stray := next((name for name in names if not name.endswith(".npy")), None):
            if stray.endswith(".pkl"):
                raise _PickleError(f"{field}: the file is a PyTorch pickle, which could run code. {_REMEDY}")
            raise InputError(f"{field}: the file is a zip but no npz (it holds {stray!r}). {_REMEDY}")
        _check_bytes(sum(member.file_size for member in members), settings, field)
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except InputError:
        raise
    except (BadZipFile, EOFError, MemoryError, RuntimeError, ValueError, zlib.error) as error:
        raise InputError(f"{field}: the npz file cannot be read ({error}). {_REMEDY}") from None
