"""Asking for memory before taking it. Only a server keeps count; elsewhere every claim is granted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Grant = Callable[[int, str, str], None]

_grant: ContextVar[Grant | None] = ContextVar("grant", default=None)


@contextmanager
def granted_by(grant: Grant) -> Iterator[None]:
    """Put the claims of the work inside, on every thread it uses, to a function that may raise."""
    token = _grant.set(grant)
    try:
        yield
    finally:
        _grant.reset(token)


def are_claims_counted() -> bool:
    """For a size that takes work to find."""
    return _grant.get() is not None


def claim_memory(size: int, field: str = "data", remedy: str = "Use fewer rows or columns") -> None:
    """Call this before allocating by the size of an input, with the bytes of every working copy."""
    if grant := _grant.get():
        grant(size, field, remedy)
