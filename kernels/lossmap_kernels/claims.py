"""Asking for memory before taking it. Only a server keeps count; elsewhere every claim is granted."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from lossmap_kernels.threads import setting

Grant = Callable[[int, str, str], None]

_grant: ContextVar[Grant | None] = ContextVar("grant", default=None)


def granted_by(grant: Grant) -> AbstractContextManager[None]:
    """Put the claims of the work inside to a function that may raise."""
    return setting(_grant, grant)


def are_claims_counted() -> bool:
    """For a size that takes work to find."""
    return _grant.get() is not None


def claim_memory(size: int, field: str = "data", remedy: str = "Use fewer rows or columns") -> None:
    """Call this before allocating by the size of an input, with the bytes of every working copy."""
    if grant := _grant.get():
        grant(size, field, remedy)
