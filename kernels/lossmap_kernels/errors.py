"""The exception tree. A message names the field, the cause and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from importlib.util import find_spec


class LossmapError(Exception):
    """Base of every error that lossmap raises on purpose, locally or through a server."""


class InputError(LossmapError, ValueError):
    """The request or its data cannot be used as it stands (HTTP 422)."""


class LimitError(InputError):
    """The request is over a configured limit (HTTP 413)."""


class NotFoundError(LossmapError):
    """No such data set, checkpoint or job (HTTP 404)."""


class AuthenticationError(LossmapError):
    """The server wants a key, or another one (HTTP 401)."""


class UnavailableError(LossmapError):
    """The server or the device cannot take the work now (HTTP 429 or 503)."""


class CancelledError(LossmapError):
    """The computation was stopped on request."""


class NotInstalledError(LossmapError, ImportError):
    """That needs more than the light client, or one of the extras."""


@cache
def require(purpose: str, *modules: str, extra: str = "") -> None:
    """Say what to install unless these modules can be imported. It imports none of them."""
    if absent := [module for module in modules if find_spec(module) is None]:
        target = f'".[{extra}]"' if extra else "."
        raise NotInstalledError(
            f"{purpose} needs {listing(absent)}, which this installation lacks. Run `pip install {target}` "
            "at the top of a clone of lossmap."
        )


@contextmanager
def about(field: str) -> Iterator[None]:
    """Have errors in a formula name the field that holds it, if that is not the model."""
    try:
        yield
    except InputError as error:
        if not str(error).startswith("model:"):
            raise
        raise type(error)(field + str(error).removeprefix("model")) from None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name nearest to a misspelt one, or nothing."""
    folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, cut short when there are many."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"
