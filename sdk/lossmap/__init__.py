"""Loss landscapes: how well a model fits some data, over a whole grid of its parameters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lossmap.version import __version__ as __version__
from lossmap_kernels.errors import (
    AuthenticationError,
    CancelledError,
    InputError,
    LimitError,
    LossmapError,
    NotFoundError,
    NotInstalledError,
    UnavailableError,
)

if TYPE_CHECKING:
    from lossmap.client import AsyncClient, Client
    from lossmap.landscape import Landscape, load
    from lossmap.local import compute
    from lossmap.schema.request import Axis
    from lossmap.weights.convert import from_torch
    from lossmap.weights.keras import from_keras

__all__ = [
    "AsyncClient",
    "AuthenticationError",
    "Axis",
    "CancelledError",
    "Client",
    "InputError",
    "Landscape",
    "LimitError",
    "LossmapError",
    "NotFoundError",
    "NotInstalledError",
    "UnavailableError",
    "compute",
    "from_keras",
    "from_torch",
    "load",
]

# Loaded on first use, so that `import lossmap` costs no NumPy, pydantic or httpx.
_HOMES = {
    "AsyncClient": "client",
    "Axis": "schema.request",
    "Client": "client",
    "Landscape": "landscape",
    "compute": "local",
    "from_keras": "weights.keras",
    "from_torch": "weights.convert",
    "load": "landscape",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lossmap' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"lossmap.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
